"""The batches of a `BatchSampler` without tf.data, for the JAX backend."""

import collections
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from spiral_keras.backend import compile_host_function, is_tensorflow
from spiral_keras.core.pipeline import PREFETCHED_BATCHES, BatchSampler

Batch = dict[str, np.ndarray]


class EpochDataset(keras.utils.PyDataset):
    """The equivalent of `BatchSampler.to_dataset`: one epoch, and a new one on each iteration."""

    def __init__(self, sampler: BatchSampler) -> None:
        super().__init__()
        self.sampler = sampler
        self.add_orders = compile_host_function(sampler.add_orders)
        self.epoch = 0

    def __len__(self) -> int:
        return len(self.sampler)

    def __getitem__(self, index: int) -> Batch:
        batch_index = self.epoch * len(self) + index
        return self.add_orders(*self.sampler.assemble_arrays(batch_index))

    def __iter__(self) -> Iterator[Batch]:
        self.on_epoch_begin()
        return map(self.__getitem__, range(len(self)))

    def on_epoch_begin(self) -> None:
        self.epoch += 1


def create_epoch_dataset(sampler: BatchSampler) -> Any:
    """Return the backend's dataset of one epoch: tf.data's, or else an `EpochDataset`."""
    return sampler.to_dataset() if is_tensorflow() else EpochDataset(sampler)


def stream_batches(sampler: BatchSampler, first_index: int) -> Iterator[tuple[Batch]]:
    """The equivalent of `BatchSampler.stream_batches`. A thread prepares batches ahead."""
    dataset = EpochDataset(sampler)
    executor = ThreadPoolExecutor(max_workers=1)
    futures = (executor.submit(dataset.__getitem__, x) for x in itertools.count(first_index))
    pending = collections.deque(itertools.islice(futures, PREFETCHED_BATCHES))
    try:
        for future in futures:
            pending.append(future)
            yield (pending.popleft().result(),)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
