"""Batching, shuffling and order sampling, in `BatchSampler` and in `make_dataset`."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spiral_keras
from spiral_keras.core.dataset import ParallelDataset
from spiral_keras.core.pipeline import BatchSampler, compute_batch_boundaries
from spiral_keras.data.corpus import read_corpus
from spiral_keras.data.tokenizer import Subwords
from spiral_keras.errors import UserError
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import PAD
from spiral_keras.training.orderings import build_ordering

CORPUS = read_corpus("toy", limit=300)
TOKENIZER = Subwords.learn(CORPUS.sources + CORPUS.targets, 400)
EXAMPLES = ParallelDataset.encode(CORPUS.sources, CORPUS.targets, TOKENIZER, TOKENIZER)
ORDERING = build_ordering(Settings(reading_share=0.3))
BATCH_TOKENS = 400


def take_batches(sampler, count, first_index=0, stride=1):
    return list(sampler.stream_batches(first_index, stride).take(count).as_numpy_iterator())


def collect_orders_by_source(batches):
    orders = {}
    for batch in batches:
        for row, length in enumerate(np.count_nonzero(batch["target"], axis=1)):
            if length:  # Fixed shapes add rows that are all padding.
                source = TOKENIZER.decode(batch["source"][row].tolist())
                orders[source] = batch["order"][row, :length].tolist()
    return orders


def assert_epochs_have_all_pairs_in_new_orders(first_epoch, second_epoch, min_changed_fraction):
    first, second = collect_orders_by_source(first_epoch), collect_orders_by_source(second_epoch)
    assert set(first) == set(second) == set(CORPUS.sources)
    assert np.mean([first[source] != second[source] for source in first]) > min_changed_fraction


@given(st.lists(st.integers(1, 40), max_size=50), st.integers(1, 100))
def test_batches_are_as_large_as_the_token_limit_allows(lengths, max_tokens):
    lengths = np.array(sorted(lengths), int)
    boundaries = compute_batch_boundaries(max_tokens // lengths)
    assert (boundaries[0], boundaries[-1]) == (0, len(lengths))
    for start, end in pairwise(boundaries):
        row_count = end - start
        assert row_count == 1 or 0 < row_count * lengths[end - 1] <= max_tokens
        assert end == len(lengths) or (row_count + 1) * lengths[end] > max_tokens


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_each_epoch_has_every_pair_in_a_new_order(fixed_shapes):
    sampler = BatchSampler(EXAMPLES, ORDERING, BATCH_TOKENS, fixed_shapes=fixed_shapes)
    batches = take_batches(sampler, 2 * len(sampler))
    first_epoch, second_epoch = batches[: len(sampler)], batches[len(sampler) :]
    assert_epochs_have_all_pairs_in_new_orders(first_epoch, second_epoch, 0.85)
    assert all(batch["target"][:, 1:].size <= BATCH_TOKENS for batch in batches)
    if fixed_shapes:
        assert len({(batch["source"].shape, batch["target"].shape) for batch in batches}) <= 5
    else:
        assert np.mean([np.mean(batch["target"] == PAD) for batch in batches]) < 0.1


def test_batch_depends_only_on_its_index():
    sampler = BatchSampler(EXAMPLES, ORDERING, BATCH_TOKENS)
    first_index = len(sampler) - 3  # The strided stream crosses into the second epoch.
    expected = take_batches(sampler, first_index + 8)[first_index::2]
    np.testing.assert_equal(take_batches(sampler, 4, first_index, stride=2), expected)


def test_second_stage_uses_the_given_start_positions():
    examples = EXAMPLES.select_pairs(np.full(30, 4), np.repeat([1, 2, 5], 10))
    (batch,) = take_batches(BatchSampler(examples, build_ordering(Settings())), 1)
    assert sorted(batch["order"][:, 0]) == sorted(examples.start_positions)


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_numpy_and_tf_data_yield_the_same_batches(fixed_shapes):
    sampler = BatchSampler(EXAMPLES, ORDERING, BATCH_TOKENS, fixed_shapes=fixed_shapes)
    streamed = [(batch["source"], batch["target"]) for batch in take_batches(sampler, len(sampler))]
    iterated = [(pairs.source, pairs.target) for pairs in sampler.iterate_pairs()]
    np.testing.assert_equal(iterated, streamed)


def test_autotuning_is_disabled():
    """Closing an iterator would wait for the autotuner's thread, which sleeps up to a minute."""
    sampler = BatchSampler(EXAMPLES)
    for dataset in (sampler.stream_batches(), sampler.to_dataset()):
        assert dataset.options().autotune.enabled is False


def test_make_dataset_normalizes_its_pairs_and_yields_a_new_epoch_each_time():
    unnormalized_sources = [f" {source}\u200b" for source in CORPUS.sources]
    pairs = zip(unnormalized_sources, CORPUS.targets, strict=True)
    dataset = spiral_keras.make_dataset(pairs, TOKENIZER, batch_tokens=BATCH_TOKENS)
    first_epoch = list(dataset.as_numpy_iterator())
    second_epoch = list(dataset.as_numpy_iterator())
    assert len(dataset) == len(first_epoch)
    assert_epochs_have_all_pairs_in_new_orders(first_epoch, second_epoch, 0.9)


@pytest.mark.parametrize("pair", ["ab", ("ja",), ("ja", " "), ("ja", None), {"de": "", "en": ""}])
def test_make_dataset_reports_the_number_of_a_malformed_pair(pair):
    with pytest.raises(UserError, match="pair 2 is not"):
        spiral_keras.make_dataset([("nein", "no"), pair], TOKENIZER)
