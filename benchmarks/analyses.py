"""Measurements of trained models that `compare` does not make: searches and padded losses."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import spiral_keras
from benchmarks.corpora import Splits
from benchmarks.scoring import compute_bleu, load_translators
from spiral_keras.data.corpus import Corpus

if TYPE_CHECKING:
    from spiral_keras.decoding.translator import Translator

PADDED_BATCH_SIZE = 32  # In sentences. The BiDeT paper does not give its batch size.
TRAINING_SAMPLE_STRIDE = 7


def compute_held_out_bleu(
    translator: Translator, splits: Splits, search: str | None = None
) -> dict[str, float]:
    """Return the BLEU of `search` on the validation set and on the test set."""
    return {
        "valid": compute_bleu(translator, splits.valid, search=search),
        "test": compute_bleu(translator, splits.test, search=search),
    }


def measure_searches(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Return each model's BLEU with each search that it supports."""
    results = {}
    for name, translator in load_translators(model_directories).items():
        results[name] = {
            search: compute_held_out_bleu(translator, splits, search)
            for search in translator.config.settings.searches
        }
    return results


def measure_recombination(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Return the last model's BLEU with and without hypothesis recombination."""
    *_, directory = model_directories.values()
    translator = spiral_keras.load(directory)
    # This module imports TensorFlow, which `load` must configure first.
    from benchmarks.recombination_ablation import TranslatorWithoutRecombination

    ablated_translator = TranslatorWithoutRecombination(translator.artifacts)
    return {
        "with": compute_held_out_bleu(translator, splits),
        "without": compute_held_out_bleu(ablated_translator, splits),
    }


def measure_padded_losses(model_directories: dict[str, Path], splits: Splits) -> dict[str, Any]:
    """Return each model's `compute_padded_loss` on a training sample and the held-out sets."""
    training_sample = Corpus(
        "train",
        splits.train.languages,
        splits.train.sources[::TRAINING_SAMPLE_STRIDE],
        splits.train.targets[::TRAINING_SAMPLE_STRIDE],
    )
    corpora = splits._replace(train=training_sample)._asdict()
    results = {}
    for name, translator in load_translators(model_directories).items():
        results[name] = {
            split: compute_padded_loss(translator, corpus) for split, corpus in corpora.items()
        }
    return results


def compute_padded_loss(translator: Translator, corpus: Corpus) -> dict[str, float]:
    """Return the cross-entropy per token, and per position of shuffled, padded batches.

    Padding counts as zero loss, which is the limit for a network that is trained on padding.
    """
    from spiral_keras.core.pipeline import BatchSampler
    from spiral_keras.evaluation.likelihood import CrossEntropyEvaluator

    dataset = translator.encode_corpus(corpus)
    loss = CrossEntropyEvaluator(translator.artifacts)(BatchSampler(dataset))["mean"]
    _, target_lengths = dataset.compute_lengths()
    label_counts = np.random.default_rng(0).permutation(target_lengths - 1)
    batches = np.split(label_counts, range(PADDED_BATCH_SIZE, len(corpus), PADDED_BATCH_SIZE))
    position_count = sum(len(batch) * batch.max() for batch in batches)
    return {"per_token": loss, "per_position": float(loss * label_counts.sum() / position_count)}
