"""The orderings that the settings specify."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.orders import FIXED_ORDERINGS, grow, unroll
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import EOL, EOR, PAD, RIGHT
from spiral_keras.training.orderings import build_ordering

PAPER = Settings(reading_share=0, biased_coins=False)


def sample_orders(lengths, settings, seed=0, starts=None):
    target = tf.constant(pad_sequences([[9] * length for length in lengths]))
    noise = tf.random.stateless_uniform((len(lengths), max(lengths) + 2), [seed, 0])
    keywords = {} if starts is None else {"starts": starts}
    return build_ordering(settings)(target, noise, **keywords).numpy()


@given(st.lists(st.integers(3, 12), min_size=1, max_size=6), st.integers(0, 1000), st.booleans())
def test_every_order_is_valid_and_rebuilds_its_sentence(lengths, seed, is_paper):
    target = pad_sequences([[EOL, *range(10, 8 + length), EOR] for length in lengths])
    orders = sample_orders(lengths, PAPER if is_paper else Settings(), seed)
    steps, labels = unroll(target, orders)
    for row, length in enumerate(lengths):
        assert sorted(orders[row]) == list(range(max(lengths)))
        segment = [int(steps.token[row, 0])]
        for step in range(length - 1):
            rightward = steps.direction[row, step] == RIGHT
            assert steps.adjacent_token[row, step] == segment[-1 if rightward else 0]
            assert steps.adjacent_token[row, step] != (EOR if rightward else EOL)
            segment.insert(len(segment) if rightward else 0, int(labels[row, step]))
        assert segment == target[row, :length].tolist()
        assert np.all(labels[row, length - 1 :] == PAD)


def test_the_order_of_figure_1():
    go_right = tf.constant([[False, False, True, False, True]])
    assert grow(tf.ones((1, 6), tf.int32), tf.constant([3]), go_right).numpy().tolist() == [
        [3, 2, 1, 4, 0, 5]
    ]


@pytest.mark.parametrize(("arch", "expected"), [("l2r", [0, 1, 2, 3, 4]), ("r2l", [2, 1, 0, 3, 4])])
def test_fixed_orders_are_special_cases(arch, expected):
    orders = sample_orders([3, 5], Settings(arch=arch))
    assert orders[0].tolist() == expected
    assert np.array_equal(
        orders, FIXED_ORDERINGS[arch](pad_sequences([[2, 9, 3], [2, 9, 9, 9, 3]]))
    )


def test_every_valid_order_is_sampled():
    assert len({tuple(order) for order in sample_orders([5] * 2000, PAPER)}) == 2**4


def test_directions_do_not_leak_the_sentence_boundaries():
    orders = sample_orders(
        [12] * 4000, PAPER, starts=tf.fill([4000], 1)
    )  # One token left, ten right.
    assert np.all(orders[:, 0] == 1)
    assert np.mean(orders[:, 1] == 2) == pytest.approx(0.5, abs=0.03)


def test_fixed_orders_are_split_evenly_between_l2r_and_r2l():
    starts = sample_orders([50] * 4000, Settings(reading_share=0.4))[:, 0]
    assert [np.mean(starts == end) for end in (0, 49)] == pytest.approx([0.21, 0.21], abs=0.03)


def test_by_default_the_second_stage_keeps_every_start():
    starts = np.random.default_rng(0).integers(1, 11, 500).astype("int32")
    assert np.array_equal(sample_orders([12] * 500, Settings(), starts=starts)[:, 0], starts)
