"""Checks of the NumPy tasks that compare UniDeT with BiDeT."""

import numpy as np
from numpy.random import Generator

from spiral_keras.exercises.checks.assertions import (
    Answer,
    is_equal_within,
    require,
    require_shape,
    require_value,
)
from spiral_keras.special_tokens import EOL, EOR, PAD

SENTENCE_COUNT = 40  # Of the test set in the significance checks.
SENTENCE_LENGTH = 10


def check_reverse(answer: Answer, rng: Generator) -> None:
    """Reverse batches with different amounts of padding."""
    for word_counts in ([3, 1], [0, 6, 2, 6], [4]):
        sentences = []
        target = np.full((len(word_counts), max(word_counts) + 2), PAD)
        for row, word_count in zip(target, word_counts, strict=True):
            words = rng.permutation(np.arange(EOR + 1, 20))[:word_count].tolist()
            sentences.append([EOL, *words, EOR])
            row[: word_count + 2] = sentences[-1]

        actual = require_shape(answer.reverse(target), target.shape, "the reversed batch")
        require(
            (actual[:, 0] != PAD).all(),
            "your right-to-left decoder starts on padding: reverse each sentence within its own "
            "length, not the whole row",
        )
        require(
            (actual[:, 0] == EOR).all(),
            "your right-to-left decoder should start on [EOR] and stop at [EOL]: reverse the end "
            "tokens together with the words",
        )
        require(((actual == PAD) == (target == PAD)).all(), "the padding should not move")
        for sentence, actual_row in zip(sentences, actual.tolist(), strict=True):
            require(
                actual_row[: len(sentence)] == sentence[::-1],
                f"your row {actual_row} is not the reverse of {sentence}",
            )


def check_noise_floor(answer: Answer, rng: Generator) -> None:
    """Compare with the entropy per token of a uniformly random sentence."""
    length, vocabulary_size = rng.integers(5, 60, 2).tolist()
    word_entropy = np.log(vocabulary_size)
    word_fraction = length / (length + 1)
    known_errors = {
        "you forgot the end token: its loss is 0, but it counts as a token": word_entropy,
        "the end token is deterministic: every sentence has the same length": (
            np.log(vocabulary_size + 1)
        ),
        "that is in bits; use the natural logarithm": word_fraction * np.log2(vocabulary_size),
    }
    description = f"the lower bound for {length} words from a vocabulary of {vocabulary_size}"
    actual = answer.noise_floor(length, vocabulary_size)
    require_value(actual, word_fraction * word_entropy, description, known_errors)


def check_guess(answer: Answer, rng: Generator) -> None:
    """Require certainty where the label has leaked, and a uniform distribution elsewhere."""
    for length, vocabulary_size in ((12, 50), (7, 20), (2, 9)):
        sentence = rng.permutation(vocabulary_size)[:length].tolist()
        for step_index, label in enumerate(sentence):
            forward_inputs = sentence[:step_index]
            backward_inputs = sentence[::-1][:step_index]
            result = answer.guess(forward_inputs, backward_inputs, length, vocabulary_size)
            probabilities = require_shape(result, (vocabulary_size,), "the distribution")
            require(
                is_equal_within(probabilities.sum(), 1) and probabilities.min() >= 0,
                "the probabilities must be non-negative and sum to 1",
            )
            location = f"at step {step_index} of {length}"
            is_uniform = is_equal_within(probabilities, 1 / vocabulary_size)
            if label not in backward_inputs:
                require(
                    is_uniform,
                    f"{location} neither decoder has read the label, so the distribution should "
                    "be uniform",
                )
                continue
            require(
                not is_uniform,
                f"{location} the right-to-left decoder has read the label, but your distribution "
                "is uniform",
            )
            require(
                is_equal_within(probabilities[label], 1),
                f"{location} you take the wrong word: the label is {label}, and the right-to-left "
                f"decoder has read {backward_inputs}, last word first",
            )


def compute_accuracy(totals: np.ndarray) -> float:
    """A corpus-level metric in place of BLEU, from summed [correct, total] word counts."""
    description = "the argument of `metric`, which is the sum of a test set's rows,"
    correct_count, total_count = require_shape(totals, (2,), description)
    require(
        total_count > SENTENCE_LENGTH,
        "apply the metric to the summed statistics: BLEU is not a mean of sentences' scores",
    )
    return 100 * correct_count / total_count


def sample_statistics(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a baseline's word counts [N, 2], and the indices [R, N] of bootstrap resamples."""
    correct_counts = rng.integers(2, 6, SENTENCE_COUNT)
    statistics = np.stack([correct_counts, np.full(SENTENCE_COUNT, SENTENCE_LENGTH)], axis=1)
    resample_count = rng.integers(150, 250)
    return statistics, rng.integers(0, SENTENCE_COUNT, (resample_count, SENTENCE_COUNT))


def check_p_value(answer: Answer, rng: Generator) -> None:
    """Test a constant gain, identical systems, symmetry, and a small exact example."""
    baseline, resamples = sample_statistics(rng)
    improved = baseline + np.array([1, 0])
    result = answer.p_value(baseline, improved, compute_accuracy, resamples)
    p_value = require_shape(result, (), "the p-value")
    require(
        p_value < 0.05,
        "a gain on every sentence should be significant: subtract the gains' mean, to obtain "
        "their distribution under the null hypothesis",
    )
    known_errors = {"resampling cannot show that p is 0: add 1 to the count and to R": 0.0}
    description = f"the p-value of a constant gain, from {len(resamples)} resamples,"
    require_value(p_value, 1 / (len(resamples) + 1), description, known_errors)
    require(
        is_equal_within(answer.p_value(baseline, baseline, compute_accuracy, resamples), 1),
        "two identical outputs should get p = 1: count the gains that are at least as extreme",
    )
    require(
        is_equal_within(answer.p_value(improved, baseline, compute_accuracy, resamples), p_value),
        "swapping the models changes your p-value: measure the distance from zero, on either side",
    )

    unidet = np.array([[0, 10], [5, 10]])
    bidet = np.array([[4, 10], [3, 10]])
    resamples = np.array([[0, 0], [0, 1], [0, 1], [0, 1], [1, 1], [1, 1]])
    known_errors = {
        "subtract the mean from the signed gains, and then count on either side": 2 / 7,
    }
    description = "p for an observed gain of 10 and resampled gains of 40, 10, 10, 10, -20 and -20"
    actual = answer.p_value(unidet, bidet, compute_accuracy, resamples)
    require_value(actual, 4 / 7, description, known_errors)


def check_bidet_wins(answer: Answer, rng: Generator) -> None:
    """Test the decision on a clear gain, on noise, on too few differences and on a loss."""
    baseline, resamples = sample_statistics(rng)
    improved = baseline + np.array([1, 0])
    noisy = baseline.copy()
    noisy[:, 0] += rng.permutation([2] * 21 + [-2] * 19)
    partly_improved = baseline.copy()
    partly_improved[:10, 0] += 4
    cases = [
        (baseline, improved, True, "BiDeT is better on every sentence, but you return False"),
        (baseline, noisy, False, "BiDeT's wins and losses nearly cancel, but you return True"),
        (baseline, partly_improved, False, "return False if fewer than 30 sentences differ"),
        (improved, baseline, False, "BiDeT is significantly worse here, but you return True"),
    ]
    for case_index in rng.permutation(len(cases)):
        unidet, bidet, expected, hint = cases[case_index]
        actual = answer.bidet_wins(unidet, bidet, compute_accuracy, resamples)
        require(bool(actual) == expected, hint)


CHECKS = {
    "reverse": check_reverse,
    "noise_floor": check_noise_floor,
    "guess": check_guess,
    "p_value": check_p_value,
    "bidet_wins": check_bidet_wins,
}
