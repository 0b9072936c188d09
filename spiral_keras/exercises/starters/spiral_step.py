"""Implement one step of spiral search with a beam size of 1.

The decoder does not predict a direction, so the search tries both ("Inference" in the paper). Each
sentence is extended by the token with the highest probability on either side.

- A side accepts a word (an id above [EOR]) or its end token: [EOL] left, and [EOR] right.
- A side that has its end token is closed.
- A sentence with both end tokens is finished, and is extended with [PAD] in either direction.
"""

from collections.abc import Callable

from keras import KerasTensor as Tensor
from keras import ops

PAD, EOL, EOR = 0, 2, 3
LEFT, RIGHT = 0, 1


def spiral_step(
    predict: Callable[[Tensor, Tensor], Tensor], tokens: Tensor, directions: Tensor
) -> tuple[Tensor, Tensor]:
    """Append one token and its direction to each sentence.

    Args:
        predict: Maps tokens [B, T] and directions [B, T] to logits [B, T, V]. The last direction
            is the one to try. The logits at position t predict token t+1.
        tokens: [B, T], token ids in generation order.
        directions: [B, T-1]. `directions[:, t]` is the side on which token t+1 was inserted.

    Returns:
        The tokens [B, T+1] and the directions [B, T].
    """
    raise NotImplementedError
