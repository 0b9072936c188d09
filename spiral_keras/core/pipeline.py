"""From tokenized pairs to batches that carry generation orders, in tf.data.

A batch is a dict of `source` [B, S], `target` [B, T] and `order` [B, T].
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from spiral_keras.backend import dataset_thread_guard
from spiral_keras.core.dataset import ParallelDataset
from spiral_keras.core.orders import Ordering, Tensor, sample_spiral_order

LENGTH_BUCKETS = np.array([16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096])
PREFETCHED_BATCHES = 40  # Twice the steps of one call on a GPU.


class PaddedPairs(NamedTuple):
    """The sentences of one batch, before it has generation orders."""

    example_indices: np.ndarray  # [at most B]: fixed shapes add rows that are all padding.
    source: np.ndarray  # [B, S]
    target: np.ndarray  # [B, T]


@dataclasses.dataclass
class BatchSampler:
    """Groups pairs of similar length into batches, and samples new orders in every epoch.

    A batch depends only on the seed and on its index. A run can therefore resume exactly, and
    several workers can shard the data without communicating.

    Attributes:
        examples: The sentence pairs.
        ordering: The function that samples generation orders.
        batch_tokens: The approximate number of target tokens in a batch.
        seed: The seed of the shuffling and of the orders.
        fixed_shapes: Whether to pad to a few bucketed shapes, since XLA compiles each shape anew.
        augment: Ours: `augment(examples, epoch)` returns the pairs to use in that epoch. The number
            of batches stays the same, so added pairs displace a random subset of the others.
    """

    examples: ParallelDataset
    ordering: Ordering = sample_spiral_order
    batch_tokens: int = 1500
    seed: int = 1
    fixed_shapes: bool = False
    augment: Callable[[ParallelDataset, int], ParallelDataset] | None = None

    def __post_init__(self) -> None:
        source_lengths, target_lengths = self.examples.compute_lengths()
        if self.fixed_shapes:
            self.token_counts = round_up_to_bucket(np.maximum(source_lengths, target_lengths))
        else:  # A pair counts its target tokens, unless its source is far longer.
            self.token_counts = np.maximum(target_lengths - 1, source_lengths // 2)
        self.sort_keys = self.token_counts * 4096 + source_lengths
        self.boundaries = compute_batch_boundaries(self.batch_tokens // np.sort(self.token_counts))
        self._epoch_cache: dict[int, tuple[BatchSampler, list[np.ndarray]]] = {}

    def __len__(self) -> int:
        """Return the number of batches in one epoch."""
        return len(self.boundaries) - 1

    def plan_epoch(self, epoch: int) -> list[np.ndarray]:
        """Return each batch's example indices: sort by length, split, and shuffle the batches."""
        generator = np.random.default_rng([self.seed, epoch])
        sorted_indices = np.argsort(self.sort_keys + generator.random(len(self.sort_keys)))
        batches = np.split(sorted_indices, self.boundaries[1:-1])
        return [batches[index] for index in generator.permutation(len(batches))]

    def pad_pairs(self, example_indices: np.ndarray) -> PaddedPairs:
        """Gather and pad the examples of one batch, of which the last is the longest."""
        shape = None
        if self.fixed_shapes:
            padded_length = self.token_counts[example_indices[-1]]
            shape = (max(self.batch_tokens // padded_length, 1), padded_length)
        pair_indices = self.examples.indices[example_indices]
        source = self.examples.sources.to_padded(pair_indices, shape)
        target = self.examples.targets.to_padded(pair_indices, shape)
        return PaddedPairs(example_indices, source, target)

    def iterate_pairs(self, epoch: int = 0) -> Iterator[PaddedPairs]:
        """Iterate over one epoch in NumPy, without augmentation and without orders."""
        return map(self.pad_pairs, self.plan_epoch(epoch))

    def assemble_arrays(self, batch_index: int) -> tuple[np.ndarray, ...]:
        """Return the arguments of `add_orders` for a batch, counted from the start of training."""
        epoch, index_in_epoch = divmod(int(batch_index), len(self))
        sampler, plan = self._prepare_epoch(epoch)
        example_indices, source, target = sampler.pad_pairs(plan[index_in_epoch % len(plan)])

        row_count, padded_length = target.shape
        generator = np.random.default_rng([self.seed, epoch, index_in_epoch + 1])
        noise = generator.random((row_count, padded_length + 2), np.float32)
        starts = np.zeros(row_count, np.int32)
        if sampler.examples.start_positions is not None:
            starts[: len(example_indices)] = sampler.examples.start_positions[example_indices]
        return source, target, noise, starts

    def add_orders(
        self, source: Tensor, target: Tensor, noise: Tensor, starts: Tensor
    ) -> dict[str, Tensor]:
        """Sample the orders of a batch. Only the second sampling stage uses `starts` [B]."""
        second_stage = {} if self.examples.start_positions is None else {"starts": starts}
        order = ops.cast(self.ordering(target, noise, **second_stage), "int32")
        return {"source": source, "target": target, "order": order}

    def stream_batches(self, first_index: int = 0, stride: int = 1) -> Any:
        """Return an endless `tf.data.Dataset` of the batches `first_index`, `+ stride`, ..."""
        import tensorflow as tf

        return self._map_to_batches(tf.data.Dataset.counter(first_index, stride))

    def to_dataset(self) -> Any:
        """Return a `tf.data.Dataset` of one epoch, which is a new epoch on each iteration."""
        import tensorflow as tf

        def list_batch_indices(random_number: Tensor) -> Any:
            first_index = random_number % 2**30 * len(self)
            return tf.data.Dataset.range(first_index, first_index + len(self))

        random_numbers = tf.data.Dataset.random(self.seed, rerandomize_each_iteration=True)
        batch_indices = random_numbers.take(1).flat_map(list_batch_indices)
        with_length = tf.data.experimental.assert_cardinality(len(self))
        return self._map_to_batches(batch_indices.apply(with_length))

    def _map_to_batches(self, batch_indices: Any) -> Any:
        import tensorflow as tf

        def load_batch(batch_index: Tensor) -> dict[str, Tensor]:
            dtypes = [tf.int32, tf.int32, tf.float32, tf.int32]
            assemble = functools.partial(dataset_thread_guard.call, self.assemble_arrays)
            source, target, noise, starts = tf.numpy_function(assemble, [batch_index], dtypes)
            for matrix in (source, target, noise):
                matrix.set_shape([None, None])
            starts.set_shape([None])
            return self.add_orders(source, target, noise, starts)

        # The autotuner's thread sleeps for up to a minute, and closing an iterator waits for it.
        options = tf.data.Options()
        options.autotune.enabled = False
        return batch_indices.map(load_batch).prefetch(PREFETCHED_BATCHES).with_options(options)

    def _prepare_epoch(self, epoch: int) -> tuple[BatchSampler, list[np.ndarray]]:
        """Return the sampler of an epoch's pairs and its plan. The latest epoch is cached."""
        prepared = self._epoch_cache.get(epoch)
        if prepared is None:
            sampler = self
            if self.augment:
                examples = self.augment(self.examples, epoch)
                sampler = dataclasses.replace(self, examples=examples, augment=None)
            prepared = sampler, sampler.plan_epoch(epoch)
            self._epoch_cache = {epoch: prepared}
        return prepared


def compute_batch_boundaries(max_batch_sizes: np.ndarray) -> np.ndarray:
    """Split rows into consecutive batches that are as large as possible.

    Args:
        max_batch_sizes: For each row, the size limit of a batch that ends in it. Non-increasing.

    Returns:
        The first row of each batch, followed by the row count.
    """
    row_count = len(max_batch_sizes)
    earliest_starts = np.arange(1, row_count + 1) - np.maximum(max_batch_sizes, 1)
    boundaries = [0]
    while boundaries[-1] < row_count:
        boundaries.append(int(np.searchsorted(earliest_starts, boundaries[-1], side="right")))
    return np.array(boundaries)


def round_up_to_bucket(lengths: np.ndarray | int) -> np.ndarray:
    """Round each length up to one of `LENGTH_BUCKETS`."""
    return LENGTH_BUCKETS[np.searchsorted(LENGTH_BUCKETS, lengths)]
