"""Reads Excel workbooks, taking each cell as the text that Excel displays."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from spiral_keras.data.number_formats import UnsupportedFormatError, format_cell_value
from spiral_keras.data.options import ReaderResult, ReadOptions
from spiral_keras.data.tables import TableRow, UnformattedCell, read_table_rows
from spiral_keras.data.text_files import check_unpacked_size
from spiral_keras.errors import UserError
from spiral_keras.text.normalization import normalize_text


def read_workbook(path: Path, options: ReadOptions) -> ReaderResult:
    """Read the only visible sheet that contains a table from the .xlsx file at `path`.

    Raises:
        UserError: If the file is damaged, does not have exactly one table, or has
            ambiguous columns.
    """
    try:
        with warnings.catch_warnings():
            # openpyxl warns about styles and extensions, which do not affect cell values.
            warnings.filterwarnings("ignore", module="openpyxl")
            tables = _read_tables(path)
    except UserError:
        raise
    except Exception as error:  # openpyxl propagates any exception of its zip and XML parsers.
        raise UserError(f"cannot read {path} as an Excel file ({error}); save it as CSV") from None
    if not tables:
        raise UserError(f"{path} has no visible sheet with at least two columns")
    if len(tables) > 1:
        raise UserError(f"{path} has tables in the sheets {', '.join(tables)}; save one as CSV")
    return read_table_rows(path, chain.from_iterable(tables.values()), options)


def _read_tables(path: Path) -> dict[str, list[TableRow]]:
    """Return the non-empty rows of each visible sheet that has at least two columns, by title."""
    import openpyxl

    tables = {}
    with path.open("rb") as file:
        check_unpacked_size(path, sum(member.file_size for member in ZipFile(file).filelist))
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # Some programs record dimensions that are too small.
            rows = [
                TableRow(map(_get_displayed_text, cells), line_number)
                for line_number, cells in enumerate(sheet.rows, 1)
            ]
            if any(sum(map(bool, row)) > 1 for row in rows):
                tables[sheet.title] = [row for row in rows if any(row)]
    return tables


def _get_displayed_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return "#N/A"  # Every error value is treated alike.
    if isinstance(cell.value, str):
        return normalize_text(unescape(cell.value))  # A carriage return is stored as "_x000D_".
    try:
        return normalize_text(format_cell_value(cell.value, cell.number_format))
    except UnsupportedFormatError:
        return UnformattedCell(cell.value)
