"""Running the command line and other Python programs in subprocesses."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import click

from benchmarks import REPOSITORY_ROOT

CLI_PATH = REPOSITORY_ROOT / "cli.py"
MAX_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class ProcessUsage(NamedTuple):
    """The wall-clock time, the peak memory and the standard output of a process."""

    seconds: float
    gigabytes: float
    stdout: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def run_python(*arguments: object) -> ProcessUsage:
    """Run Python with `arguments` in the repository root.

    Raises:
        ClickException: If the process fails.
    """
    command = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, cwd=REPOSITORY_ROOT)
        _, status, usage = os.wait4(process.pid, 0)  # `process.wait` does not report the memory.
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            stderr.seek(0)
            raise click.ClickException(f"{command} failed:\n{stderr.read()}")
        stdout.seek(0)
        gigabytes = usage.ru_maxrss * MAX_RSS_UNIT_BYTES / 1e9
        return ProcessUsage(seconds, gigabytes, stdout.read().strip())


@contextmanager
def run_server(*options: object) -> Iterator[str]:
    """Run `serve` with `options` on a free port, and yield its URL once it has warmed up.

    Raises:
        ClickException: If the server does not start.
    """
    command = [sys.executable, str(CLI_PATH), "serve", "--port=0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url_match = re.search(r"http://\S+", server.stdout.readline())
            if not url_match:
                raise click.ClickException("serve printed no URL")
            yield url_match[0]
        finally:
            server.terminate()
