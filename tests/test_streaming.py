"""Batching of input from files and pipes."""

import os
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras import UserError
from spiral_keras.commands.streaming import (
    is_stream,
    iterate_available_batches,
    iterate_full_batches,
)


@given(
    st.lists(st.integers()),
    st.integers(1, 5),
    st.sampled_from([iterate_full_batches, iterate_available_batches]),
)
def test_batches_contain_every_item_in_order(items, batch_size, iterate_batches):
    batches = list(iterate_batches(items, batch_size))
    assert [item for batch in batches for item in batch] == items
    assert all(1 <= len(batch) <= batch_size for batch in batches)


def test_a_fast_source_fills_a_batch_and_is_not_read_far_ahead():
    is_queue_full, numbers = Event(), iter(range(1000))

    def generate_items():
        for number in numbers:
            if number == 50:
                is_queue_full.set()
            yield number

    batches = iterate_available_batches(generate_items(), 50)
    assert is_queue_full.wait(60)
    assert next(numbers) == 51
    assert next(batches) == list(range(50))


def test_an_error_is_raised_after_the_preceding_items():
    def generate_items():
        yield "good"
        raise UserError("line 2 is bad")

    batches = iterate_available_batches(generate_items(), 10)
    assert next(batches) == ["good"]
    with pytest.raises(UserError, match="line 2"):
        next(batches)


def test_only_a_pipe_is_a_stream(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    actual = [is_stream(tmp_path / name) for name in ("pipe", "file", "missing", ".")]
    assert actual == [True, False, False, False]
