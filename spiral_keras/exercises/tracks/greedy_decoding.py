"""Greedy decoding with one LSTM decoder or two, and rescoring of the candidates with all of them.

This calls the network as training does, without a cache, because a student's layers and a
tutorial's subclasses implement only the teacher-forced computation.
"""

from collections.abc import Callable

import numpy as np
from keras import ops

from spiral_keras.backend import compile_function
from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.network import Cache, Seq2SeqModel, compute_token_losses
from spiral_keras.core.orders import FIXED_ORDERINGS, Tensor, compute_lengths
from spiral_keras.core.search import Beam, BeamSearch
from spiral_keras.exercises.tracks.common import MAX_LENGTH
from spiral_keras.special_tokens import EOL, EOR, LEFT, RIGHT, UNKNOWN

# One candidate for each source: its token ids in reading order, without end tokens.
Candidates = list[list[int]]
UNIDET_ORDERINGS = {"logits": "l2r"}
BIDET_ORDERINGS = {"logits": "l2r", "r2l": "r2l"}


class GreedyDecoder:
    """Translates one batch of sources.

    Args:
        network: A trained LSTM network.
        orderings: Maps each of the network's outputs that is a causal decoder to "l2r" or "r2l".
        source: Padded token ids [B, S].
    """

    def __init__(
        self, network: Seq2SeqModel, orderings: dict[str, str], source: np.ndarray
    ) -> None:
        self.orderings = orderings
        self.source = source
        self.vocabulary_size = network.vocabulary_size
        self.call_network = compile_function(
            network, lambda source, target: network({"source": source, "target": target})
        )

    def generate_candidates(
        self, output_name: str, greedy_step: Callable[..., Tensor] | None = None
    ) -> Candidates:
        """Translate each source with one decoder.

        Args:
            output_name: A key of `orderings`.
            greedy_step: A student's step function. Default: the library's search.

        Returns:
            The decoder's greedy translation of each source.
        """
        is_right_to_left = self.orderings[output_name] == "r2l"
        start_token, end_token = (EOR, EOL) if is_right_to_left else (EOL, EOR)
        reading_order = slice(None, None, -1 if is_right_to_left else 1)

        def predict(tokens: Tensor) -> Tensor:
            # Append a placeholder label. Replace padding, so that all rows have the same length.
            target = np.maximum(np.pad(tokens, [[0, 0], [0, 1]]), UNKNOWN).astype("int32")
            return self.call_network(self.source, target[:, reading_order])[output_name]

        tokens = ops.full((len(self.source), 1), start_token, "int32")
        if greedy_step is None:
            tokens = self._run_search(predict, tokens, LEFT if is_right_to_left else RIGHT)
        else:
            for _ in range(MAX_LENGTH - 1):
                tokens = ops.cast(greedy_step(predict, tokens, end_token), "int32")
        return [row[row > EOR].tolist()[reading_order] for row in np.array(tokens)]

    def compute_mean_losses(self, candidates: Candidates) -> np.ndarray:
        """Return each candidate's negative log-likelihood per token [B], summed over decoders."""
        target = pad_sequences([[EOL, *token_ids, EOR] for token_ids in candidates])
        outputs = self.call_network(self.source, target)
        summed_losses = np.zeros(len(candidates))
        for output_name, ordering in self.orderings.items():
            order = FIXED_ORDERINGS[ordering](target)
            labels = ops.take_along_axis(target, order, axis=1)[:, 1:]
            summed_losses += np.sum(compute_token_losses(labels, outputs[output_name]), axis=1)
        label_counts = np.array(compute_lengths(target)) - 1
        return summed_losses / label_counts

    def select_best_candidates(self, candidate_lists: list[Candidates]) -> Candidates:
        """Return each source's candidate with the lowest loss. Ours: the paper has no decoding."""
        losses = [self.compute_mean_losses(candidates) for candidates in candidate_lists]
        best_indices = np.argmin(losses, axis=0)
        return [candidate_lists[list_index][row] for row, list_index in enumerate(best_indices)]

    def _run_search(
        self, predict: Callable[[Tensor], Tensor], start_tokens: Tensor, direction: int
    ) -> np.ndarray:
        """Run beam search with a beam size of 1, and return tokens [B, T] in generation order."""

        def decode_step(cache: Cache, rows: Beam, step_index: Tensor) -> tuple[Tensor, Cache]:
            prefix = _get_generated_tokens(rows)[:, : int(step_index) + 1]
            return predict(prefix)[:, -1:], cache

        batch_size = len(self.source)
        token_ids = np.arange(self.vocabulary_size, dtype="int32")
        search = BeamSearch(decode_step, token_ids, 1, [direction], alpha=0.0)
        max_length = ops.full((batch_size,), MAX_LENGTH, "int32")
        start_scores = ops.zeros((batch_size, 1))
        state = search.initialize_state(
            start_scores, start_tokens, Cache(()), max_length, MAX_LENGTH
        )
        return _get_generated_tokens(search.run(state))


def _get_generated_tokens(beam: Beam) -> np.ndarray:
    """Return each sentence's first hypothesis in generation order, [B, T]."""
    return np.take_along_axis(np.array(beam.target), np.array(beam.order), axis=2)[:, 0]
