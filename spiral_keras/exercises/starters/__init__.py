"""The starter files that `exercise new` writes, one for each task."""

from pathlib import Path

from spiral_keras.exercises import TASKS


def read_starters() -> dict[str, bytes]:
    """Return the content of every starter, by file name."""
    directory = Path(__file__).parent
    return {f"{name}.py": (directory / f"{name}.py").read_bytes() for name in TASKS}
