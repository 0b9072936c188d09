"""Cross-entropy in nats per target token, with the end token, without padding or smoothing."""

from statistics import fmean

from spiral_keras.core.pipeline import BatchSampler
from spiral_keras.decoding.inference import InferenceFunctions
from spiral_keras.decoding.scoring import SequenceScorer
from spiral_keras.saving.model_directory import ModelArtifacts


class CrossEntropyEvaluator:
    """Computes the cross-entropy of a model's current weights. Its graphs are traced only once.

    Unlike in a search, the softmax is over the whole vocabulary, because a reference may contain
    tokens outside the output vocabulary.
    """

    def __init__(self, artifacts: ModelArtifacts) -> None:
        self.directions = artifacts.config.settings.scoring_directions
        self.inference = InferenceFunctions(artifacts.network)
        self.scorer = SequenceScorer(self.inference)

    def __call__(self, sampler: BatchSampler) -> dict[str, float]:
        """Score one epoch of `sampler`, ignoring its generation orders.

        Returns:
            The cross-entropy in each of the model's scoring directions, and their "mean".
        """
        total_losses = dict.fromkeys(self.directions, 0.0)
        for batch in sampler.iterate_pairs():
            memory = self.inference.encode(batch.source)
            for direction in self.directions:
                log_probs = self.scorer.score_tokens(memory, batch.target, direction)
                total_losses[direction] -= float(log_probs.sum(dtype="float64"))

        _, target_lengths = sampler.examples.compute_lengths()
        label_count = int((target_lengths - 1).sum())  # The first token is never predicted.
        means = {direction: loss / label_count for direction, loss in total_losses.items()}
        return {**means, "mean": fmean(means.values())}
