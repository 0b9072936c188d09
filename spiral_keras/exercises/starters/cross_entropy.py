"""Implement the loss that trains UniDeT and BiDeT.

Padding is trivial to predict, and its amount depends on the batching, not on the model. The loss
must therefore ignore it:

    cross-entropy = -(sum of ln p(label) over non-padding tokens) / (number of non-padding tokens)

The end token is not padding. p is the softmax of the logits, which may be large. Use `keras.ops`,
so that the loss is differentiable: `ops.sparse_categorical_crossentropy` returns each token's
negative log-likelihood.
"""

from keras import KerasTensor as Tensor
from keras import ops

PAD = 0


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """Compute the mean loss per token.

    Args:
        labels: [B, T], token ids, with PAD at padding.
        logits: [B, T, V].

    Returns:
        A scalar, in nats per token.
    """
    raise NotImplementedError
