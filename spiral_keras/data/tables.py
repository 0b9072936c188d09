"""Converts the rows of any table, delimited text or Excel, into sentence pairs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from statistics import mode

from spiral_keras.data.columns import (
    find_text_columns,
    make_ambiguous_columns_error,
    select_columns,
)
from spiral_keras.data.headers import (
    find_named_header,
    is_ambiguous_header,
    resembles_data_row,
    resembles_header,
)
from spiral_keras.data.options import (
    DEFAULT_LANGUAGES,
    SAMPLE_ROW_COUNT,
    PairStream,
    ReaderResult,
    ReadOptions,
)
from spiral_keras.errors import UserError

TATOEBA_ATTRIBUTION = "CC-BY.*tatoeba"
MIN_FULL_ROW_FRACTION = 0.7  # For a file without a header to count as a table.
# Excel's error values, which it also writes to CSV files, and their German and French forms.
SPREADSHEET_ERRORS = frozenset({
    "#N/A", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
    "#ERROR!", "#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!",
})  # fmt: skip

# The keys of `ReadOptions.dropped` for rows that are not data.
TITLE_REASON = "above the table"
INFERRED_HEADER_REASON = "taken for a header"
REPEATED_HEADER_REASON = "repeating the header"


class TableRow(list[str]):
    """The normalized cells of a row, and the line on which the row starts."""

    __slots__ = ("line_number",)

    def __init__(self, cells: Iterable[str], line_number: int) -> None:
        super().__init__(cells)
        self.line_number = line_number


class UnformattedCell(str):
    """The raw value of a spreadsheet cell whose displayed text could not be reproduced."""


@dataclass
class _TableLayout:
    header: Sequence[str]  # Empty if the table has none.
    first_row: Sequence[str]  # The first row below any title rows.
    body_start: int  # The index of the first data row.
    width: int
    text_columns: list[int]
    is_rectangular: bool


def read_table_rows(
    file_name: object,
    rows: Iterator[TableRow],
    options: ReadOptions,
    header: Sequence[str] = (),
    may_be_prose: bool = False,
) -> ReaderResult:
    """Infer a table's layout from its first rows, and stream its sentence pairs.

    Args:
        file_name: The file, for error messages.
        rows: The non-empty rows.
        options: The requested languages and columns. Omitted rows are counted in its `dropped`.
        header: The column names, if the file format defines them instead of a header row.
        may_be_prose: Whether the delimiters could be the punctuation of running text.

    Returns:
        The two languages, and the selected cells of each row as a `TableRow`.

    Raises:
        UserError: If the source and target columns cannot be identified.
    """
    sample = list(islice(rows, SAMPLE_ROW_COUNT))
    languages = options.languages or DEFAULT_LANGUAGES
    if not sample:
        return languages, iter(())

    layout = _infer_layout(sample, header, options)
    if layout.header:
        languages, indices = select_columns(file_name, layout.header, layout.text_columns, options)
    else:
        indices = _select_unnamed_columns(file_name, layout, may_be_prose, options)
    for index, cell in enumerate(layout.first_row):
        if index in indices and re.match(TATOEBA_ATTRIBUTION, cell):
            raise UserError(
                f"{file_name}: column {index + 1} is Tatoeba's attribution, not a language"
            )
    body = chain(sample[layout.body_start :], rows)
    return languages, _iterate_pairs(body, layout, indices, options)


def _infer_layout(
    sample: list[TableRow], header: Sequence[str], options: ReadOptions
) -> _TableLayout:
    """Find the title rows, the header and the text columns, and count the rows that are skipped."""
    row_widths = [max(index for index, cell in enumerate(row) if cell) + 1 for row in sample]
    width = mode([row_width for row_width in row_widths if row_width > 1] or [2])
    full_rows = [
        index for index, row in enumerate(sample) if len(row) >= width and sum(map(bool, row)) > 1
    ]
    has_column_numbers = bool(_get_requested_indices(options))
    requested = options.languages or DEFAULT_LANGUAGES
    if options.columns and not has_column_numbers:
        requested = options.columns

    named_header = None if header else find_named_header(sample, requested)
    if named_header is not None:
        start = named_header
    else:
        start = full_rows[0] if full_rows and not header else 0
    first_row, *body = sample[start:]
    for row in sample[:start]:
        if resembles_data_row(row, first_row):
            options.dropped[f"above the header in line {first_row.line_number}"] += 1
        else:
            options.dropped[TITLE_REASON] += 1

    columns = [
        [cell for cell in column if cell not in SPREADSHEET_ERRORS]
        for column in zip_longest(*(body or [first_row]), fillvalue="")
    ]
    has_header_row = named_header is not None
    if not header and not has_header_row and full_rows:
        text_columns = find_text_columns(columns, options)
        has_header_row = resembles_header(first_row, columns, text_columns, requested)
        if has_header_row and has_column_numbers:
            options.dropped[INFERRED_HEADER_REASON] += 1
    elif has_header_row and options.is_glossary and is_ambiguous_header(first_row, requested):
        options.dropped[INFERRED_HEADER_REASON] += 1
    if has_header_row:
        header, width = first_row, len(first_row)
    return _TableLayout(
        header=header,
        first_row=first_row,
        body_start=start + 1 if has_header_row else start,
        width=width,
        text_columns=find_text_columns(columns[:width], options),
        is_rectangular=len(full_rows) >= MIN_FULL_ROW_FRACTION * (1 + len(body)),
    )


def _get_requested_indices(options: ReadOptions) -> list[int]:
    return [int(name) - 1 for name in options.columns or () if name.isdecimal()]


def _select_unnamed_columns(
    file_name: object, layout: _TableLayout, may_be_prose: bool, options: ReadOptions
) -> list[int]:
    """Return the source and target indices of a table without a header."""
    if options.columns:
        indices = _get_requested_indices(options)
    elif options.is_glossary and not layout.is_rectangular:
        raise UserError(
            f"{file_name} does not look like two columns of terms; write a source term and its "
            "target term on each line, separated by a tab, a comma or a semicolon"
        )
    elif not options.is_glossary and (may_be_prose or not layout.is_rectangular):
        raise UserError(
            f"{file_name} does not look like two columns of sentences; if it is, give --columns "
            "1,2, and for aligned files such as train.de and train.en give "
            "--data train --pair de-en"
        )
    else:
        indices = layout.text_columns
    if len(indices) != 2 or not all(0 <= index < layout.width for index in indices):
        raise make_ambiguous_columns_error(
            file_name, layout.first_row, layout.text_columns, options
        )
    return indices


def _iterate_pairs(
    rows: Iterable[TableRow], layout: _TableLayout, indices: list[int], options: ReadOptions
) -> PairStream:
    """Yield the cells at `indices` of each valid row, and count the other rows."""
    reasons: dict[str, str] = {}  # Each reason names the first line to which it applied.
    extra_cells_defect = f"with over {layout.width} cells (a stray separator? see line {{}})"
    for row in rows:
        if row == layout.header:
            options.dropped[REPEATED_HEADER_REASON] += 1
            continue
        cells = [row[index] if index < len(row) else "" for index in indices]
        if len(row) > layout.width and any(row[layout.width :]):
            defect: str | None = extra_cells_defect
        else:
            defect = _find_cell_defect(cells[0]) or _find_cell_defect(cells[1])
        if defect:
            options.dropped[reasons.setdefault(defect, defect.format(row.line_number))] += 1
            continue
        if len(cells) > 2:  # A defective additional reference is treated as missing.
            cells = ["" if _find_cell_defect(cell) else cell for cell in cells]
        yield TableRow(cells, row.line_number)


def _find_cell_defect(cell: str) -> str | None:
    """Return why `cell` is unusable, as a template for the line number, or None."""
    if cell in SPREADSHEET_ERRORS:
        return "with a spreadsheet error such as #N/A (see line {})"
    if isinstance(cell, UnformattedCell):
        return "with an unsupported number format (see line {}; save the sheet as CSV)"
    return None
