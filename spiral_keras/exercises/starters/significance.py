"""Test whether BiDeT's gain is statistically significant.

Another test set would give other scores. The paired bootstrap estimates that variance by
resampling this test set's sentences with replacement, with the same indices for both models:

1. The gain is BiDeT's score minus UniDeT's. Compute it on the test set and on each of R resamples.
2. Subtract their mean from the resampled gains. This approximates the null distribution.
3. Count the centered gains whose absolute value is at least that of the observed gain. The test
   is two-sided, and p = (count + 1) / (R + 1).

The bootstrap is unreliable for few sentences. Whatever p is, report no significant gain unless
the two models' statistics differ on at least 30 sentences.

BLEU is computed from statistics that are summed over a test set, so each sentence has one row of
them. `compute_statistics` and `compute_bleu` let you apply your test to real translations.
"""

from collections.abc import Callable

import numpy as np
from sacrebleu.metrics import BLEU

Metric = Callable[[np.ndarray], float]


def p_value(unidet: np.ndarray, bidet: np.ndarray, metric: Metric, resamples: np.ndarray) -> float:
    """Compute the two-sided p-value of the gain.

    Args:
        unidet: [N, C], UniDeT's C statistics for each of N sentences.
        bidet: [N, C], BiDeT's statistics.
        metric: Maps a test set's summed statistics [C] to its score.
        resamples: [R, N]. Each row has the sentence indices of one resample.

    Returns:
        The p-value.
    """
    raise NotImplementedError


def bidet_wins(
    unidet: np.ndarray, bidet: np.ndarray, metric: Metric, resamples: np.ndarray
) -> bool:
    """Return whether you may report "BiDeT is better (p < 0.05)". See `p_value` for arguments."""
    raise NotImplementedError


def compute_statistics(translations: list[str], references: list[str]) -> np.ndarray:
    """Return [N, 10]: the matching 1- to 4-grams, all 1- to 4-grams, and the two lengths."""
    bleu = BLEU()
    rows = []
    for translation, reference in zip(translations, references, strict=True):
        score = bleu.corpus_score([translation], [[reference]])
        rows.append([*score.counts, *score.totals, score.sys_len, score.ref_len])
    return np.array(rows)


def compute_bleu(totals: np.ndarray) -> float:
    """Return BLEU from `totals` [10], the sum of the rows of `compute_statistics`."""
    *ngram_counts, translation_length, reference_length = totals.tolist()
    matches, ngram_totals = ngram_counts[:4], ngram_counts[4:]
    score = BLEU.compute_bleu(matches, ngram_totals, translation_length, reference_length, "exp")
    return score.score
