"""Convert a generation order to the decoder's inputs and labels.

At each step the spiral decoder's input is a pair: the last generated token, and the side on which
the next token is inserted. Eq. 7 adds their embeddings. The label is that next token. For
"[EOL] a b [EOR]" in the order [2, 1, 3, 0]:

    token      b      a      [EOR]
    direction  LEFT   RIGHT  LEFT
    label      a      [EOR]  [EOL]
"""

import numpy as np

LEFT, RIGHT = 0, 1


def unroll(target: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the decoder steps of one sentence.

    Args:
        target: [T], token ids in reading order.
        order: [T], the positions in generation order.

    Returns:
        The input tokens, the directions and the labels, [T-1] each.
    """
    raise NotImplementedError
