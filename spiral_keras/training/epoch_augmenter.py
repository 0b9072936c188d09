"""Ours: data augmentation, with new synthetic pairs in every epoch."""

import functools
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from random import Random

import numpy as np

from spiral_keras.backend import Hardware
from spiral_keras.core.dataset import ParallelDataset, RaggedTokenIds
from spiral_keras.data.augmentation import chunks
from spiral_keras.data.corpus import Corpus
from spiral_keras.data.tokenizer import Tokenizer
from spiral_keras.saving.config import ModelConfig
from spiral_keras.settings import AUGMENTATION_SETTINGS

# Limits on the pairs that the lexicon is learned from, and on the synthetic pairs of one epoch.
MAX_COOCCURRENCES = 10_000_000
MAX_LEXICON_PAIRS = 200_000
MAX_PAIRS_PER_EPOCH = 100_000
COPY_SAMPLE_SIZE = 5000
CHUNK_SIZE = 5000
MAX_WORKERS = 6


class EpochAugmenter:
    """Generates synthetic pairs, which depend only on the corpus, the seed and the epoch."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, config: ModelConfig) -> None:
        self.settings = config.settings
        pairs = []
        cooccurrence_count = 0
        for index in np.random.default_rng(self.settings.seed).permutation(len(corpus)):
            source, target = corpus.sources[index], corpus.targets[index]
            cooccurrence_count += (source.count(" ") + 1) * (target.count(" ") + 1)
            pairs.append((source, target))
            if cooccurrence_count > MAX_COOCCURRENCES or len(pairs) == MAX_LEXICON_PAIRS:
                break
        fractions = {kind: getattr(self.settings, kind) for kind in AUGMENTATION_SETTINGS}
        self.recipe = chunks.AugmentationRecipe(
            pairs,
            tokenizer.saved,
            config.truecasing_exceptions,
            fractions,
            config.source_end,
            config.languages,
        )
        self.chunk_generator = chunks.ChunkGenerator(self.recipe)
        self._executor: Executor | None = None
        self._futures: dict[chunks.ChunkRequest, Future] = {}

    @contextmanager
    def generate_ahead(self, hardware: Hardware) -> Iterator[None]:
        """While a GPU trains, generate the next epoch's pairs in worker processes.

        A thread would hold the interpreter lock that feeding the GPU needs. The pairs are the same.
        """
        if not hardware.gpus:
            yield
            return
        # Unlike multiprocessing, loky does not run the user's main script again in each worker.
        from joblib.externals.loky import ProcessPoolExecutor

        executor = ProcessPoolExecutor(
            max_workers=min(max(hardware.threads // 2, 1), MAX_WORKERS),
            initializer=chunks.initialize_worker,
            initargs=(self.recipe,),
        )
        self._executor = executor
        try:
            yield
        finally:
            self._executor = None
            self._futures = {}
            executor.shutdown(kill_workers=True)

    def augment(self, examples: ParallelDataset, epoch: int) -> ParallelDataset:
        """Return `examples` and the synthetic pairs of `epoch`, for `BatchSampler.augment`."""
        synthetic = self.generate_examples(len(examples), epoch)
        if examples.start_positions is not None:
            # The start head has not ranked their tokens, so their start positions are uniform.
            _, target_lengths = synthetic.compute_lengths()
            starts = np.random.default_rng([self.settings.seed, epoch]).integers(target_lengths)
            synthetic = synthetic.select_pairs(synthetic.indices, starts)
        return examples.concatenate(synthetic)

    def generate_examples(self, corpus_size: int, epoch: int) -> ParallelDataset:
        """Generate the synthetic pairs that accompany `corpus_size` real pairs in `epoch`."""
        requests = self._plan_chunks(corpus_size, epoch)
        executor, futures = self._executor, self._futures
        if executor:
            for request in [*requests, *self._plan_chunks(corpus_size, epoch + 1)]:
                if request not in futures:
                    futures[request] = executor.submit(chunks.generate_chunk_in_worker, request)
            results = [futures.pop(request).result() for request in requests]
        else:
            results = [self.chunk_generator.generate_chunk(request) for request in requests]

        datasets = []
        for source_tokens, source_splits, target_tokens, target_splits in results:
            sources = RaggedTokenIds(source_tokens, source_splits)
            targets = RaggedTokenIds(target_tokens, target_splits)
            datasets.append(ParallelDataset(sources, targets, np.arange(len(source_splits) - 1)))
        examples = functools.reduce(ParallelDataset.concatenate, datasets)
        return examples.filter_by_length(self.settings.max_length)

    def _plan_chunks(self, corpus_size: int, epoch: int) -> list[chunks.ChunkRequest]:
        count = round(corpus_size * sum(self.chunk_generator.fractions.values()))
        count = min(max(count, 1), MAX_PAIRS_PER_EPOCH)
        forward_count = count // 2 if self.settings.both_ways else count
        requests: list[chunks.ChunkRequest] = []
        for is_reverse, pair_count in ((False, forward_count), (True, count - forward_count)):
            for start in range(0, pair_count, CHUNK_SIZE):
                seed = f"{self.settings.seed} {epoch} {len(requests)}"
                chunk_size = min(CHUNK_SIZE, pair_count - start)
                requests.append(chunks.ChunkRequest(seed, chunk_size, is_reverse))
        return requests

    def collect_copied_tokens(self) -> list[int]:
        """Return the target tokens in a large sample of the pairs that teach copying."""
        random = Random(self.settings.seed)
        token_ids = set()
        for _ in range(COPY_SAMPLE_SIZE if self.settings.copying else 0):
            _, target = self.chunk_generator.pair_augmenter.generate_pair("copying", random)
            token_ids.update(self.chunk_generator.tokenizer.encode(target))
        return sorted(token_ids)
