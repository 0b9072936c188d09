"""Implement the spiral transformer's decoder.

The paper changes the decoder's input, not the decoder. The steps are in generation order, so the
usual causal mask is correct for every order. The library adds position embeddings, and stacks two
of your blocks.

Create layers in `__init__`. In `call`, compute with `keras.ops`, which resembles NumPy. Training
traces your code as a graph, in which tensors are symbolic and their shape is `ops.shape(x)`.
B is the batch size, S the source length, T the target length, and D is `width`.
"""

from keras import KerasTensor as Tensor
from keras import layers, ops


class DirectionEmbedding(layers.Layer):
    """Eq. 7: E(⟨token, direction⟩) = E(token) + E(direction), with a learned vector per side."""

    def __init__(self, width: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, embedded: Tensor, direction: Tensor) -> Tensor:
        """Add the direction embedding.

        Args:
            embedded: [B, T, D], E(token).
            direction: [B, T], 0 for left and 1 for right.

        Returns:
            [B, T, D].
        """
        raise NotImplementedError


class DecoderBlock(layers.Layer):
    """Three pre-norm residual sublayers, each with its own `layers.LayerNormalization`:

        x ← x + causal self-attention of norm(x)
        x ← x + cross-attention from norm(x) to the source, excluding its padding
        x ← x + Dense(D)(relu(Dense(2·D)(norm(x))))

    Call `layers.MultiHeadAttention(head_count, width // head_count)` with a query and a value. It
    accepts `use_causal_mask=True`, or an `attention_mask` [B, T or 1, S] that is True where
    attention is allowed.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, x: Tensor, encoded: Tensor, padding_mask: Tensor) -> Tensor:
        """Apply the three sublayers.

        Args:
            x: [B, T, D], the decoder's hidden states.
            encoded: [B, S, D], the encoder's output.
            padding_mask: [B, S], False at the source's padding.

        Returns:
            [B, T, D].
        """
        raise NotImplementedError
