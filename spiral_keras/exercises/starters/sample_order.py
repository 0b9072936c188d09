"""Sample a generation order, which the spiral paper calls z.

A spiral model generates a sentence outward from any token. An order lists the positions as they
are generated: for "[EOL] a b c [EOR]", [2, 3, 1, 0, 4] generates b, c, a, [EOL], [EOR].

Sample the start position uniformly. Then extend left or right with probability 0.5 at each step,
until one side has reached its end token. The remaining steps extend the other side.
"""

import numpy as np


def sample_order(length: int, rng: np.random.Generator) -> list[int]:
    """Sample one generation order.

    Args:
        length: The number of tokens, including both end tokens.
        rng: The only source of randomness that you may use.

    Returns:
        A permutation of the positions 0 to `length` - 1.
    """
    raise NotImplementedError
