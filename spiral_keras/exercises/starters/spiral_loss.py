"""Implement the spiral paper's two losses. The library adds them and divides by the token count.

Use `keras.ops`, so that the losses are differentiable. The logits may be large.
"""

from keras import KerasTensor as Tensor
from keras import ops

PAD = 0


def translation_loss(target: Tensor, order: Tensor, logits: Tensor) -> Tensor:
    """Compute the negative logarithm of the product in eq. 6.

    Args:
        target: [B, T], token ids in reading order: [EOL], the words, [EOR] and padding.
        order: [B, T], the positions in generation order, followed by the padding's positions.
        logits: [B, T-1, V], for every token but the first, in generation order.

    Returns:
        A scalar, the sum over the batch. Padding contributes 0.
    """
    raise NotImplementedError


def start_loss(target: Tensor, logits: Tensor, start_token_ids: Tensor) -> Tensor:
    """Compute the binary cross-entropy of "this token occurs in the target".

    Args:
        target: [B, T], token ids.
        logits: [B, N], the start head's outputs for `start_token_ids`, before the sigmoid.
        start_token_ids: [N], the ids of the tokens that are not stop words.

    Returns:
        A scalar, the sum over B and N.
    """
    raise NotImplementedError
