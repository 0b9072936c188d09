"""Significance tests for the sampling variance of a test set and for seed variance.

Axes: M systems, N sentences, C counts per sentence, R resamples.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU

from spiral_keras.errors import UserError
from spiral_keras.evaluation.references import References, to_reference_lists
from spiral_keras.evaluation.sufficient_statistics import (
    BleuStatistics,
    ChrfStatistics,
    SufficientStatistics,
)

SIGNIFICANCE_LEVEL = 0.05
RESAMPLE_COUNT = 1000
RESAMPLING_SEED = 12345
# With fewer differing sentences, the resamples do not approximate the sampling distribution.
MIN_DIFFERING_SENTENCES = 30


class Estimate(NamedTuple):
    """One system's score with its uncertainty.

    Attributes:
        score: The score on the whole test set.
        interval: Half the width of the 95% bootstrap confidence interval.
        p_value: The two-sided p-value against the baseline. It is `None` for the baseline itself,
            and if fewer than `MIN_DIFFERING_SENTENCES` sentences differ.
    """

    score: float
    interval: float
    p_value: float | None


def generate_resamples(sentence_count: int) -> Iterator[np.ndarray]:
    """Yield the row indices [N] of each resample, drawn with replacement from a fixed seed."""
    generator = np.random.default_rng(RESAMPLING_SEED)
    for _ in range(RESAMPLE_COUNT):
        yield generator.integers(sentence_count, size=sentence_count)


@dataclasses.dataclass
class Bootstrap:
    """Paired bootstrap resampling (Koehn 2004) of one metric for several systems.

    sacreBLEU's own test is one-sided in effect. This one is two-sided.

    Attributes:
        sentence_counts: [M, N, C], the metric's sufficient statistics.
        scores: [M], the scores on the whole test set.
        resampled_scores: [M, R], the scores on each resample.
    """

    sentence_counts: np.ndarray
    scores: np.ndarray
    resampled_scores: np.ndarray

    @classmethod
    def run(
        cls,
        systems: Sequence[Sequence[str]],
        references: References,
        metric: BLEU | SufficientStatistics,
    ) -> Bootstrap:
        """Score every system on the test set and on the same resamples of it.

        Args:
            systems: The translations of each system.
            references: The references of each sentence.
            metric: sacreBLEU's BLEU, or the sufficient statistics of any metric.

        Raises:
            UserError: If `references` is empty, or a system has another number of translations.
        """
        sentence_count = len(references)
        if not sentence_count or any(len(system) != sentence_count for system in systems):
            raise UserError("every system needs one translation for each reference")
        statistics = BleuStatistics(metric) if isinstance(metric, BLEU) else metric

        reference_lists = to_reference_lists(references)
        counts_by_system = []
        for translations in systems:
            pairs = zip(translations, reference_lists, strict=True)
            counts_by_system.append([statistics.count_ngrams(*pair) for pair in pairs])
        sentence_counts = np.array(counts_by_system)

        def score_rows(row_indices: np.ndarray) -> list[float]:
            multiplicities = np.bincount(row_indices, minlength=sentence_count)  # [N]
            total_counts = multiplicities @ sentence_counts  # [M, C]
            return [statistics.compute_score(counts) for counts in total_counts.tolist()]

        scores = np.array(score_rows(np.arange(sentence_count)))
        resampled_scores = np.array(
            [score_rows(rows) for rows in generate_resamples(sentence_count)]
        ).T
        return cls(sentence_counts, scores, resampled_scores)

    def compute_p_value(self, first_group: list[int], second_group: list[int]) -> float | None:
        """Test the difference between the mean scores of two groups of systems.

        Args:
            first_group: System indices.
            second_group: Other system indices.

        Returns:
            The two-sided p-value, or `None` if the groups differ on some sentences but on fewer
            than `MIN_DIFFERING_SENTENCES`. Identical outputs give 1.
        """
        first_counts = self.sentence_counts[first_group].mean(axis=0)  # [N, C]
        second_counts = self.sentence_counts[second_group].mean(axis=0)
        differing_count = (first_counts != second_counts).any(axis=1).sum()
        if 0 < differing_count < MIN_DIFFERING_SENTENCES:
            return None

        observed_difference = self.scores[second_group].mean() - self.scores[first_group].mean()
        first_scores = self.resampled_scores[first_group].mean(axis=0)  # [R]
        second_scores = self.resampled_scores[second_group].mean(axis=0)
        differences = second_scores - first_scores
        null_differences = differences - differences.mean()
        extreme_count = np.sum(np.abs(null_differences) >= abs(observed_difference))
        return float((extreme_count + 1) / (RESAMPLE_COUNT + 1))

    def compute_estimates(self) -> list[Estimate]:
        """Return each system's score, confidence interval and p-value against the first system."""
        lower_bounds, upper_bounds = np.percentile(self.resampled_scores, [2.5, 97.5], axis=1)
        estimates = []
        for index, score in enumerate(self.scores):
            interval = (upper_bounds[index] - lower_bounds[index]) / 2
            p_value = self.compute_p_value([0], [index]) if index > 0 else None
            estimates.append(Estimate(float(score), float(interval), p_value))
        return estimates


def run_bootstraps(
    systems: Sequence[Sequence[str]], references: References, bleu: BLEU
) -> dict[str, Bootstrap]:
    """Call `Bootstrap.run` for both metrics, and return the results under "bleu" and "chrf"."""
    return {
        "bleu": Bootstrap.run(systems, references, bleu),
        "chrf": Bootstrap.run(systems, references, ChrfStatistics()),
    }


def compute_t_test_p_value(first_scores: np.ndarray, second_scores: np.ndarray) -> float:
    """Return the two-sided p-value of Student's t-test with pooled variance.

    Args:
        first_scores: One group's scores, one per seed.
        second_scores: The other group's scores. The groups need at least three scores in total.
    """
    from scipy import stats  # Slow to import, and only comparisons of several seeds need it.

    if first_scores.mean() == second_scores.mean():
        return 1.0  # The t statistic would be 0/0 if all scores are equal.
    # `ttest_ind` would warn of precision loss whenever a group's seeds have equal scores.
    summaries = []
    for scores in (first_scores, second_scores):
        standard_deviation = scores.std(ddof=1) if len(scores) > 1 else 0.0
        summaries += [scores.mean(), standard_deviation, len(scores)]
    return float(stats.ttest_ind_from_stats(*summaries, equal_var=True).pvalue)
