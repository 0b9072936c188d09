"""Handling of SIGINT and SIGTERM during training."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts() -> Iterator[threading.Event]:
    """Defer the first SIGINT or SIGTERM, so that the current step can end with a checkpoint.

    A second signal raises `KeyboardInterrupt` immediately. Outside the main thread, where Python
    cannot install signal handlers, this has no effect.

    Yields:
        An event that is set when the first signal arrives.
    """
    interrupted = threading.Event()

    def handle_signal(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, handle_signal)
    try:
        yield interrupted
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
