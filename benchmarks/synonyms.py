"""A synthetic test of whether a lexical constraint replaces its synonym, on the bundled model.

python -m benchmarks.synonyms DATA
"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import click

import spiral_keras
from benchmarks.scoring import compute_bleu, split_words, translate_lines
from spiral_keras.data.corpus import read_corpus
from spiral_keras.text.glossary import Glossary

# Model-written pairs of a frequent word and a synonym.
_SYNONYM_PAIRS = """
car:automobile doctor:physician elevator:lift movie:film big:large small:little bought:purchased
buy:purchase quickly:rapidly angry:mad sick:ill happy:glad difficult:tough begin:commence
child:kid children:kids present:gift store:shop answer:reply house:home wrong:incorrect
help:assist tired:weary beautiful:lovely often:frequently maybe:perhaps mistake:error money:cash
father:dad mother:mom friend:pal job:occupation picture:photo problem:issue apartment:flat
need:require understand:comprehend afraid:scared easy:simple strange:weird smart:clever
rich:wealthy almost:nearly choose:select bicycle:bike teacher:instructor student:pupil
wife:spouse room:chamber important:crucial live:reside stay:remain try:attempt remember:recall
city:town dinner:supper story:tale soon:shortly usually:normally dog:hound question:query
"""
SYNONYMS = dict(pair.split(":") for pair in _SYNONYM_PAIRS.split())
MAX_CASES = 200
MAX_CASES_PER_WORD = 5
GLOSSARY_TERM_COUNT = 10_000


class SynonymCase(NamedTuple):
    """A sentence whose unconstrained translation contains `word`."""

    source: str
    word: str
    synonym: str
    expected: str  # The unconstrained translation, with `synonym` substituted for `word`.


def select_cases(sources: Sequence[str], translations: Sequence[str]) -> list[SynonymCase]:
    """Select the first sentences whose translation has a key of `SYNONYMS` exactly once."""
    cases = []
    case_counts = Counter[str]()
    for source, translation in zip(sources, translations, strict=True):
        words = split_words(translation)
        eligible_words = [
            word
            for word in words
            if word in SYNONYMS
            and words.count(word) == 1
            and SYNONYMS[word] not in words
            and case_counts[word] < MAX_CASES_PER_WORD
        ]
        if eligible_words:
            word = min(eligible_words, key=case_counts.__getitem__)
            case_counts[word] += 1
            expected = re.sub(rf"\b{word}\b", SYNONYMS[word], translation)
            cases.append(SynonymCase(source, word, SYNONYMS[word], expected))
    return cases[:MAX_CASES]


def time_glossary_matching(sources: Sequence[str]) -> float:
    """Return the seconds needed to build a large glossary and to match it against `sources`."""
    start_time = time.perf_counter()
    terms = {f"Wort{i} " * (1 + i % 3): f"word{i}" for i in range(GLOSSARY_TERM_COUNT)}
    glossary = Glossary(terms)
    for source in sources:
        glossary.find_terms(source)
    return time.perf_counter() - start_time


@click.command(help=__doc__)
@click.argument("data")
def main(data: str) -> None:
    spiral_keras.configure_backend("decoding")
    translator = spiral_keras.load()
    corpus = read_corpus(data, pair="de-en", split="test")
    unconstrained = translate_lines(translator, corpus.sources)
    cases = select_cases(corpus.sources, unconstrained)
    if not cases:
        raise click.ClickException(f"no translation of {data} contains a word that has a synonym")

    sources = [case.source for case in cases]
    constrained = translate_lines(translator, sources, starts=[case.synonym for case in cases])
    results = list(zip(cases, constrained, strict=True))
    retained_fraction = fmean(case.word in split_words(text.lower()) for case, text in results)
    exact_fraction = fmean(case.expected == text for case, text in results)
    click.echo(
        f"{len(cases)} synonyms: {retained_fraction:.1%} retain the original word, "
        f"{exact_fraction:.1%} change nothing else"
    )
    click.echo(f"BLEU, unconstrained: {spiral_keras.score(unconstrained, corpus.targets).bleu:.2f}")
    first_words = [split_words(reference.lower())[:1] for reference in corpus.targets]
    bleu = compute_bleu(translator, corpus, starts=first_words)
    click.echo(f"BLEU, given the reference's first word in lowercase: {bleu:.2f}")
    seconds = time_glossary_matching(corpus.sources)
    click.echo(f"{GLOSSARY_TERM_COUNT:,} terms matched in {len(corpus):,} lines: {seconds:.2f} s")


if __name__ == "__main__":
    main()
