"""A German-English model's robustness to input unlike its corpus: case, length, lists and names."""

from __future__ import annotations

import re
from pathlib import Path
from random import Random
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sacrebleu import corpus_bleu

import spiral_keras
from benchmarks.copy_set import generate_cases
from benchmarks.corpora import Splits
from benchmarks.scoring import load_translators, split_words, translate_lines
from spiral_keras.data.corpus import Corpus

if TYPE_CHECKING:
    from spiral_keras.decoding.translator import Translator

# A model-written list of German:English nouns.
_NOUNS = """Wasser:water Apfel:apple Brot:bread Milch:milk Käse:cheese Butter:butter Reis:rice
Zucker:sugar Salz:salt Kaffee:coffee Tee:tea Wein:wine Fisch:fish Fleisch:meat Bier:beer Obst:fruit
Eier:eggs Blumen:flowers Schuhe:shoes Papier:paper Hund:dog Katze:cat Tisch:table Stuhl:chair
Fenster:window Baum:tree Buch:book Hut:hat Gitarre:guitar Pferd:horse Boot:boat Schnee:snow"""
NOUN_PAIRS = [pair.split(":") for pair in _NOUNS.split()]
LIST_TEMPLATES = {"de": "Ich kaufe {} und {}.", "en": "I buy {} and {}."}
LIST_COUNT = 30
LIST_LENGTH = 12
MIN_LONG_SENTENCE_WORDS = 30
MAX_LONG_SENTENCES = 200
RANDOM_SEED = "test"


def measure_robustness(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Return `evaluate_direction` for each model, and for its reverse direction if it has one."""
    training_words = set()
    for text in splits.train.sources + splits.train.targets:
        training_words.update(split_words(text))

    results = {}
    for name, translator in load_translators(model_directories).items():
        results[name] = evaluate_direction(translator, splits.test, training_words)
        if translator.config.settings.both_ways:
            # This module imports TensorFlow, which `load` must configure first.
            from spiral_keras.data.reverse_direction import reverse_corpus

            results[f"{name}, reversed"] = evaluate_direction(
                translator.reverse_direction(), reverse_corpus(splits.test), training_words
            )
    return results


def evaluate_direction(
    translator: Translator, corpus: Corpus, training_words: set[str]
) -> dict[str, float]:
    """Run all robustness tests. Each result is a BLEU or chrF score, or a percentage."""
    translations = translate_lines(translator, corpus.sources)
    scores = spiral_keras.score(translations, corpus.targets)
    source_language = corpus.languages[0]
    results = {
        "bleu": scores.bleu,
        "chrf": scores.chrf,
        "uncased_bleu": compute_uncased_bleu(translations, corpus.targets),
        **evaluate_casing(translator, corpus),
        **evaluate_long_sentences(translator, corpus, translations),
        **evaluate_nouns(translator, source_language),
        **evaluate_copying(translator, source_language, training_words),
    }
    return {name: round(value, 2) for name, value in results.items()}


def compute_uncased_bleu(translations: list[str], references: list[str]) -> float:
    """Return case-insensitive BLEU."""
    return corpus_bleu(translations, [references], lowercase=True).score


def evaluate_casing(translator: Translator, corpus: Corpus) -> dict[str, float]:
    """Score the sources in all caps, and in lowercase without punctuation."""
    variants = {
        "all_caps_bleu": [source.upper() for source in corpus.sources],
        "lowercase_bleu": [" ".join(split_words(source.lower())) for source in corpus.sources],
    }
    return {
        name: compute_uncased_bleu(translate_lines(translator, sources), corpus.targets)
        for name, sources in variants.items()
    }


def evaluate_long_sentences(
    translator: Translator, corpus: Corpus, translations: list[str]
) -> dict[str, float]:
    """Score concatenated sources, and the concatenation of their separate `translations`."""
    groups = group_statements(corpus.sources)
    if not groups:
        return {}
    references = join_groups(corpus.targets, groups)
    long_translations = translate_lines(translator, join_groups(corpus.sources, groups))
    return {
        "long_bleu": compute_uncased_bleu(long_translations, references),
        "long_in_parts_bleu": compute_uncased_bleu(join_groups(translations, groups), references),
    }


def group_statements(sources: list[str]) -> list[list[int]]:
    """Group the indices of plain statements, until each group has `MIN_LONG_SENTENCE_WORDS`."""
    groups = []
    indices = []
    word_count = 0
    for index, source in enumerate(sources):
        if not re.fullmatch(r"[\w ,'’-]+\.", source):
            continue
        indices.append(index)
        word_count += len(source.split())
        if word_count >= MIN_LONG_SENTENCE_WORDS:
            groups.append(indices)
            indices = []
            word_count = 0
    return groups[:MAX_LONG_SENTENCES]


def join_groups(sentences: list[str], groups: list[list[int]]) -> list[str]:
    """Join the sentences of each group into one, with semicolons."""
    return ["; ".join(sentences[index].rstrip(".") for index in group) + "." for group in groups]


def evaluate_nouns(translator: Translator, source_language: str) -> dict[str, float]:
    """Return the percentage of nouns translated exactly when alone, and exactly once in a list."""
    dictionary = dict(pair if source_language == "de" else pair[::-1] for pair in NOUN_PAIRS)
    nouns = list(dictionary)
    is_exact = [
        translation.lower() == dictionary[noun].lower()
        for noun, translation in zip(nouns, translate_lines(translator, nouns), strict=True)
    ]

    random = Random(RANDOM_SEED)
    noun_lists = [random.sample(nouns, LIST_LENGTH) for _ in range(LIST_COUNT)]
    template = LIST_TEMPLATES[source_language]
    sources = [template.format(", ".join(items[:-1]), items[-1]) for items in noun_lists]
    occurs_once: list[bool] = []
    for items, translation in zip(noun_lists, translate_lines(translator, sources), strict=True):
        words = split_words(translation)
        occurs_once.extend(words.count(dictionary[noun]) == 1 for noun in items)
    return {"single_words": 100 * fmean(is_exact), "list_items": 100 * fmean(occurs_once)}


def evaluate_copying(
    translator: Translator, source_language: str, training_words: set[str]
) -> dict[str, float]:
    """Return the percentage of spans that are copied, and copied in context, also by category."""
    cases = generate_cases(training_words, "test", reverse=source_language == "en")
    translations = translate_lines(translator, [case.source for case in cases])
    is_copied = []
    is_in_context = []
    by_category: dict[str, list[bool]] = {}
    for case, translation in zip(cases, translations, strict=True):
        is_copied.append(case.is_copied(translation))
        is_in_context.append(case.is_copied_in_context(translation))
        by_category.setdefault(case.category, []).append(is_in_context[-1])
    outcomes = {"copied": is_copied, "copied_in_context": is_in_context, **by_category}
    return {name: 100 * fmean(values) for name, values in outcomes.items()}
