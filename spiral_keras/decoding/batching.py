"""Grouping sentences into batches that are large enough to be fast and that fit in memory."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from spiral_keras.backend import Hardware, requires_fixed_shapes
from spiral_keras.core.pipeline import compute_batch_boundaries, round_up_to_bucket
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.saving.config import ModelConfig
from spiral_keras.settings import Settings

# The source tokens times the beam size in one batch.
CPU_BATCH_TOKENS = 12_000
GPU_BATCH_TOKENS = 96_000
# The bytes for all concurrent batches. On a 15 GB card, the rest is enough for a training run.
CPU_MEMORY_BYTES = 2 * 10**9
GPU_MEMORY_BYTES = 6 * 10**9


def estimate_search_bytes(
    settings: Settings,
    vocabulary_size: int,
    row_count: int,
    source_length: np.ndarray,
    max_length: np.ndarray,
) -> np.ndarray:
    """Estimate the peak memory of one sentence in a search of `row_count` rows."""
    logit_count = 4 * row_count * vocabulary_size  # The logits, the softmax, the mask and the sum.
    state_count = 8 * row_count * max_length + row_count**2 * max_length // 4
    if settings.is_recurrent:
        lstm_count = (16 * row_count + 8 * source_length) * settings.lstm_width
        return 4 * (logit_count + state_count + lstm_count)
    cache_length = row_count * max_length  # The loop holds an old and a new copy of the cache.
    cache_count = 2 * settings.layers * settings.width * (2 * cache_length + source_length)
    attention_count = 4 * settings.heads * (row_count * cache_length + source_length**2)
    head_count = 3 * source_length * vocabulary_size if settings.arch == "spiral" else 0
    return 4 * (logit_count + state_count + cache_count + attention_count + head_count)


def plan_batches(
    inputs: Sequence[TranslatorInput],
    beam_size: int,
    count_rows: Callable[[int], int],
    config: ModelConfig,
    vocabulary_size: int,
    hardware: Hardware,
) -> list[np.ndarray]:
    """Group inputs of similar length that have the same number of constraints.

    Args:
        inputs: The sentences.
        beam_size: The beam size.
        count_rows: Maps a number of constraints to the rows of the widest search.
        config: The model's config.
        vocabulary_size: The size of its target vocabulary.
        hardware: The devices.

    Returns:
        The indices into `inputs` of each batch.
    """
    source_lengths = np.array([len(sentence.source) for sentence in inputs], int)
    max_lengths = np.array([sentence.compute_max_length(config) for sentence in inputs], int)
    constraint_counts = np.array([len(sentence.constraints) for sentence in inputs], int)

    thread_count = hardware.search_threads
    token_budget = (GPU_BATCH_TOKENS if hardware.gpus else CPU_BATCH_TOKENS) // max(beam_size, 3)
    tokens_per_thread = source_lengths.sum() // thread_count + 1
    token_budget = min(token_budget, max(tokens_per_thread, 100))  # Every thread gets a batch.
    memory_budget = GPU_MEMORY_BYTES if hardware.gpus else CPU_MEMORY_BYTES // thread_count

    batches = []
    for constraint_count in np.unique(constraint_counts).tolist():
        indices = np.flatnonzero(constraint_counts == constraint_count)
        indices = indices[np.argsort(source_lengths[indices], kind="stable")]
        source_length = source_lengths[indices]
        max_length = np.maximum.accumulate(max_lengths[indices])
        if hardware.gpus or requires_fixed_shapes():  # A compiled search pads to buckets.
            source_length = round_up_to_bucket(source_length)
            max_length = round_up_to_bucket(max_length)
        sentence_bytes = estimate_search_bytes(
            config.settings,
            vocabulary_size,
            count_rows(constraint_count),
            source_length,
            max_length,
        )
        memory_limit = 2 ** np.log2(np.maximum(memory_budget // sentence_bytes, 1)).astype(int)
        max_batch_sizes = np.minimum(token_budget // source_lengths[indices], memory_limit)
        for start, end in pairwise(compute_batch_boundaries(max_batch_sizes)):
            batches.append(indices[start:end])
    return batches
