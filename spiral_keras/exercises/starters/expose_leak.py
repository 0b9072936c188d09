"""Detect label leakage with random targets.

Let every target be `length` words, each sampled uniformly from the ids 0 to `vocabulary_size` - 1,
followed by an end token. Only the length can be learned, so the cross-entropy of any causal model,
such as UniDeT, has a lower bound. A model below that bound has access to its labels.

As the paper describes it, BiDeT concatenates its decoders' outputs at the same step. Implement the
best predictor with those inputs. It needs no training to get below the bound.
"""

import numpy as np


def noise_floor(length: int, vocabulary_size: int) -> float:
    """Return a causal model's lowest cross-entropy, in nats per token, counting the end token."""
    raise NotImplementedError


def guess(
    forward_inputs: list[int], backward_inputs: list[int], length: int, vocabulary_size: int
) -> np.ndarray:
    """Predict word t of the sentence, counting from 0.

    For the sentence [7, 1, 4, 9, 5] at step 2, the inputs are [7, 1] and [5, 9], and the label
    is 4.

    Args:
        forward_inputs: The first t words, which the left-to-right decoder has read.
        backward_inputs: The last t words, last word first, which the other decoder has read.
        length: The number of words in the sentence.
        vocabulary_size: The number of word ids.

    Returns:
        [vocabulary_size], the probabilities with the lowest expected cross-entropy.
    """
    raise NotImplementedError
