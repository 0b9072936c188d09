"""Corpus-level BLEU and chrF, computed and signed by sacreBLEU."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from spiral_keras.errors import UserError
from spiral_keras.evaluation.references import (
    References,
    flatten_references,
    group_references,
    to_reference_streams,
)
from spiral_keras.evaluation.tokenization import choose_tokenizer


@dataclasses.dataclass(frozen=True)
class Scores:
    """The metrics of one system on one test set.

    Attributes:
        bleu: Corpus BLEU, from 0 to 100.
        chrf: Corpus chrF, from 0 to 100.
        length_ratio: BLEU tokens in the translations divided by those in the references.
        bleu_signature: The sacreBLEU signature of the BLEU configuration.
        chrf_signature: The sacreBLEU signature of the chrF configuration.
        bleu_note: Why `bleu` is not meaningful for this text, or `None` if it is.
    """

    bleu: float
    chrf: float
    length_ratio: float
    bleu_signature: str
    chrf_signature: str
    bleu_note: str | None = None


def make_bleu(language: str = "", tokenize: str | None = None, references: References = ()) -> BLEU:
    """Create sacreBLEU's BLEU metric with a tokenizer that suits the test set.

    Args:
        language: Name or code of the target language. May be empty.
        tokenize: Name of a sacreBLEU tokenizer. By default, `choose_tokenizer` selects it.
        references: The references of each sentence.

    Raises:
        UserError: If `tokenize` is not a sacreBLEU tokenizer.
    """
    if not tokenize:
        tokenize = choose_tokenizer(language, flatten_references(references))
    elif tokenize not in BLEU.TOKENIZERS:
        raise UserError(f"unknown tokenizer {tokenize!r}; use 13a, none, intl, zh or char")
    return BLEU(tokenize=tokenize, force=True)


def has_four_grams(texts: Iterable[str], bleu: BLEU) -> bool:
    """Return whether any of `texts` has at least four tokens under the tokenizer of `bleu`.

    BLEU is the geometric mean of the 1- to 4-gram precisions. Without a 4-gram the last one is
    undefined, and sacreBLEU reports 0 even for translations that equal their references.
    """
    return any(len(bleu.tokenizer(text).split()) >= 4 for text in texts)


def describe_missing_four_grams(
    translations: Sequence[str], references: References, bleu: BLEU
) -> str | None:
    """Return a note if the translations or the references have no 4-grams, and otherwise `None`."""
    subjects = []
    if not has_four_grams(translations, bleu):
        subjects.append("the translations")
    if not has_four_grams(flatten_references(references), bleu):
        subjects.append("the references")
    if not subjects:
        return None
    return (
        f"BLEU is not meaningful here, because {' and '.join(subjects)} have no 4-grams "
        "(every line has fewer than 4 tokens). Use chrF instead."
    )


def score(
    translations: Sequence[str],
    references: Sequence[str],
    language: str = "",
    tokenize: str | None = None,
    more_references: Sequence[Sequence[str]] = (),
) -> Scores:
    """Compute BLEU and chrF.

    Args:
        translations: One string, or one result of `translate_all`, per sentence.
        references: The first reference of each sentence.
        language: Name or code of the target language, which selects the BLEU tokenizer.
        tokenize: Name of a sacreBLEU tokenizer that overrides this selection.
        more_references: Further lists like `references`, with "" for a missing reference.

    Returns:
        The scores and their signatures.

    Raises:
        UserError: If an argument is not a list of strings, the lists are empty or differ in
            length, or `tokenize` is unknown.
    """
    hypotheses = _require_texts(
        translations, "translations must be a flat list of strings, one per sentence"
    )
    streams = [
        _require_texts(
            references, "references must be a flat list of strings; pass others in more_references"
        )
    ]
    for stream in more_references:
        streams.append(_require_texts(stream, "more_references must contain lists of strings"))
    for stream in streams:
        if not stream or len(stream) != len(hypotheses):
            raise UserError(
                f"cannot score {len(hypotheses)} translations against {len(stream)} references"
            )

    sentence_references = group_references(streams)
    reference_streams = to_reference_streams(sentence_references)
    bleu = make_bleu(language, tokenize, sentence_references)
    chrf = CHRF()
    bleu_result = bleu.corpus_score(hypotheses, reference_streams)
    chrf_result = chrf.corpus_score(hypotheses, reference_streams)
    return Scores(
        bleu=bleu_result.score,
        chrf=chrf_result.score,
        length_ratio=bleu_result.ratio,
        bleu_signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
        bleu_note=describe_missing_four_grams(hypotheses, sentence_references, bleu),
    )


def _require_texts(values: Any, error_message: str) -> list[str]:
    """Return strings, or the `text` of each translation result. Reject every other type."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UserError(error_message)
    texts: list[Any] = [getattr(value, "text", value) for value in values]
    if not all(isinstance(text, str) for text in texts):
        raise UserError(error_message)
    return texts
