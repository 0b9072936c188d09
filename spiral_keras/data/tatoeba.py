"""Reads the Tatoeba files of manythings.org/anki: English, another language and an attribution."""

import re
import zipfile
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

from spiral_keras.data.delimited_text import (
    QUOTING_SAMPLE_LINE_COUNT,
    has_unescaped_quotes,
    parse_rows,
)
from spiral_keras.data.options import DEFAULT_LANGUAGES, ReaderResult, ReadOptions
from spiral_keras.data.tables import TATOEBA_ATTRIBUTION, read_table_rows
from spiral_keras.data.text_files import check_unpacked_size, read_raw_lines
from spiral_keras.errors import UserError
from spiral_keras.text.languages import get_language_code

_TATOEBA_ROW = re.compile(f'[^\t]+\t[^\t]+\t"?{TATOEBA_ATTRIBUTION}')
_DATA_MEMBER = re.compile(r"(^|/)[^._/][^/]*\.txt$")  # Excludes _about.txt and hidden files.


def is_tatoeba_text(path: Path, encoding: str) -> bool:
    """Return whether the first line of the file at `path` has Tatoeba's three columns."""
    return bool(_TATOEBA_ROW.match(next(read_raw_lines(path, encoding), "")))


def read_tatoeba_zip(path: Path, options: ReadOptions) -> ReaderResult:
    """Read the archive at `path`, such as deu-eng.zip, without extracting it to disk.

    Raises:
        UserError: If the archive is damaged or does not contain exactly one Tatoeba file.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if _DATA_MEMBER.search(name)]
            if len(names) != 1:
                raise UserError(f"{path} is not a Tatoeba zip with one text file; unpack it first")
            check_unpacked_size(path, archive.getinfo(names[0]).file_size)
            return read_tatoeba_text(archive.open(names[0]), Path(names[0]).name, options)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise UserError(f"cannot read {path} as a zip: {error}") from None


def read_tatoeba_text(
    source: Path | IO[bytes], file_name: str, options: ReadOptions
) -> ReaderResult:
    """Read a Tatoeba text file, by default with English as the target.

    Args:
        source: The file or a binary stream.
        file_name: Its name, such as "deu.txt", which gives the second column's language.
        options: The requested languages.

    Raises:
        UserError: If the file has another layout or lacks a requested language.
    """
    language = file_name.partition(".")[0]
    if len(language) != 3:  # The file was renamed, so only --pair identifies the language.
        language = next(name for name in options.languages or DEFAULT_LANGUAGES if name != "en")
    if not options.languages:
        options = replace(options, languages=(get_language_code(language) or language, "en"))

    lines = read_raw_lines(source, options.encoding)
    first_lines = list(islice(lines, QUOTING_SAMPLE_LINE_COUNT))
    first_line = first_lines[0] if first_lines else ""
    if "\t" not in first_line or ("CC-BY" in first_line and not _TATOEBA_ROW.match(first_line)):
        raise UserError(
            f"{file_name} is not in Tatoeba's format; unpack it and give {options.columns_option}"
        )
    # Tatoeba's quotes are literal, but a spreadsheet that saves the file again doubles them.
    has_doubled_quotes = any('""' in line for line in first_lines)
    literal_quotes = has_unescaped_quotes(first_lines) or not has_doubled_quotes
    rows = parse_rows(file_name, chain(first_lines, lines), "\t", literal_quotes, options)
    return read_table_rows(file_name, rows, options, header=["en", language])
