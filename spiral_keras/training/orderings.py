"""The ordering that a model's settings specify."""

from keras import ops

from spiral_keras.core.orders import (
    FIXED_ORDERINGS,
    Ordering,
    Tensor,
    grow,
    make_left_to_right_order,
    make_right_to_left_order,
    sample_spiral_order,
    sample_start_positions,
)
from spiral_keras.settings import Settings


def sample_biased_spiral_order(target: Tensor, noise: Tensor, starts: Tensor = None) -> Tensor:
    """Ours: sample spiral orders with a per-sentence probability of extending to the right.

    The paper's probability of 0.5 rarely completes one side before it starts the other.

    Args:
        target: Token ids, [B, T].
        noise: Uniform samples from [0, 1), [B, T+2]. The last column is the probability.
        starts: Start positions, [B]. If None, they are sampled uniformly.

    Returns:
        The generation orders, [B, T].
    """
    if starts is None:
        starts = sample_start_positions(target, noise)
    rightward_probability = noise[:, -1:]
    return grow(target, starts, noise[:, 1:] < rightward_probability)


def build_ordering(settings: Settings, custom_ordering: Ordering | None = None) -> Ordering:
    """Return the ordering that a model with `settings` is trained on.

    In a spiral model's stage 1, a fraction `settings.reading_share` of the orders is left-to-right
    or right-to-left (ours), and the rest are spiral orders. Stage 2 is the paper's: every order is
    a spiral from a given start position.

    Args:
        settings: The model's settings.
        custom_ordering: Replaces the spiral orders of stage 1.
    """
    if settings.arch != "spiral":
        return FIXED_ORDERINGS[settings.fixed_orders[0]]
    spiral_ordering = sample_biased_spiral_order if settings.biased_coins else sample_spiral_order
    stage_one_ordering = custom_ordering or spiral_ordering
    fixed_fraction = settings.reading_share

    def sample_order(target: Tensor, noise: Tensor, starts: Tensor = None) -> Tensor:
        if starts is not None:
            return spiral_ordering(target, noise, starts)
        selector = noise[:, -2:-1]  # No direction sample uses this column.
        fixed_order = ops.where(
            selector < fixed_fraction / 2,
            make_left_to_right_order(target),
            make_right_to_left_order(target),
        )
        return ops.where(selector < fixed_fraction, fixed_order, stage_one_ordering(target, noise))

    return sample_order
