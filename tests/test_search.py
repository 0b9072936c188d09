"""Unconstrained beam search, against teacher forcing, greedy decoding and exhaustive search."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from networks import compute_logits, make_batch, random_network
from search_helpers import (
    assert_matches_n_best,
    compute_step_log_probs,
    create_inference,
    enumerate_orders,
    get_words,
    run_search,
)

from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.search import beam_search, select_top_k
from spiral_keras.decoding import inference as inference_module
from spiral_keras.decoding.candidates import extract_candidates
from spiral_keras.decoding.fast_search import select_top_k_blockwise
from spiral_keras.special_tokens import EOL, EOR

SOURCES = [[4, 5, 6, 7], [8], [9, 10]]


@pytest.fixture(scope="module")
def spiral_inference():
    """Return the functions of a random spiral network. Its tests share one traced search."""
    return create_inference(random_network("spiral"))


def compute_log_probabilities(inference, source, targets, orders, strategy):
    """Return each target's teacher-forced log-probability, with the start head's if it is used."""
    totals = compute_step_log_probs(inference, source, targets, orders, strategy).sum(axis=1)
    if strategy == "spiral":
        memory = inference.network.encode(pad_sequences([[*source, EOR]]))
        start_scores = np.asarray(inference.network.compute_start_scores(memory))[0]
        start_tokens = [target[order[0] - 1] for target, order in zip(targets, orders, strict=True)]
        totals += start_scores[start_tokens]
    return totals


def assert_search_equals_teacher_forcing(inference, strategy, eager):
    # A two-way search finishes a sentence once from each side, so 6 slots give 3 distinct results.
    max_lengths = [9, 6, 7]
    results = run_search(
        inference, SOURCES, strategy, 6, max_lengths, n_best=4, alpha=3.0, eager=eager
    )
    for source, candidates, max_length in zip(SOURCES, results, max_lengths, strict=True):
        targets = [get_words(candidate) for candidate in candidates]
        assert len(set(targets)) == len(targets) >= 3
        for candidate in candidates:
            assert (candidate.tokens[0], candidate.tokens[-1]) == (EOL, EOR)
            assert 3 <= len(candidate.tokens) <= max_length
            assert min(get_words(candidate)) > EOR
        orders = [candidate.order for candidate in candidates]
        expected = compute_log_probabilities(inference, source, targets, orders, strategy)
        actual = [candidate.log_probability for candidate in candidates]
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def get_tokens_and_orders(results):
    return [[(candidate.tokens, candidate.order) for candidate in row] for row in results]


@pytest.mark.parametrize("strategy", ["spiral", "l2r", "r2l"])
def test_search_with_a_growing_cache_equals_teacher_forcing(spiral_inference, strategy):
    assert_search_equals_teacher_forcing(spiral_inference, strategy, eager=False)


@pytest.mark.parametrize(
    ("arch", "strategy", "overrides"),
    [
        ("spiral", "spiral", {"neighbours": False}),
        ("l2r", "l2r", {}),
        ("unidet", "l2r", {}),
        ("bidet", "r2l", {"tied": False}),
    ],
)
def test_search_with_a_fixed_cache_equals_teacher_forcing(arch, strategy, overrides):
    inference = create_inference(random_network(arch, **overrides))
    assert_search_equals_teacher_forcing(inference, strategy, eager=True)


@pytest.mark.parametrize("strategy", ["l2r", "spiral"])
@pytest.mark.parametrize("alpha", [0.0, 2.5])
def test_wide_beam_equals_exhaustive_search(strategy, alpha):
    inference = create_inference(random_network(strategy, vocabulary_size=6, seed=3), merge=False)
    source, targets, orders = [4, 5], [], []
    for length in (1, 2, 3):
        start_positions = [0] if strategy == "l2r" else range(1, length + 1)
        for target, start in product(product((4, 5), repeat=length), start_positions):
            for order in enumerate_orders(length + 2, start, start):
                targets.append(target)
                orders.append(order)
    log_probabilities = compute_log_probabilities(inference, source, targets, orders, strategy)
    (candidates,) = run_search(
        inference, [source], strategy, 200, max_length=5, n_best=5, alpha=alpha, eager=True
    )
    assert_matches_n_best(candidates, targets, log_probabilities, alpha, n_best=5)


def test_beam_size_one_is_greedy_decoding():
    network, source = random_network("l2r", seed=5), [4, 5]
    expected = []
    while len(expected) < 8:
        logits = compute_logits(network, make_batch([source], [expected]))[0, -1]
        first_allowed_token = EOR if expected else EOR + 1  # A translation is never empty.
        token = first_allowed_token + int(np.argmax(logits[first_allowed_token:]))
        if token == EOR:
            break
        expected.append(token)
    (candidates,) = run_search(
        create_inference(network), [source], "l2r", 1, max_length=10, alpha=0, eager=True
    )
    assert list(get_words(candidates[0])) == expected


@given(st.integers(0, 1000), st.integers(1, 4))
def test_blockwise_top_k_equals_plain_top_k(seed, row_count):
    generator = np.random.default_rng(seed)
    row_scores = ops.cast(generator.normal(size=(2, row_count)), "float32")
    token_log_probs = ops.cast(generator.normal(size=(2, row_count, 128)), "float32")
    arguments = (row_scores, token_log_probs, 2 * row_count)
    np.testing.assert_allclose(select_top_k_blockwise(*arguments), select_top_k(*arguments))


def test_uncached_search_equals_the_cached_search():
    network = random_network("spiral", layers=1)
    inference = create_inference(network, merge=False)
    # The output vocabulary omits [UNK] and repeats [PAD]. This bias gives the same softmax.
    column_counts = np.bincount(inference.vocabulary.token_ids)
    logit_bias = np.log(column_counts.clip(1e-30)).astype("float32")

    def decode(memory, target, order):
        return network.compute_logits(network.decode(memory, target, order)) + logit_bias

    memory = network.encode(pad_sequences([[*source, EOR] for source in SOURCES]))
    finished = beam_search(decode, memory, network.compute_start_scores(memory), size=3, limit=7)
    uncached = extract_candidates(finished, None, "spiral", alpha=1.0, max_count=1)
    cached = run_search(inference, SOURCES, "spiral", 3, max_length=7, eager=True)
    assert get_tokens_and_orders(uncached) == get_tokens_and_orders(row[:1] for row in cached)


def test_eager_fixed_shape_search_equals_the_traced_shrinking_batch_search(spiral_inference):
    arguments = (spiral_inference, SOURCES, "spiral", 2, [6, 4, 5])
    eager, traced = run_search(*arguments, eager=True), run_search(*arguments)
    assert all(traced)
    assert get_tokens_and_orders(eager) == get_tokens_and_orders(traced)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "strategy", "constraints"),
    [
        ("spiral", "spiral", None),
        ("spiral", "left-first", [[[4], [7]], [[5, 6]], [[8]]]),
        ("bidet", "r2l", None),
    ],
)
def test_xla_search_equals_the_eager_search(arch, strategy, constraints, monkeypatch):
    monkeypatch.setattr(inference_module, "XLA_COMPILE_SECONDS", 0)
    inference = create_inference(random_network(arch, layers=1), xla=True)
    arguments = (inference, SOURCES, strategy, 3, [9, 6, 7])
    compiled = run_search(*arguments, constraints=constraints)
    assert inference.compiled_shapes
    assert all(compiled)
    eager = run_search(*arguments, constraints=constraints, eager=True)
    assert get_tokens_and_orders(compiled) == get_tokens_and_orders(eager)
