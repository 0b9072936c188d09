"""Reads lines of text from plain files, gzipped files and pipes."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast
from zipfile import BadZipFile

from spiral_keras.errors import UserError
from spiral_keras.text.normalization import normalize_text

MAX_LINE_LENGTH = 1_000_000  # In characters.
MAX_UNPACKED_BYTES = 2_000_000_000  # For each file extracted from a gzip, zip or tar archive.


def read_lines(source: Path | IO[bytes], encoding: str = "utf-8") -> Iterator[str]:
    """Stream the normalized lines of `source`, including blank ones. See `read_raw_lines`."""
    return map(normalize_text, read_raw_lines(source, encoding))


def read_raw_lines(
    source: Path | IO[bytes], encoding: str, max_length: int = MAX_LINE_LENGTH
) -> Iterator[str]:
    """Stream lines without normalizing them.

    Args:
        source: A plain or gzipped file, or a binary stream, which is left open.
        encoding: The text encoding. A UTF-16 byte-order mark overrides "utf-8".
        max_length: The maximum number of characters in a line.

    Yields:
        Each line with its terminator. A carriage return ends a line only if there is no line feed.

    Raises:
        UserError: If the file cannot be read or decoded, or a line exceeds `max_length`.
    """
    name = _get_source_name(source)
    line_number = 0
    with open_binary(source) as stream:
        first_bytes = stream.peek(2)[:2] if hasattr(stream, "peek") else b""
        if encoding == "utf-8" and first_bytes in (codecs.BOM_LE, codecs.BOM_BE):
            encoding = "utf-16"
        try:
            text_stream = io.TextIOWrapper(stream, encoding, newline="\n")
        except LookupError:
            raise UserError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
        try:
            for line_number, line in enumerate(_split_lines(text_stream, max_length), 1):
                if len(line) > max_length:
                    raise UserError(
                        f"{name}, line {line_number}: over {max_length:,} characters; split it"
                    )
                yield line
        except UnicodeError as error:
            cause = str(error)
            if isinstance(error, UnicodeDecodeError):  # The decoder reads several lines ahead.
                line_number += error.object.count(b"\n", 0, error.start)
                cause = f"byte 0x{error.object[error.start]:02x}"
            raise UserError(
                f"{name}, line {line_number + 1}: not {encoding.upper()} text ({cause}); save it "
                "as UTF-8 or give its encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from None
        finally:
            if not stream.closed:
                text_stream.detach()  # Otherwise the wrapper would close the caller's stream.


@contextmanager
def open_binary(source: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """Open `source` for reading, decompressing a .gz file. A stream is yielded unchanged.

    Raises:
        UserError: If the file is unreadable, is damaged or exceeds `MAX_UNPACKED_BYTES`.
    """
    try:
        if not isinstance(source, Path):
            yield source
        elif source.suffix.lower() == ".gz":
            with gzip.open(source) as gzip_file:
                check_unpacked_size(source, gzip_file.seek(MAX_UNPACKED_BYTES + 1))
                gzip_file.rewind()
                yield cast(IO[bytes], gzip_file)
        else:
            with source.open("rb") as file:
                yield file
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise UserError(f"cannot read {_get_source_name(source)}: {cause}") from None


def check_unpacked_size(name: Path | str, byte_count: int) -> None:
    """Raise a `UserError` for the file `name` if `byte_count` exceeds `MAX_UNPACKED_BYTES`."""
    if byte_count > MAX_UNPACKED_BYTES:
        raise UserError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")


def _get_source_name(source: Path | IO[bytes]) -> object:
    return source if isinstance(source, Path) else getattr(source, "name", "the input")


def _split_lines(stream: IO[str], max_length: int) -> Iterable[str]:
    """Return the lines of `stream`, cutting a line off just beyond `max_length` characters."""
    first_line = stream.readline(max_length + 2).removeprefix("\ufeff")
    if "\0" in first_line:
        raise UnicodeError("it contains NUL bytes")
    if "\n" in first_line:
        return chain([first_line], iter(partial(stream.readline, max_length + 1), ""))
    # There is one line, or carriage returns end the lines, as in Excel's "CSV (Macintosh)".
    remainder = stream.read() if "\r" in first_line else ""
    return io.StringIO(first_line + remainder, newline=None)
