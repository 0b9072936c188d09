"""Generation orders (Cao et al., "Spiral Language Modeling" and "Machine Translation").

A sentence x can be generated autoregressively in any order z:

    P(x) = ∏ₜ P(x[zₜ] | x[z<ₜ])                                                     (eq. 3)

Its length is unknown until it ends, so a generation order never skips a position. It starts at any
token and extends the segment to the left or to the right until it has generated both [EOL] and
[EOR]. Training maximizes the expectation over all such orders, given the source s:

    max  E_z [ ∏ₜ p(x[zₜ] | x[z<ₜ]) ]                                               (eq. 4)
    max        ∏ₜ p(xₜ | x<ₜ, s)          left to right, the usual objective        (eq. 5)
    max  E_z [ ∏ₜ p(x[zₜ] | x[z<ₜ], s) ]  the spiral objective                      (eq. 6)

There are too many orders to enumerate, so each epoch samples a new one for every sentence. An
*ordering* is a function that samples them: `ordering(target, noise)` returns z as [B, T], where
`target` [B, T] runs from [EOL] to [EOR] and `noise` [B, T+2] is uniform in [0, 1).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras import ops

from spiral_keras.special_tokens import PAD

type Tensor = Any  # A tensor of whichever backend Keras runs on.
type Ordering = Callable[[Tensor, Tensor], Tensor]


def compute_lengths(target: Tensor) -> Tensor:
    """Count the tokens [B] of each sentence, including [EOL] and [EOR] but not the padding."""
    return ops.sum(ops.cast(target != PAD, "int32"), axis=1)


def grow(target: Tensor, starts: Tensor, go_right: Tensor) -> Tensor:
    """Build valid generation orders from start positions and direction samples.

    Once one side has reached its end token, all remaining steps go to the other side.

    Args:
        target: Token ids [B, T].
        starts: The position [B] of each sentence's first generated token.
        go_right: Booleans [B, at least T-1]: True where a step should extend the right side.

    Returns:
        The orders [B, T]. Padding positions map to themselves.
    """
    lengths = compute_lengths(target)[:, None]  # [B, 1]
    starts = ops.cast(starts, "int32")[:, None]  # [B, 1]
    padded_length = ops.shape(target)[1]
    step_indices = ops.arange(padded_length, dtype="int32")  # [T]

    go_right = ops.cast(go_right[:, : padded_length - 1], "int32")
    right_counts = ops.cumsum(ops.pad(go_right, [[0, 0], [1, 0]]), axis=1)  # [B, T]
    right_counts = ops.maximum(right_counts, step_indices - starts)  # The left side is finite,
    right_counts = ops.minimum(right_counts, lengths - 1 - starts)  # and so is the right side.
    left_counts = step_indices - right_counts

    went_right = right_counts > ops.pad(right_counts[:, :-1], [[0, 0], [1, 0]])
    order = ops.where(went_right, starts + right_counts, starts - left_counts)
    return ops.where(step_indices < lengths, order, step_indices)


def sample_start_positions(target: Tensor, noise: Tensor) -> Tensor:
    """Sample a position [B] uniformly from each sentence, using the first column of `noise`."""
    lengths = compute_lengths(target)
    positions = ops.cast(noise[:, 0] * ops.cast(lengths, "float32"), "int32")
    return ops.minimum(positions, lengths - 1)


def sample_spiral_order(target: Tensor, noise: Tensor, starts: Tensor = None) -> Tensor:
    """Sample the paper's orders [B, T]: each step goes left or right with probability 1/2.

    The direction samples are independent of the sentence. A permutation of the exact numbers of
    left and right steps would leak the positions of its ends, which are unknown at inference.

    Args:
        target: Token ids [B, T].
        noise: Uniform samples [B, T+2].
        starts: The start positions [B] of the second sampling stage. Default: uniform samples.
    """
    if starts is None:
        starts = sample_start_positions(target, noise)
    return grow(target, starts, noise[:, 1:] < 0.5)


def make_left_to_right_order(target: Tensor, noise: Tensor = None) -> Tensor:
    """Return z = 0, 1, 2, ...: the only order that starts at [EOL]. It turns eq. 6 into eq. 5."""
    return ops.cumsum(ops.ones_like(target, "int32"), axis=1) - 1


def make_right_to_left_order(target: Tensor, noise: Tensor = None) -> Tensor:
    """Return the only order that starts at [EOR]. Each sentence is reversed within its length."""
    positions = make_left_to_right_order(target)
    lengths = compute_lengths(target)[:, None]
    return ops.where(positions < lengths, lengths - 1 - positions, positions)


FIXED_ORDERINGS = {"l2r": make_left_to_right_order, "r2l": make_right_to_left_order}


class DecoderInputs(NamedTuple):
    """The decoder's inputs at each step, all [B, T-1]. The first two are the paper's ⟨x, ±⟩."""

    token: Tensor  # The token that the previous step generated.
    direction: Tensor  # LEFT or RIGHT: the side on which this step generates.
    # Ours, for the setting `neighbours`:
    position: Tensor  # The position of `token` in the sentence.
    adjacent_token: Tensor  # The token beside the insertion position. After a turn, not `token`.
    adjacent_position: Tensor  # The position of `adjacent_token`.


def unroll(target: Tensor, order: Tensor) -> tuple[DecoderInputs, Tensor]:
    """Compute the paper's x̂: generating x in the order z is generating x̂ from left to right.

    Args:
        target: Token ids [B, T] in reading order.
        order: Generation orders [B, T].

    Returns:
        The decoder's inputs for teacher forcing, and the labels [B, T-1].
    """
    generated = ops.take_along_axis(target, order, axis=1)  # x[z]
    position = order[:, :-1]
    insertion_position = order[:, 1:]
    direction = ops.cast(insertion_position > position, "int32")
    adjacent_position = insertion_position - (2 * direction - 1)
    adjacent_token = ops.take_along_axis(target, adjacent_position, axis=1)
    inputs = DecoderInputs(
        generated[:, :-1], direction, position, adjacent_token, adjacent_position
    )
    return inputs, generated[:, 1:]
