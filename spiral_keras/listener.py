"""Progress reporting. The library never prints; the commands pass a `Listener` that does."""


class Listener:
    """Receives messages from long-running operations. The default methods discard them."""

    def note(self, message: str) -> None:
        """Receive a one-line log message."""

    def progress(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        """Receive a progress update.

        Args:
            task: The name of the running task, such as "Training".
            done: The amount of work completed, in the task's own unit.
            total: The total amount of work, or None if it is unknown.
            detail: Status text, such as the current loss.
        """
