"""The process that runs students' code: one JSON job per line in, one JSON result per line out.

Importing Keras takes seconds, so the worker does it once. Each job then runs in a forked child,
which cannot change the worker's state. The child sends its verdicts through a pipe, so no file
that an answer writes has any effect on them.
"""

import io
import json
import multiprocessing
import os
import resource
import secrets
import select
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from spiral_keras.exercises import TASKS
from spiral_keras.exercises.check_runner import CheckTimeout, import_checks, run_checks
from spiral_keras.exercises.grading import CRASH_VERDICT, CheckJob
from spiral_keras.exercises.results import MAX_TEXT_LENGTH, Status, Verdict

RESOURCE_LIMITS = {
    resource.RLIMIT_DATA: 4 * 2**30,
    resource.RLIMIT_FSIZE: 16 * 2**20,
    resource.RLIMIT_CORE: 0,
}
KILL_DELAY_SECONDS = 2  # After the timeout, for a child that catches or blocks the alarm.
MAX_MESSAGE_BYTES = 2**16
TIMEOUT_VERDICT = Verdict(
    Status.TIMEOUT, "the process was killed at the timeout; is there an infinite loop?"
)


class TruncatingBuffer(io.StringIO):
    """A text stream that retains only its first `MAX_TEXT_LENGTH` characters."""

    def write(self, text: str) -> int:
        super().write(text[: MAX_TEXT_LENGTH - self.tell()])
        return len(text)


def run_job(job: CheckJob) -> tuple[list[Verdict], str]:
    """Check one answer in a child process, in a temporary working directory.

    Args:
        job: The answer to check.

    Returns:
        One verdict for each part of the task, and the beginning of the answer's output.
    """
    import_checks(job.task_name)  # Before the fork, so that later jobs reuse the import.
    job_token = secrets.token_hex(16)
    read_descriptor, write_descriptor = os.pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as working_directory:
        child = multiprocessing.get_context("fork").Process(
            target=_run_child, args=(job, working_directory, write_descriptor, job_token)
        )
        child.start()
        assert child.pid
        os.close(write_descriptor)
        try:
            return _receive_verdicts(job, read_descriptor, job_token)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)  # Includes the answer's subprocesses.
            child.kill()
            child.join()
            os.close(read_descriptor)


def _run_child(
    job: CheckJob, working_directory: str, write_descriptor: int, job_token: str
) -> None:
    """Send a message after each part, so that a crash loses only the later parts."""
    os.setsid()
    os.chdir(working_directory)
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for standard_descriptor in range(3):
        os.dup2(null_descriptor, standard_descriptor)
    for resource_id, limit in RESOURCE_LIMITS.items():
        with suppress(ValueError):  # The limit is lower already, or the system has none.
            resource.setrlimit(resource_id, (limit, limit))
    sys.stdout = sys.stderr = output = TruncatingBuffer()
    signal.signal(signal.SIGALRM, _raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, job.timeout_seconds)

    child_pid = os.getpid()
    import_directories = [Path(directory) for directory in job.import_directories]
    for verdict in run_checks(job.task_name, Path(job.answer_path), job.seed, import_directories):
        if os.getpid() != child_pid:  # The answer called `os.fork`, and this is its child.
            break
        message = json.dumps([verdict.status, verdict.message, output.getvalue()])
        os.write(write_descriptor, f"\n{job_token}{message}\n".encode())
    os._exit(0)  # Does not wait for the answer's threads.


def _raise_timeout(*_: object) -> None:
    raise CheckTimeout


def _receive_verdicts(
    job: CheckJob, read_descriptor: int, job_token: str
) -> tuple[list[Verdict], str]:
    """Read the child's messages. A part without one gets a crash or timeout verdict."""
    part_count = len(TASKS[job.task_name].parts)
    deadline = time.monotonic() + job.timeout_seconds + KILL_DELAY_SECONDS
    verdicts: list[Verdict] = []
    output = ""
    default_verdict = CRASH_VERDICT
    try:
        for line in _read_lines(read_descriptor, deadline):
            # The answer inherits the pipe. The token excludes anything that it writes there.
            if not line.startswith(job_token):
                continue
            status, message, output = json.loads(line.removeprefix(job_token))
            verdicts.append(Verdict(Status(status), message))
            if status == Status.TIMEOUT:
                raise TimeoutError
            if len(verdicts) == part_count:
                break
    except TimeoutError:
        default_verdict = TIMEOUT_VERDICT
    return verdicts + [default_verdict] * (part_count - len(verdicts)), output


def _read_lines(descriptor: int, deadline: float) -> Iterator[str]:
    """Yield lines until end of file. Raise `TimeoutError` at the monotonic time `deadline`."""
    incomplete_line = b""
    while True:
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0 or not select.select([descriptor], [], [], remaining_seconds)[0]:
            raise TimeoutError
        chunk = os.read(descriptor, MAX_MESSAGE_BYTES)
        if not chunk:
            return
        *lines, incomplete_line = (incomplete_line[:MAX_MESSAGE_BYTES] + chunk).split(b"\n")
        for line in lines:
            yield line.decode(errors="replace")


def serve_jobs() -> None:
    """Answer each job on standard input with a line on standard output."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Kill the child before exiting.
    for line in sys.stdin:
        job = CheckJob(*json.loads(line))
        print(json.dumps(run_job(job)), flush=True)


if __name__ == "__main__":
    serve_jobs()
