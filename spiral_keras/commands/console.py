"""Terminal output for the commands. Rich markup is disabled, so user text is printed verbatim."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from spiral_keras.listener import Listener

LOG_INTERVAL_SECONDS = 30  # Between progress lines when stderr is not a terminal.
REDIRECTED_WIDTH = 160  # Columns, when the output is not a terminal.


def create_plain_console(stderr: bool = False) -> Console:
    """Create a console on stdout or stderr without markup, highlighting or emoji codes."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = REDIRECTED_WIDTH
    return console


class ConsoleListener(Listener):
    """A context manager that prints notes and the progress of the current task to stderr.

    A terminal gets a progress bar. A file or pipe gets a line every `LOG_INTERVAL_SECONDS`.
    """

    def __init__(self) -> None:
        self.console = create_plain_console(stderr=True)
        self.progress_bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self.console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )
        self.last_log_time = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self.progress_bar.live.is_started:
            self.progress_bar.stop()

    def note(self, message: str) -> None:
        self.console.print(message, soft_wrap=True)

    def progress(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        if self.console.is_terminal:
            self._update_progress_bar(task, done, total, detail)
        elif time.monotonic() - self.last_log_time > LOG_INTERVAL_SECONDS:
            self.last_log_time = time.monotonic()
            amount = f"{done / total:.0%}" if total else f"{done:,.0f}"
            self.note(f"{task}: {amount} {detail}".strip())

    def _update_progress_bar(
        self, task: str, done: float, total: float | None, detail: str
    ) -> None:
        bar = self.progress_bar
        if bar.tasks and bar.tasks[0].description != task:
            bar.remove_task(bar.tasks[0].id)
        if not bar.tasks:
            bar.start()
            bar.add_task(task, total=total, detail=detail)
        bar.update(bar.tasks[0].id, completed=done, total=total, detail=detail)
