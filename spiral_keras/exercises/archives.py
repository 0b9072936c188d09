"""Extracting the Python files of a submitted ZIP archive, with size limits and path checks."""

import dataclasses
import stat
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

MEBIBYTE = 2**20
MAX_SOURCE_BYTES = MEBIBYTE  # For one Python file.
MAX_EXTRACTED_BYTES = 64 * MEBIBYTE  # For one submission, including nested archives.
MAX_EXTRACTED_FILES = 2000
# `zipfile` cannot bound the output of its other decompressors.
SUPPORTED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED_FLAG = 0x1
# What `zipfile` raises for corrupt data. It reports an unknown format version as a RuntimeError.
READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class ArchiveError(Exception):
    """An archive or one of its members cannot be extracted. The message gives the cause."""


@dataclasses.dataclass
class ExtractionQuota:
    """What may still be extracted. All archives of one submission share an instance."""

    remaining_bytes: int = MAX_EXTRACTED_BYTES
    remaining_files: int = MAX_EXTRACTED_FILES

    def reserve_file(self, byte_count: int) -> None:
        """Deduct one file of `byte_count` bytes, or raise `ArchiveError` if it does not fit."""
        if self.remaining_files == 0:
            raise ArchiveError(f"the limit is {MAX_EXTRACTED_FILES} extracted files")
        if byte_count > self.remaining_bytes:
            raise ArchiveError(f"the limit is {MAX_EXTRACTED_BYTES // MEBIBYTE} MiB in total")
        self.remaining_files -= 1
        self.remaining_bytes -= byte_count


def extract_sources(
    archive_path: Path,
    output_directory: Path,
    quota: ExtractionQuota,
    is_excluded: Callable[[str], bool],
) -> list[str]:
    """Extract the `.py` and `.zip` members of an archive as regular files.

    Args:
        archive_path: The ZIP file.
        output_directory: The directory to extract into. Nothing is written outside it.
        quota: The remaining quota, which this function reduces.
        is_excluded: Returns True for a file or directory name that is to be skipped.

    Returns:
        A warning for each member that could not be extracted.

    Raises:
        ArchiveError: If the file is not a readable ZIP archive.
    """
    try:
        archive = zipfile.ZipFile(archive_path)
    except READ_ERRORS as error:
        raise ArchiveError(f"it is not a readable ZIP archive ({_get_cause(error)})") from error

    warnings = []
    with archive:
        for member in archive.infolist():
            # Windows tools may write backslashes. This class parses both separators, and drives.
            member_path = PureWindowsPath(member.filename)
            if member.is_dir() or member_path.suffix.lower() not in (".py", ".zip"):
                continue
            try:
                if member_path.anchor or ".." in member_path.parts:
                    raise ArchiveError("its path leads outside the archive")
                if not any(is_excluded(name) for name in member_path.parts):
                    output_path = output_directory.joinpath(*member_path.parts)
                    _extract_member(archive, member, output_path, quota)
            except (ArchiveError, *READ_ERRORS) as error:
                warnings.append(f"{member.filename} was not extracted: {_get_cause(error)}")
    return warnings


def _extract_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, output_path: Path, quota: ExtractionQuota
) -> None:
    unix_mode = member.external_attr >> 16
    if stat.S_ISLNK(unix_mode):
        raise ArchiveError("it is a symbolic link")
    if member.flag_bits & ENCRYPTED_FLAG:
        raise ArchiveError("it is encrypted")
    if member.compress_type not in SUPPORTED_COMPRESSION:
        raise ArchiveError("its compression method is not Deflate")
    if output_path.suffix.lower() == ".py" and member.file_size > MAX_SOURCE_BYTES:
        raise ArchiveError(f"it is larger than {MAX_SOURCE_BYTES // MEBIBYTE} MiB")
    quota.reserve_file(member.file_size)
    with archive.open(member) as stream:
        # An explicit size bounds decompression, also if the header understates the size.
        content = stream.read(member.file_size)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_bytes(content)


def _get_cause(error: BaseException) -> str:
    """Return the error's message, without the temporary path that an `OSError` would name."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__
