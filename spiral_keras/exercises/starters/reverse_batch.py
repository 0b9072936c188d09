"""Reverse a padded batch.

UniDeT's decoder reads a target from left to right. BiDeT has a second decoder, which reads it
from right to left: it starts on [EOR] and stops at [EOL]. Prepare that decoder's batch.
"""

import numpy as np

PAD, EOL, EOR = 0, 2, 3


def reverse(target: np.ndarray) -> np.ndarray:
    """Reverse each sentence, and keep the padding on the right.

        [[2, 7, 8, 9, 3],      [[3, 9, 8, 7, 2],
         [2, 5, 3, 0, 0]]  ->   [3, 5, 2, 0, 0]]

    Args:
        target: [B, T], token ids. Each row is [EOL], the words, [EOR] and padding.

    Returns:
        [B, T], the reversed sentences.
    """
    raise NotImplementedError
