"""Implement one step of greedy search.

At inference, a decoder's input is its own output. Each step appends the most probable token to
every sentence of a batch. The same function serves BiDeT's right-to-left decoder, whose
`end_token` is [EOL].

- A sentence that already contains `end_token` is finished, and is extended with [PAD].
- Any other sentence is extended with a word (an id above [EOR]) or with `end_token`, even if
  another special token has a higher logit.
"""

from collections.abc import Callable

from keras import KerasTensor as Tensor
from keras import ops

PAD, EOL, EOR = 0, 2, 3


def greedy_step(predict: Callable[[Tensor], Tensor], tokens: Tensor, end_token: int) -> Tensor:
    """Append one token to each sentence.

    Args:
        predict: Maps `tokens` to logits [B, T, V]. Those at position t predict token t+1.
        tokens: [B, T], token ids in generation order.
        end_token: The id that finishes a sentence.

    Returns:
        [B, T+1], `tokens` and the new column.
    """
    raise NotImplementedError
