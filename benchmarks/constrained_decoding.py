"""Lexically constrained decoding, with constraints that are taken from the references.

The resulting BLEU scores are comparable only with each other.
"""

from __future__ import annotations

import time
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import spiral_keras
from benchmarks.corpora import Splits
from benchmarks.scoring import compute_bleu, load_translators, split_words, translate_lines
from spiral_keras.data.corpus import Corpus

if TYPE_CHECKING:
    from spiral_keras.decoding.translator import Translator

CONSTRAINT_COUNTS = (1, 2, 4, 8)
WARMUP_SENTENCE_COUNT = 9


def sample_missed_words(translations: list[str], references: list[str]) -> list[list[str]]:
    """Sample one word of each reference: one that its translation lacks, if there is any."""
    random = Random(0)
    constraints = []
    for translation, reference in zip(translations, references, strict=True):
        translated_words = set(split_words(translation))
        reference_words = split_words(reference)
        missed_words = [word for word in reference_words if word not in translated_words]
        constraints.append([random.choice(missed_words or reference_words)])
    return constraints


def sample_random_words(references: list[str], word_count: int) -> list[list[str]]:
    """Sample up to `word_count` distinct words of each reference."""
    random = Random(word_count)
    constraints = []
    for reference in references:
        words = sorted(set(split_words(reference)))
        constraints.append(random.sample(words, min(word_count, len(words))))
    return constraints


def evaluate_constraints(
    translator: Translator, corpus: Corpus, constraints: list[list[str]]
) -> dict[str, float]:
    """Return BLEU, the decoding time and the number of translations that meet all constraints."""
    warmup = slice(WARMUP_SENTENCE_COUNT)  # Excludes tracing from the time.
    translator.translate_all(corpus.sources[warmup], constraints[warmup])
    start_time = time.perf_counter()
    translations = translate_lines(translator, corpus.sources, starts=constraints)
    seconds = time.perf_counter() - start_time

    satisfied_count = 0
    for translation, phrases in zip(translations, constraints, strict=True):
        encoded = translator.preprocessor.encode_constraints(phrases)
        if all(constraint.occurs_in(translation) for constraint in encoded):
            satisfied_count += 1
    return {
        "bleu": round(spiral_keras.score(translations, corpus.targets).bleu, 2),
        "seconds": round(seconds, 2),
        "satisfied": satisfied_count,
    }


def measure_constraint_counts(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Evaluate each model on the test set with no constraint, a missed word, and random words.

    All models get the same constraints. A missed word is in no model's unconstrained translation.
    """
    translators = load_translators(model_directories)
    corpus = splits.test
    outputs = [translate_lines(translator, corpus.sources) for translator in translators.values()]
    joined_outputs = [" ".join(translations) for translations in zip(*outputs, strict=True)]
    conditions: dict[str, list[list[str]]] = {
        "unconstrained": [[] for _ in corpus.sources],
        "missed": sample_missed_words(joined_outputs, corpus.targets),
    }
    for count in CONSTRAINT_COUNTS:
        conditions[f"random {count}"] = sample_random_words(corpus.targets, count)

    results = {}
    for condition, constraints in conditions.items():
        results[condition] = {
            name: evaluate_constraints(translator, corpus, constraints)
            for name, translator in translators.items()
        }
    return results


def measure_missed_words(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Return each model's validation BLEU without and with the words that the baseline missed."""
    translators = load_translators(model_directories)
    corpus = splits.valid
    baseline, *_ = translators.values()
    constraints = sample_missed_words(translate_lines(baseline, corpus.sources), corpus.targets)
    return {
        name: {
            "unconstrained": compute_bleu(translator, corpus),
            "constrained": compute_bleu(translator, corpus, starts=constraints),
        }
        for name, translator in translators.items()
    }
