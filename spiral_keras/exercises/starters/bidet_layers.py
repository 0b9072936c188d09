"""Implement BiDeT's decoder (section 3.2 of the paper).

BiDeT concatenates the outputs of two LSTMs, but at the same step they predict different tokens.
Align them, so that you concatenate the two outputs that predict the same token. For
"[EOL] a b [EOR]":

    position                      0           1        2        3
    label                         [EOL]       a        b        [EOR]
    left-to-right LSTM has read   nothing     [EOL]    [EOL] a  [EOL] a b
    right-to-left LSTM has read   [EOR] b a   [EOR] b  [EOR]    nothing

Where an LSTM has read nothing, its half of the output is zeros. The library also trains each half
as a separate causal decoder, which is our addition to the paper.

Do `reverse_batch` first. Here, `ops.take_along_axis` can reverse the sentences without a loop.
"""

from keras import KerasTensor as Tensor
from keras import layers, ops


class BiDeTDecoder(layers.Layer):
    """Two LSTMs with `units` units each. Both start from the encoder's state."""

    def __init__(self, units: int) -> None:
        super().__init__()
        raise NotImplementedError

    def call(self, embedded: Tensor, padding_mask: Tensor, state: list[Tensor]) -> Tensor:
        """Run both LSTMs with teacher forcing.

        Args:
            embedded: [B, T, D], the whole target, padded on the right.
            padding_mask: [B, T], False at padding. The outputs there are never used.
            state: The encoder's [hidden, cell], [B, units] each.

        Returns:
            [B, T, 2·units], with the left-to-right half first.
        """
        raise NotImplementedError
