"""Implement UniDeT's encoder and decoder (sections 3.1 and 3.3 of the BiDeT paper).

The encoder reduces the source to one LSTM state, which is the decoder's initial state. The library
embeds the tokens before your layers, and applies the output projection after them.

In all tasks, B is the batch size, S the source length, T the target length, V the vocabulary size,
D the model width and K the beam size. B, S and T vary between batches.

Create layers in `__init__`. In `call`, compute with `keras.ops`, which resembles NumPy. Training
traces your code as a graph, in which tensors are symbolic and their shape is `ops.shape(x)`.
"""

from keras import KerasTensor as Tensor
from keras import layers, ops


class Encoder(layers.Layer):
    """A bidirectional LSTM with `units` units in each direction. See `layers.Bidirectional`."""

    def __init__(self, units: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, embedded: Tensor, padding_mask: Tensor) -> list[Tensor]:
        """Encode a batch of source sentences.

        Args:
            embedded: [B, S, D], the source embeddings.
            padding_mask: [B, S], False at padding, which must not affect the result.

        Returns:
            The final [hidden, cell], [B, units] each, summed over the two directions.
        """
        raise NotImplementedError


class Decoder(layers.Layer):
    """One LSTM with `units` units. With teacher forcing, its input is the previous label."""

    def __init__(self, units: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, embedded: Tensor, state: list[Tensor]) -> Tensor:
        """Compute one output for each label.

        Args:
            embedded: [B, T, D], the whole target.
            state: The encoder's [hidden, cell], [B, units] each.

        Returns:
            [B, T-1, units]. For "[EOL] a b [EOR]", the three outputs predict a, b and [EOR].
        """
        raise NotImplementedError
