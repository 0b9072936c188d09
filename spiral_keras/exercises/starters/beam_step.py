"""Implement one step of spiral beam search.

A hypothesis is a contiguous segment of a sentence, as a tuple of token ids in reading order, and
its log-probability. Extend every hypothesis by every token on both sides, and keep the best:

- [EOL] is allowed only on the left, [EOR] only on the right, and [PAD] on neither side.
- A side that has its end token is closed, and cannot be extended.
- Two generation orders can produce the same segment. Keep it once, with the higher score. This is
  called hypothesis recombination.
"""

import numpy as np

PAD, EOL, EOR = 0, 2, 3
LEFT, RIGHT = 0, 1
Hypothesis = tuple[tuple[int, ...], float]


def beam_step(beam: list[Hypothesis], log_probs: np.ndarray, beam_size: int) -> list[Hypothesis]:
    """Extend the hypotheses by one token.

    If log_probs[0, LEFT, 4] is -2, then beam[0] = ((5, 6), -1) can become ((4, 5, 6), -3).

    Args:
        beam: The K current hypotheses.
        log_probs: [K, 2, V], the log-probability for each hypothesis, direction and token.
        beam_size: The number of hypotheses to return.

    Returns:
        The best extended hypotheses, sorted by descending score.
    """
    raise NotImplementedError
