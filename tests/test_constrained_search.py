"""Constrained beam search on token ids, against teacher forcing and exhaustive search."""

import re
from collections import Counter
from itertools import product

import numpy as np
import pytest
from networks import random_network
from search_helpers import (
    assert_matches_n_best,
    compute_step_log_probs,
    create_inference,
    enumerate_orders,
    get_words,
    run_search,
)

from spiral_keras.decoding.constrained_search import allocate_beam
from spiral_keras.decoding.search_batch import SEARCH_STRATEGIES
from spiral_keras.special_tokens import SPECIAL_PIECES

PIECES = ["▁car", "pet", "▁a", ","]
CAR, PET, A, COMMA = TOKENS = range(len(SPECIAL_PIECES), len(SPECIAL_PIECES) + len(PIECES))
SOURCES = [[4, 5, 6, 7], [7], [6, 5]]
EXHAUSTIVE_BEAM_SIZE = 320  # More than the 4⁴ sequences of the longest enumerated length.
EXHAUSTIVE_N_BEST = 20

CONSTRAINTS_BY_CASE = {
    "one token": [(CAR,)],
    "one word of two tokens": [(CAR, PET)],
    "two words": [(A, CAR)],
    "self-overlap": [(A, A, CAR)],  # In "a a a car", the match that begins first fails.
    "two constraints": [(A,), (CAR,)],
    "prefix of another constraint": [(CAR, PET), (CAR,)],
    "second constraint of two tokens": [(A,), (CAR, PET)],
    "three constraints": [(CAR,), (A,), (A, PET)],
    "repeated constraint": [(CAR,), (CAR,)],  # As for the protected spans of "%s of %s".
}


@pytest.fixture(scope="module")
def inference():
    """Return functions that keep every generation order, so that a wide beam is exact."""
    network = random_network("spiral", vocabulary_size=TOKENS.stop, seed=3)
    return create_inference(network, PIECES, merge=False)


@pytest.fixture(scope="module")
def merging_inference(inference):
    """Return the same network's functions with hypothesis merging, which is the default."""
    return create_inference(inference.network, PIECES)


def find_occurrences(target, constraint):
    """Return each index at which `constraint` occurs in `target` and its last word is complete."""
    indices = []
    for index in range(len(target)):
        end = index + len(constraint)
        following_text = "".join(PIECES[token - CAR] for token in target[end:])
        if target[index:end] == tuple(constraint) and re.match(",*(▁|$)", following_text):
            indices.append(index)
    return indices


def meets_constraints(target, constraints, excluded_indices=()):
    """Return whether each constraint occurs as often as it is listed, outside those indices."""
    for constraint, required_count in Counter(map(tuple, constraints)).items():
        count = 0
        for index in find_occurrences(target, constraint):
            count += set(excluded_indices).isdisjoint(range(index, index + len(constraint)))
        if count < required_count:
            return False
    return True


def list_valid_orders(target, constraints, strategy):
    """Return the generation orders in which `strategy` may generate `target`, if it is valid."""
    length = len(target) + 2
    if strategy in ("l2r", "r2l"):
        order = list(range(length))
        if not meets_constraints(target, constraints):
            return []
        return [order if strategy == "l2r" else order[::-1]]

    initial, *others = constraints
    orders = []
    for index in find_occurrences(target, initial):
        if not meets_constraints(target, others, range(index, index + len(initial))):
            continue
        first, last = index + 1, index + len(initial)  # Positions count [EOL].
        given = list(range(first, last + 1))
        leftward, rightward = list(range(first - 1, -1, -1)), list(range(last + 1, length))
        if strategy == "right-first":
            orders.append(given + rightward + leftward)
        elif strategy == "left-first":
            orders.append(given + leftward + rightward)
        else:
            orders.extend(enumerate_orders(length, first, last))
    return orders


def compute_log_probabilities(inference, source, targets, orders, strategy, constraints):
    """Return the teacher-forced log-probabilities. An initial constraint is given, not scored."""
    given_step_count = len(constraints[0]) - 1 if SEARCH_STRATEGIES[strategy].starts_inside else 0
    log_probs = compute_step_log_probs(inference, source, targets, orders, strategy)
    return log_probs[:, given_step_count:].sum(axis=1)


def assert_equals_exhaustive_search(inference, strategy, constraints, max_word_count, alpha):
    source, targets, orders = SOURCES[0], [], []
    for word_count in range(1, max_word_count + 1):
        for target in product(TOKENS, repeat=word_count):
            for order in list_valid_orders(target, constraints, strategy):
                targets.append(target)
                orders.append(order)
    log_probabilities = compute_log_probabilities(
        inference, source, targets, orders, strategy, constraints
    )
    (candidates,) = run_search(
        inference,
        [source],
        strategy,
        EXHAUSTIVE_BEAM_SIZE,
        max_length=max_word_count + 2,
        n_best=EXHAUSTIVE_N_BEST,
        alpha=alpha,
        constraints=[constraints],
    )
    assert_matches_n_best(candidates, targets, log_probabilities, alpha, EXHAUSTIVE_N_BEST)
    assert {get_words(candidate) for candidate in candidates} <= set(targets)
    return [get_words(candidate) for candidate in candidates]


@pytest.mark.parametrize("case", CONSTRAINTS_BY_CASE)
@pytest.mark.parametrize("strategy", ["l2r", "r2l", "right-first", "left-first"])
def test_wide_beam_equals_exhaustive_search(inference, strategy, case):
    constraints = CONSTRAINTS_BY_CASE[case]
    assert_equals_exhaustive_search(inference, strategy, constraints, max_word_count=4, alpha=1.0)


@pytest.mark.parametrize("case", ["one token", "two constraints", "prefix of another constraint"])
def test_wide_two_way_beam_equals_exhaustive_search(inference, case):
    constraints = CONSTRAINTS_BY_CASE[case]
    assert_equals_exhaustive_search(inference, "spiral", constraints, max_word_count=3, alpha=0.0)


@pytest.mark.parametrize("strategy", ["l2r", "r2l", "right-first"])
def test_longer_word_does_not_meet_a_constraint_but_may_precede_it(merging_inference, strategy):
    (candidates,) = run_search(
        merging_inference, SOURCES[:1], strategy, 80, max_length=5, n_best=80, constraints=[[[CAR]]]
    )
    targets = {get_words(candidate) for candidate in candidates}
    assert {(CAR,), (CAR, COMMA), (CAR, PET, CAR), (CAR, CAR, PET)} <= targets
    assert targets.isdisjoint({(CAR, PET), (CAR, COMMA, PET), (A, CAR, PET), (CAR, PET, A)})


@pytest.mark.parametrize("strategy", SEARCH_STRATEGIES)
def test_narrow_beam_meets_all_constraints_with_valid_orders_and_exact_scores(
    merging_inference, strategy
):
    constraints_by_source = [[(A, PET, CAR), (A,), (CAR, PET)], [(CAR,), (A,)], [(A, CAR)]]
    results = run_search(
        merging_inference,
        SOURCES,
        strategy,
        beam_size=6,
        max_length=14,
        n_best=4,
        alpha=3.0,  # It favors long hypotheses, in which more boundaries can be wrong.
        constraints=constraints_by_source,
    )
    for source, candidates, constraints in zip(
        SOURCES, results, constraints_by_source, strict=True
    ):
        # With several constraints, most of the beam belongs to banks that cannot finish yet.
        assert len(candidates) >= (4 if len(constraints) == 1 else 2)
        targets = [get_words(candidate) for candidate in candidates]
        orders = [candidate.order for candidate in candidates]
        for target, order in zip(targets, orders, strict=True):
            assert order in list_valid_orders(target, constraints, strategy), target
        expected = compute_log_probabilities(
            merging_inference, source, targets, orders, strategy, constraints
        )
        actual = [candidate.log_probability for candidate in candidates]
        np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("strategy", ["l2r", "r2l"])
def test_narrow_beam_counts_an_unforced_constraint_as_met(bundled, strategy):
    generator = bundled.decoder.generator
    (sentence,) = bundled.preprocessor.encode_sentence("Ich habe gestern ein neues Auto gekauft.")
    (unconstrained,) = generator.run_search([sentence], strategy, beam_size=3)
    for phrase in ("car", "new car", "bought"):
        constrained = sentence.add_constraints(bundled.preprocessor.encode_constraints(phrase))
        (candidates,) = generator.run_search([constrained], strategy, beam_size=3, n_best=3)
        assert candidates[0].tokens == unconstrained[0].tokens
        assert candidates[0].score == pytest.approx(unconstrained[0].score, abs=1e-4)

        # A hypothesis that has generated the phrase is not forced to generate it again.
        for candidate in candidates[:3]:
            assert len(re.findall(rf"\b{phrase}\b", candidate.text)) == 1, candidate.text


@pytest.mark.parametrize(("beam_size", "expected"), [(2, [0, 7]), (5, [0, 1, 3, 4, 7])])
def test_banks_share_the_beam_and_the_lowest_bank_is_always_selected(beam_size, expected):
    bank = np.int32([[4, 4, 4, 2, 3, 2, 0, 0]])
    is_live = np.array([[True, True, True, True, True, True, False, True]])
    assert sorted(np.asarray(allocate_beam(bank, is_live, beam_size))[0]) == expected
