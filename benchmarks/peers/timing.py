"""The wall-clock timers that all workers share, ours included."""

import time
from collections.abc import Callable
from typing import NamedTuple

from .jobs import Job, Result, read_lines

UNTIMED_STEP_COUNT = 5  # The first training steps include tracing and memory allocation.
WARMUP_SENTENCE_COUNT = 32

TranslateFunction = Callable[[list[str]], list[str]]


def compute_training_seconds(step_end_times: list[float]) -> float:
    """Return the duration of the steps after the first `UNTIMED_STEP_COUNT`.

    Raises:
        ValueError: If there are no such steps.
    """
    if len(step_end_times) <= UNTIMED_STEP_COUNT:
        raise ValueError(
            f"timing requires more than {UNTIMED_STEP_COUNT} training steps, "
            f"but there were {len(step_end_times)}"
        )
    return step_end_times[-1] - step_end_times[UNTIMED_STEP_COUNT - 1]


class TrainingTimer:
    """Records the end time and the size of each training step."""

    def __init__(self) -> None:
        self.step_end_times: list[float] = []
        self.token_counts: list[int] = []

    def record_step(self, token_count: int) -> None:
        """Record the end of a step on `token_count` non-padding target tokens."""
        self.step_end_times.append(time.perf_counter())
        self.token_counts.append(token_count)

    def compute_throughput(self) -> Result:
        """Return the throughput and duration of the timed steps, and the mean batch size."""
        seconds = compute_training_seconds(self.step_end_times)
        return {
            "train_tokens_per_second": sum(self.token_counts[UNTIMED_STEP_COUNT:]) / seconds,
            "train_seconds": seconds,
            "tokens_per_batch": sum(self.token_counts) / len(self.token_counts),
        }


class DecodingRun(NamedTuple):
    """One translation of the test set. Runs are ordered by their duration."""

    decode_seconds: float
    decode_batch_size: int | None
    translations: list[str]


def time_decoding(job: Job, load_translator: Callable[..., TranslateFunction]) -> Result:
    """Time text-to-text decoding of the test set, and return the fastest `DecodingRun`'s fields.

    Args:
        job: Each of its `decode_batch_sizes` is timed once, and the fastest `repeats` times in all.
        load_translator: Maps a batch size to a function whose model is already loaded.
    """
    lines = read_lines(job["test_source"])

    def run_decoding(batch_size: int | None) -> DecodingRun:
        translate_lines = load_translator(batch_size)
        translate_lines(lines[:WARMUP_SENTENCE_COUNT])
        start_time = time.perf_counter()
        translations = translate_lines(lines)
        return DecodingRun(time.perf_counter() - start_time, batch_size, translations)

    fastest = min(run_decoding(batch_size) for batch_size in job["decode_batch_sizes"])
    for _ in range(job["repeats"] - 1):
        fastest = min(fastest, run_decoding(fastest.decode_batch_size))
    return fastest._asdict()
