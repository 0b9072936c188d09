"""Batches input lines, from a regular file or from a pipe whose writer may await each answer."""

import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import IO

from spiral_keras.errors import UserError


def is_stream(path: Path | None) -> bool:
    """Return whether `path`, or stdin if it is None, can be read only once, like a pipe."""
    try:
        mode = (path.stat() if path else os.fstat(sys.stdin.fileno())).st_mode
    except (OSError, ValueError, AttributeError):  # The reader will report the error.
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def open_stdin() -> IO[bytes]:
    """Return stdin as a binary stream on which a thread can still be blocked at exit.

    Raises:
        UserError: If stdin is closed.
    """
    if sys.stdin is None:
        raise UserError("stdin is closed; give TEXT or --input")
    if not is_stream(None):
        return sys.stdin.buffer
    # At exit, Python acquires the lock of `sys.stdin.buffer`, and aborts if a thread holds it.
    raw_stream = io.FileIO(sys.stdin.fileno(), closefd=False)
    raw_stream.name = "<stdin>"
    return io.BufferedReader(raw_stream)


def iterate_full_batches[Item](items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    """Yield `items` in lists of `batch_size`. Only the last list can be shorter."""
    return map(list, batched(items, batch_size))


def iterate_available_batches[Item](items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    """Batch the items that have arrived, without waiting for a batch to fill.

    A background thread starts reading immediately, and stays at most one batch ahead.

    Args:
        items: A source that may block.
        batch_size: The maximum number of items in a batch.

    Returns:
        An iterator of batches. It raises an exception from `items` after the items that precede it.
    """
    queue: Queue[Item | BaseException] = Queue(batch_size)

    def produce_items() -> None:
        try:
            for item in items:
                queue.put(item)
            queue.put(StopIteration())
        except BaseException as error:
            queue.put(error)

    def consume_batches() -> Iterator[list[Item]]:
        batch: list[Item] = []
        item = queue.get()
        while not isinstance(item, BaseException):
            batch.append(item)
            if len(batch) == batch_size or queue.empty():
                yield batch
                batch = []
            item = queue.get()
        if batch:
            yield batch
        if not isinstance(item, StopIteration):
            raise item

    Thread(target=produce_items, daemon=True).start()
    return consume_batches()
