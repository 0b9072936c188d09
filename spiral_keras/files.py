"""File system helpers: existence checks and atomic writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spiral_keras.errors import UserError

PARTIAL_PREFIX = ".partial-"  # Marks the temporary file of an incomplete write.


def path_exists(path: Path) -> bool:
    """Return whether `path` exists.

    Raises:
        UserError: If `path` is inaccessible. `Path.exists` would report it as missing.
    """
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    except OSError as error:
        raise UserError(f"cannot open {path}: {error.strerror}") from None
    return True


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file so that a reader sees either its previous or its complete new content.

    Args:
        path: The destination. A symbolic link is followed, as by a shell's `>`.

    Yields:
        A temporary path to write to, which is renamed to `path` if the block succeeds. For a
        pipe or a device such as /dev/stdout, which cannot be replaced, `path` itself.

    Raises:
        UserError: If writing or renaming fails.
    """
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path
        return
    destination = path.resolve()
    temporary_path = destination.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{destination.name}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:  # Windows flushes only a writable file.
            os.fsync(file.fileno())
        if destination.is_file():
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()
