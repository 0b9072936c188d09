"""Data for a bidirectional translation model, which translates a language pair and its reverse.

The last source token selects the direction: [EOR] for the direction of the original training
corpus, and [EOL] for its reverse. A model's config stores the token of its default direction,
which is [EOL] only if the model was fine-tuned from the reverse direction of its base.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from spiral_keras.data.corpus import Corpus
from spiral_keras.special_tokens import OPPOSITE_END

if TYPE_CHECKING:
    from spiral_keras.core.dataset import ParallelDataset


def reverse_corpus(corpus: Corpus) -> Corpus:
    """Return `corpus` with its sources and targets swapped, and without additional references."""
    source_language, target_language = corpus.languages
    return replace(
        corpus,
        languages=(target_language, source_language),
        sources=corpus.targets,
        targets=corpus.sources,
        more_references=[],
    )


def set_source_end_tokens(
    dataset: ParallelDataset, end_token: int, forward_count: int
) -> ParallelDataset:
    """Mark the direction of each pair by overwriting its last source token in place.

    Args:
        dataset: The forward pairs, followed by the reversed pairs.
        end_token: The token of the forward direction. Reversed pairs get the opposite end token.
        forward_count: The number of forward pairs.

    Returns:
        `dataset`.
    """
    last_positions = dataset.sources.splits[1:] - 1
    dataset.sources.tokens[last_positions[:forward_count]] = end_token
    dataset.sources.tokens[last_positions[forward_count:]] = OPPOSITE_END[end_token]
    return dataset
