"""Writing starters, handouts and grades without overwriting an existing file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from spiral_keras.errors import UserError


def write_missing_files(directory: Path, files: Mapping[str, bytes]) -> int:
    """Write the files that do not exist in `directory` yet.

    Args:
        directory: The output directory, which is created if necessary.
        files: The content of each file, by its path relative to `directory`.

    Returns:
        The number of files written.

    Raises:
        UserError: If a file or directory cannot be created.
    """
    written_count = 0
    for relative_path, content in files.items():
        path = directory / relative_path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), path.open("xb") as file:
                file.write(content)
                written_count += 1
        except FileExistsError as error:
            raise UserError(f"cannot write {path}: {error.filename} is not a directory") from error
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from error
    return written_count
