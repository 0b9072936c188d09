"""Implement the start-token head, eqs. 8-10 of the spiral paper.

Before decoding, the model predicts for each token k of the vocabulary whether it occurs in the
translation. Each source position t gives the token a potential v, and attention pools them:

    v[t]      = (h[t] · inner + bias) · outer              (8)
    α[t, k]   = exp v[t, k] / Σ over t' of exp v[t', k]    (9)
    logits[k] = Σ over t of α[t, k] · v[t, k]              (10)
"""

from keras import KerasTensor as Tensor
from keras import layers, ops


class StartHead(layers.Layer):
    """Its weights are `inner` [D, D], `bias` [D] and `outer` [D, V], in two `layers.Dense`."""

    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, encoded: Tensor, padding_mask: Tensor) -> Tensor:
        """Compute each token's occurrence logit.

        Args:
            encoded: [B, S, D], the encoder's output h.
            padding_mask: [B, S], False at padding, where α must be 0.

        Returns:
            [B, V], the logits.
        """
        raise NotImplementedError
