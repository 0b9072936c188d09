"""A training clock that excludes time during which the process is suspended."""

import threading
import time
from typing import Self

POLL_INTERVAL_SECONDS = 0.25
MAX_POLL_GAP_SECONDS = 5.0  # A longer gap between polls means system sleep or Ctrl-Z.


class Stopwatch:
    """A context manager that measures elapsed time.

    A background thread polls the clock, which distinguishes a slow step from a suspension.

    Args:
        seconds: The elapsed time to start from, when a run resumes.
    """

    def __init__(self, seconds: float = 0.0) -> None:
        self._seconds = seconds
        self._last_poll_time = time.monotonic()
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def read_seconds(self) -> float:
        """Return the elapsed time in seconds."""
        with self._lock:
            gap = time.monotonic() - self._last_poll_time
            self._last_poll_time += gap
            self._seconds += gap if gap < MAX_POLL_GAP_SECONDS else POLL_INTERVAL_SECONDS
            return self._seconds

    def __enter__(self) -> Self:
        threading.Thread(target=self._poll_clock, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def _poll_clock(self) -> None:
        while not self._stopped.wait(POLL_INTERVAL_SECONDS):
            self.read_seconds()
