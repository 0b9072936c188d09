"""Downloads datasets into a cache directory, and extracts files from their archives."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from spiral_keras.data.options import ProgressCallback
from spiral_keras.data.text_files import check_unpacked_size
from spiral_keras.errors import UserError
from spiral_keras.files import write_atomically

CHUNK_BYTES = 1 << 18
HTTP_HEADERS = {"User-Agent": "spiral-keras", "Accept-Encoding": "identity"}


@dataclass
class _DownloadProgress:
    """The progress bar interface that pooch expects. It also enforces the size limit."""

    url: str
    task: str
    callback: ProgressCallback
    total: int = 0  # pooch sets this to the Content-Length, or to 0 if there is none.
    completed: int = 0

    def update(self, byte_count: int) -> None:
        self.completed += byte_count
        if self.total:
            self.completed = min(self.completed, self.total)
        check_unpacked_size(self.url, self.total or self.completed)
        self.callback(self.task, self.completed, self.total or None)

    def reset(self) -> None:
        """Do nothing. pooch resets the bar only to fill it again at the end."""

    def close(self) -> None:
        """Do nothing. The callback's owner closes its own display."""


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name` of $SPIRAL_KERAS_CACHE or of the user's cache.

    Raises:
        UserError: If the directory cannot be created.
    """
    default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "spiral-keras"
    directory = Path(os.environ.get("SPIRAL_KERAS_CACHE") or default_root).expanduser() / name
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"cannot create {directory}: {error.strerror}; set SPIRAL_KERAS_CACHE"
        ) from None
    return directory


def download_file(
    url: str, dataset_name: str, progress: ProgressCallback, checksum: str | None = None
) -> Path:
    """Download a file unless a valid copy is cached.

    Args:
        url: The file's URL.
        dataset_name: The subdirectory of the cache.
        progress: Receives the number of bytes downloaded.
        checksum: Such as "sha256:...". Without one, the file must be a zip or tar archive.

    Returns:
        The path of the cached copy.

    Raises:
        UserError: If the download fails or its content is not the expected one.
    """
    import pooch

    path = get_cache_directory(dataset_name) / url.rpartition("/")[2]
    progress_bar = _DownloadProgress(url, f"Downloading {path.name}", progress)

    def download_and_validate(url: str, output_path: str, _: object) -> None:
        downloader = pooch.HTTPDownloader(progress_bar, CHUNK_BYTES, headers=HTTP_HEADERS)
        downloader(url, output_path, None)
        if not (checksum or zipfile.is_zipfile(output_path) or tarfile.is_tarfile(output_path)):
            raise ValueError("the response is not an archive")  # A captive portal's page, say.

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=download_and_validate)
    except (OSError, EOFError, ValueError) as error:
        # The text of a connection error is a long chain of urllib3 internals.
        cause = type(error).__name__ if "Connect" in type(error).__name__ else error
        raise UserError(f"cannot fetch {url} ({cause}); download it and put it at {path}") from None
    return path


def iterate_tar_members(
    path: Path, is_requested: Callable[[str], object]
) -> Iterator[tuple[str, bytes]]:
    """Read regular files from a tar archive, ignoring its directory names and links.

    Args:
        path: The archive.
        is_requested: Given a member's base name, returns whether to read it.

    Yields:
        The base name and the content of each requested file.

    Raises:
        UserError: If the archive is damaged or exceeds the size limit.
    """
    unpacked_bytes = 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = Path(member.name).name
                check_unpacked_size(path, unpacked_bytes + member.size)
                if not (member.isfile() and is_requested(name)):
                    continue
                if stream := archive.extractfile(member):
                    unpacked_bytes += member.size
                    yield name, stream.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        raise UserError(f"{path} is damaged or is not a tar archive; download it again") from None


def extract_files(archive: Path, names: list[str]) -> list[Path]:
    """Extract the files `names` into the directory of `archive`, once, and return their paths.

    Raises:
        UserError: If the archive is damaged or lacks one of the files.
    """
    missing = {name for name in names if not archive.with_name(name).exists()}
    if missing:
        for name, content in iterate_tar_members(archive, missing.__contains__):
            with write_atomically(archive.with_name(name)) as temporary_path:
                temporary_path.write_bytes(content)
            missing.remove(name)
    if missing:
        raise UserError(f"{archive} lacks {min(missing)}; delete the archive to download it again")
    return [archive.with_name(name) for name in names]
