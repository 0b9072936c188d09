"""BLEU and chrF as functions of per-sentence counts.

The counts of a test set are the sums of its sentences' counts, so the bootstrap can score a
resample without tokenizing it again. The tests check that the scores equal sacreBLEU's.
"""

from collections.abc import Sequence
from typing import Protocol

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.helpers import extract_all_char_ngrams


class SufficientStatistics(Protocol):
    """A corpus-level metric that depends only on sums of per-sentence counts."""

    def count_ngrams(self, translation: str, references: Sequence[str]) -> list[int]:
        """Return the counts of one sentence."""

    def compute_score(self, counts: Sequence[int]) -> float:
        """Return the score, from 0 to 100, of counts that are summed over sentences."""


class BleuStatistics:
    """Counts: translation length, reference length, matches by order, and n-grams by order."""

    def __init__(self, bleu: BLEU) -> None:
        self.bleu = bleu

    def count_ngrams(self, translation: str, references: Sequence[str]) -> list[int]:
        result = self.bleu.corpus_score([translation], [[text] for text in references])
        return [result.sys_len, result.ref_len, *result.counts, *result.totals]

    def compute_score(self, counts: Sequence[int]) -> float:
        translation_length, reference_length, *ngram_counts = counts
        max_order = self.bleu.max_ngram_order
        result = BLEU.compute_bleu(
            correct=ngram_counts[:max_order],
            total=ngram_counts[max_order:],
            sys_len=translation_length,
            ref_len=reference_length,
            smooth_method=self.bleu.smooth_method,
            smooth_value=self.bleu.smooth_value,
            effective_order=self.bleu.effective_order,
            max_ngram_order=max_order,
        )
        return result.score


class ChrfStatistics:
    """Counts, for each order: character n-grams in the translation, in the reference, in both.

    It has sacreBLEU's default configuration, for which sacreBLEU has no public access to counts.
    """

    def count_ngrams(self, translation: str, references: Sequence[str]) -> list[int]:
        translation_ngrams = extract_all_char_ngrams(translation, CHRF.CHAR_ORDER)
        counts_by_reference = []
        for reference in references:
            reference_ngrams = extract_all_char_ngrams(reference, CHRF.CHAR_ORDER)
            counts = []
            for actual, expected in zip(translation_ngrams, reference_ngrams, strict=True):
                # An order for which the reference is too short does not lower the precision.
                translation_count = actual.total() if expected else 0
                counts += [translation_count, expected.total(), (actual & expected).total()]
            counts_by_reference.append(counts)
        return max(counts_by_reference, key=self.compute_score)

    def compute_score(self, counts: Sequence[int]) -> float:
        precision_sum = recall_sum = 0.0
        order_count = 0
        for offset in range(0, len(counts), 3):
            translation_count, reference_count, match_count = counts[offset : offset + 3]
            if translation_count and reference_count:
                precision_sum += match_count / translation_count
                recall_sum += match_count / reference_count
                order_count += 1
        if precision_sum == 0:
            return 0.0
        precision = precision_sum / order_count
        recall = recall_sum / order_count
        beta_squared = CHRF.BETA**2
        f_score = (1 + beta_squared) * precision * recall / (beta_squared * precision + recall)
        return 100 * f_score
