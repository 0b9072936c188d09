"""Reads CSV, TSV and other delimited text files."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from spiral_keras.data.options import SAMPLE_ROW_COUNT, ReaderResult, ReadOptions
from spiral_keras.data.tables import TableRow, read_table_rows
from spiral_keras.data.text_files import MAX_LINE_LENGTH, read_raw_lines
from spiral_keras.errors import UserError
from spiral_keras.text.normalization import normalize_text

DELIMITERS = "\t;|,"  # In order of precedence.
QUOTING_SAMPLE_LINE_COUNT = 100_000
_UNESCAPED_QUOTE = re.compile(r'(?<=[^\t"])"[^\t"\r\n]')  # A CSV writer would have doubled it.
_TATOEBA_EXPORT_NAME = re.compile("Sentence pairs in (.+?)-(.+?) - ")


def read_delimited_text(path: Path, options: ReadOptions) -> ReaderResult:
    """Infer the delimiter and the quoting of the file at `path`, and read it as a table.

    Raises:
        UserError: If the file is malformed or its columns cannot be identified.
    """
    lines = read_raw_lines(path, options.encoding)
    first_lines = list(islice(lines, QUOTING_SAMPLE_LINE_COUNT))
    sample = [line for line in first_lines[:SAMPLE_ROW_COUNT] if line.strip()]
    delimiter = max(DELIMITERS, key=lambda candidate: sum(candidate in line for line in sample))
    literal_quotes = delimiter == "\t" and has_unescaped_quotes(first_lines)

    # Running text has a space after each comma, but so do some manually typed tables.
    spaced_count = sum(line.count(delimiter) == line.count(f"{delimiter} ") for line in sample)
    is_spaced = delimiter in ",;" and spaced_count > len(sample) / 2
    separator = f"{delimiter} " if is_spaced else delimiter

    rows = parse_rows(path, chain(first_lines, lines), separator, literal_quotes, options)
    export_name = _TATOEBA_EXPORT_NAME.match(path.name)
    header = ["", export_name[1], "", export_name[2]] if export_name else []
    return read_table_rows(path, rows, options, header, may_be_prose=is_spaced)


def has_unescaped_quotes(lines: Iterable[str]) -> bool:
    """Return whether tab-separated `lines` contain a quote that CSV quoting would have doubled."""
    return any(_UNESCAPED_QUOTE.search(line) for line in lines if '"' in line)


def parse_rows(
    file_name: object,
    lines: Iterable[str],
    separator: str,
    literal_quotes: bool,
    options: ReadOptions,
) -> Iterator[TableRow]:
    """Split lines into cells.

    Args:
        file_name: The file, for error messages.
        lines: The raw lines.
        separator: The delimiter, followed by a space if the file has one after each delimiter.
        literal_quotes: Whether quotes are ordinary characters instead of CSV quoting.
        options: Rows that stray quotes have merged are counted in its `dropped`.

    Yields:
        The non-empty rows.

    Raises:
        UserError: If a quoted cell is malformed or longer than `MAX_LINE_LENGTH`.
    """
    # The csv module's process-wide default, 131,072 characters, is below the line limit.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    reader = csv.reader(
        (line.replace("\r", " ").rstrip(" \n") + "\n" for line in lines),
        delimiter=separator[0],
        quotechar=None if literal_quotes else '"',
        strict=True,
        skipinitialspace=True,
    )
    line_number = 1
    try:
        for cells in reader:
            line_count = reader.line_num - line_number + 1
            if line_count > 1 and _is_merged_by_stray_quotes(cells, separator):
                options.dropped[f"joined by a stray quote in line {line_number}"] += line_count
            else:
                row = TableRow(map(normalize_text, cells), line_number)
                if any(row):
                    yield row
            line_number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(
                f"{file_name}, line {line_number}: a quoted cell continues for over "
                f"{MAX_LINE_LENGTH:,} characters; add its closing quote, or split the cell"
            ) from None
        raise UserError(
            f"{file_name}, line {line_number}: the quotes are unbalanced ({error}); enclose a cell "
            'that starts with a quote in quotes, and double those inside it: """Hi,"" she said."'
        ) from None


def _is_merged_by_stray_quotes(cells: Sequence[str], separator: str) -> bool:
    """Return whether most lines of a multi-line row look like complete rows themselves."""
    lines = separator.join(cells).split("\n")
    cell_boundary = re.escape(separator) + "(?! )"
    complete_count = sum(len(re.split(cell_boundary, line)) == len(cells) for line in lines)
    return complete_count > len(lines) / 2
