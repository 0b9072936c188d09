"""Checks of the NumPy tasks on spiral translation."""

from collections import Counter, defaultdict

import numpy as np
from numpy.random import Generator

from spiral_keras.exercises.checks.assertions import (
    Answer,
    is_equal_within,
    require,
    require_shape,
    require_value,
)
from spiral_keras.special_tokens import EOL, EOR, LEFT, PAD, RIGHT

ORDER_LENGTH = 5  # Of the orders whose distribution is tested.
MAX_STANDARD_DEVIATIONS = 5  # A correct sampler exceeds this with negligible probability.
BEAM_VOCABULARY_SIZE = 8

type ScoresBySegment = dict[tuple[int, ...], float]


def check_sample_order(answer: Answer, rng: Generator) -> None:
    """Test that orders are valid and reproducible, and test their distribution."""
    seed = rng.integers(2**32)

    def sample_orders(length: int, order_count: int) -> list[list[int]]:
        order_rng = np.random.default_rng(seed)
        results = [answer.sample_order(length, order_rng) for _ in range(order_count)]
        return [require_shape(result, (length,), "an order").tolist() for result in results]

    orders = sample_orders(ORDER_LENGTH, 4000)
    for order in (*orders, *sample_orders(2, 20), *sample_orders(12, 50)):
        _require_valid_order(order)
    require(
        sample_orders(ORDER_LENGTH, 50) == orders[:50],
        "sample only from `rng`, so that the same seed gives the same orders",
    )
    _require_uniform_starts(orders)
    _require_unbiased_directions(orders)


def _require_valid_order(order: list[int]) -> None:
    require(
        sorted(order) == list(range(len(order))),
        f"{order} should contain each position once; a side that has reached its end is closed",
    )
    for prefix_length in range(1, len(order) + 1):
        prefix = order[:prefix_length]
        require(
            max(prefix) - min(prefix) + 1 == prefix_length,
            f"{order} is not contiguous: each new position must be adjacent to the generated span",
        )


def _require_uniform_starts(orders: list[list[int]]) -> None:
    start_counts = Counter(order[0] for order in orders)
    for start in range(ORDER_LENGTH):
        require(
            _is_plausible_count(start_counts[start], len(orders), 1 / ORDER_LENGTH),
            f"{start_counts[start] / len(orders):.0%} of your orders of {ORDER_LENGTH} tokens "
            f"start at {start}, but every position, including [EOL] and [EOR], should be as "
            "likely as any other",
        )


def _require_unbiased_directions(orders: list[list[int]]) -> None:
    is_right_by_prefix = defaultdict(list)
    for order in orders:
        # Both sides are open up to the step that generates the first end token.
        last_free_step = min(order.index(0), order.index(ORDER_LENGTH - 1))
        for step_index in range(1, last_free_step + 1):
            is_right_by_prefix[tuple(order[:step_index])].append(order[step_index] > order[0])
    for prefix, is_right in is_right_by_prefix.items():
        require(
            _is_plausible_count(sum(is_right), len(is_right), 1 / 2),
            f"after {list(prefix)} of {ORDER_LENGTH} tokens you go right {np.mean(is_right):.0%} "
            "of the time, so your directions tell the model where the ends are: sample each "
            "direction with probability 0.5",
        )


def _is_plausible_count(success_count: int, trial_count: int, probability: float) -> bool:
    """Whether `success_count` is consistent with a binomial distribution."""
    standard_deviation = (trial_count * probability * (1 - probability)) ** 0.5
    deviation = abs(success_count - trial_count * probability)
    return deviation <= MAX_STANDARD_DEVIATIONS * standard_deviation


def check_unroll(answer: Answer, rng: Generator) -> None:
    """Test a fixed example, then reconstruct random targets from the returned steps."""
    target = np.array([EOL, 10, 11, 12, 13, EOR])
    context = "for the target [2, 10, 11, 12, 13, 3] in the order [2, 3, 1, 0, 4, 5],"
    tokens, directions, labels = answer.unroll(target, np.array([2, 3, 1, 0, 4, 5]))
    expected_labels = [12, 10, EOL, 13, EOR]
    known_errors = {
        "your decoder reads the sentence left to right; it should follow the order": target[:-1],
        "your decoder's input is the label that it must predict": expected_labels,
    }
    require_value(tokens, [11, 12, 10, EOL, 13], f"{context} the tokens", known_errors)
    known_errors = {"your labels go left to right; they should follow the order": target[1:]}
    require_value(labels, expected_labels, f"{context} the labels", known_errors)
    expected_directions = [RIGHT, LEFT, LEFT, RIGHT, RIGHT]
    require(
        list(directions[1:]) != expected_directions[:-1],
        "your directions say where the last token went; they should say where the next one goes",
    )
    known_errors = {"you have swapped LEFT and RIGHT": [LEFT, RIGHT, RIGHT, LEFT, LEFT]}
    require_value(directions, expected_directions, f"{context} the directions", known_errors)

    words = rng.integers(EOR + 1, 99, 3)[[0, 1, 0, 2, 1]]  # With repeated tokens.
    target = np.array([EOL, *words, EOR])
    for order in ([0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1, 0], [3, 2, 4, 5, 6, 1, 0]):
        tokens, directions, labels = answer.unroll(target, np.array(order))
        sentence = [int(tokens[0])]
        for direction, label in zip(directions, labels, strict=True):
            sentence.insert(len(sentence) if direction == RIGHT else 0, int(label))
        require(
            sentence == target.tolist() and list(tokens[1:]) == list(labels[:-1]),
            f"in the order {order} your steps should generate {target.tolist()}, and each input "
            f"should be the previous label; yours generate {sentence}",
        )


def check_beam_step(answer: Answer, rng: Generator) -> None:
    """Test scoring, closed sides, end tokens and recombination on small beams."""
    actual = _run_beam_step(answer, {(5,): 0}, {(0, LEFT, 4): -1, (0, RIGHT, 6): -2})
    require(
        actual == {(4, 5): -1, (5, 6): -2},
        "from (5,), with 4 likely on the left (-1) and 6 on the right (-2), you keep "
        f"{actual}: try both directions, and put each token on its own side",
    )

    log_probs = {(0, LEFT, 6): -2.0, (0, LEFT, 7): -3.0, (1, RIGHT, 6): -0.5}
    actual = _run_beam_step(answer, {(4,): -1, (5,): -9}, log_probs)
    require(
        actual.get((5, 6)) != -0.5,
        "scores are cumulative: add each hypothesis's score to the token's log-probability",
    )
    require(
        actual == {(6, 4): -3, (7, 4): -4},
        f"you keep {actual} where (6, 4) scores -3 and (7, 4) scores -4: add log-probabilities, "
        "and rank all continuations together, even if the best come from one hypothesis",
    )

    # The likeliest continuations of these two beams are invalid, which `_run_beam_step` detects.
    half_closed_beam: ScoresBySegment = {(EOL, 4): 0, (5, EOR): 0}
    _run_beam_step(answer, half_closed_beam, {(0, LEFT, 6): -1, (1, RIGHT, 6): -1})
    log_probs = {(0, RIGHT, EOL): -1, (0, LEFT, EOR): -1, (0, LEFT, PAD): -1}
    _run_beam_step(answer, {(4,): 0}, log_probs, beam_size=3)

    actual = _run_beam_step(answer, half_closed_beam, {(0, RIGHT, EOR): -1, (1, LEFT, EOL): -2})
    require(
        actual == {(EOL, 4, EOR): -1, (EOL, 5, EOR): -2},
        "your sentences cannot finish: an open side may take its end token",
    )
    for right_score, left_score in ((-1.0, -2.0), (-2.0, -1.0)):
        log_probs = {(0, RIGHT, 5): right_score, (1, LEFT, 4): left_score}
        actual = _run_beam_step(answer, {(4,): 0, (5,): 0}, log_probs)
        require(
            actual.get((4, 5)) == -1,
            "if two orders generate the same segment, keep the better score",
        )

    score, left_score, right_score = np.sort(-rng.random(3)).tolist()
    start, token = rng.permutation(np.arange(EOR + 1, BEAM_VOCABULARY_SIZE))[:2].tolist()
    log_probs = {(0, LEFT, token): left_score, (0, RIGHT, token): right_score}
    actual = _run_beam_step(answer, {(start,): score}, log_probs)
    require(
        list(actual) == [(start, token), (token, start)]
        and is_equal_within(actual[start, token], score + right_score),
        f"from ({start},) at {score:.2f}, with {token} likely on the left ({left_score:.2f}) and "
        f"on the right ({right_score:.2f}), you keep {actual}",
    )


def _run_beam_step(
    answer: Answer,
    beam: ScoresBySegment,
    log_probs: dict[tuple[int, int, int], float],
    beam_size: int = 2,
) -> ScoresBySegment:
    """Call the student's `beam_step`, and require a valid, sorted beam.

    `log_probs` is indexed by (hypothesis, direction, token). All other entries are very unlikely.
    """
    table = np.full((len(beam), 2, BEAM_VOCABULARY_SIZE), -50.0)
    for index, log_prob in log_probs.items():
        table[index] = log_prob
    hypotheses = answer.beam_step(list(beam.items()), table, beam_size)
    require(
        len(hypotheses) == beam_size,
        f"you keep {len(hypotheses)} hypotheses in a beam of {beam_size}",
    )
    new_beam = {tuple(map(int, segment)): float(score) for segment, score in hypotheses}
    require(
        len(new_beam) == beam_size, "two orders generate the same segment, and you keep it twice"
    )
    for segment in new_beam:
        require(PAD not in segment, f"{segment}: [PAD] is never generated")
        require(
            EOL not in segment[1:] and EOR not in segment[:-1],
            f"{segment} has an end token inside: [EOL] goes only left and [EOR] only right, and a "
            "closed side takes no more tokens",
        )
    scores = list(new_beam.values())
    require(scores == sorted(scores, reverse=True), "sort the hypotheses by descending score")
    return new_beam


CHECKS = {"sample_order": check_sample_order, "unroll": check_unroll, "beam_step": check_beam_step}
