"""Grading answer files through a worker process, which isolates each task."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from spiral_keras.errors import UserError
from spiral_keras.exercises import PACKAGE_DIRECTORY, TASKS
from spiral_keras.exercises.results import Grade, Status, Verdict

WORKER_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "CUDA_VISIBLE_DEVICES": "-1",  # The checks are small, and a forked child cannot share a GPU.
    "OMP_NUM_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
CRASH_VERDICT = Verdict(Status.ERROR, "the process exited unexpectedly; did it run out of memory?")


class CheckJob(NamedTuple):
    """A request to the worker. Paths are absolute, and are strings so that they serialize."""

    task_name: str
    answer_path: str
    import_directories: list[str]
    seed: int
    timeout_seconds: float


class GraderProcess:
    """A client of one `worker.py` process, which it starts on demand and restarts after a crash.

    Args:
        seed: The random seed of the checks' inputs.
        timeout_seconds: The time limit for each task.
    """

    def __init__(self, seed: int, timeout_seconds: float) -> None:
        self.seed = seed
        self.timeout_seconds = timeout_seconds
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Terminate the worker, if it is running."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.terminate()

    def grade_file(
        self, task_name: str, answer_path: Path, import_directories: Sequence[Path] = ()
    ) -> Grade:
        """Run the checks of one task.

        Args:
            task_name: A key of `TASKS`.
            answer_path: The student's file.
            import_directories: Further directories from which the answer may import.

        Returns:
            The grade. An answer that crashes the worker gets the status "error".
        """
        job = CheckJob(
            task_name,
            str(answer_path.absolute()),
            [str(directory.absolute()) for directory in import_directories],
            self.seed,
            self.timeout_seconds,
        )
        if self._process is None:
            self._process = _start_worker()
        assert self._process.stdout
        try:
            print(json.dumps(job), file=self._process.stdin, flush=True)
            results, printed = json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            self.close()
            return Grade.from_verdicts(task_name, [CRASH_VERDICT] * len(TASKS[task_name].parts))
        verdicts = [Verdict(Status(status), message) for status, message in results]
        return Grade.from_verdicts(task_name, verdicts, printed)


def _start_worker() -> subprocess.Popen[str]:
    # The worker must import this copy of the package, whether it is installed or not.
    search_paths = [str(PACKAGE_DIRECTORY.parent)]
    if os.environ.get("PYTHONPATH"):
        search_paths.append(os.environ["PYTHONPATH"])
    return subprocess.Popen(
        [sys.executable, "-B", "-P", "-m", "spiral_keras.exercises.worker"],
        env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(search_paths)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def grade_directory(
    directory: Path, task_names: Sequence[str], timeout_seconds: float, seed: int = 0
) -> Iterator[Grade]:
    """Grade the answer files that are directly in `directory`.

    Args:
        directory: A student's working directory.
        task_names: The tasks to grade.
        timeout_seconds: The time limit for each task.
        seed: The random seed of the checks' inputs.

    Yields:
        One grade for each task.

    Raises:
        UserError: If `directory` has no file of any task.
    """
    answer_paths = {path.stem: path for path in directory.glob("*.py") if path.is_file()}
    if answer_paths.keys().isdisjoint(TASKS):
        raise UserError(f"{directory} contains no task files; `exercise new DIR` creates them")
    with GraderProcess(seed, timeout_seconds) as grader:
        for name in task_names:
            if name in answer_paths:
                yield grader.grade_file(name, answer_paths[name])
            else:
                message = f"there is no {name}.py; `exercise new` restores the starter"
                yield Grade.from_missing_file(name, message)
