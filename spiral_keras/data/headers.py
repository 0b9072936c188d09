"""Decides which row of a table, if any, is its header."""

from collections.abc import Container, Sequence

from spiral_keras.data.columns import (
    NON_TEXT_CELL,
    SOURCE_ROLE,
    TARGET_ROLE,
    get_header_language,
    match_columns,
    normalize_header,
)
from spiral_keras.data.options import Pair
from spiral_keras.text.languages import get_language_code

MAX_HEADER_INDEX = 20
_UNAMBIGUOUS_ROLES = {"source", "src", "target", "tgt", "source-text", "target-text"}


def find_named_header(rows: Sequence[Sequence[str]], requested: Pair) -> int | None:
    """Find the first row that names both the source and the target column.

    Args:
        rows: The first rows of a table.
        requested: The requested column names, or else the languages.

    Returns:
        The index of that row, or None if there is none.
    """
    for index, row in enumerate(rows[:MAX_HEADER_INDEX]):
        sources, targets = match_columns(row, requested)
        if not (sources and targets) or _has_language_labels(rows, index, sources + targets):
            continue
        follows_data = any(resembles_data_row(above, row) for above in rows[:index])
        if not (follows_data and is_ambiguous_header(row, requested)):
            return index
    return None


def is_ambiguous_header(row: Sequence[str], requested: Pair) -> bool:
    """Return whether `row` names the columns with ordinary words, as "Text,reference" does."""
    sources, targets = match_columns(row, requested)
    return not all(_is_unambiguous_name(row[index], requested) for index in sources + targets)


def resembles_data_row(row: Sequence[str], header: Sequence[str]) -> bool:
    """Return whether `row` fills the columns of `header` with text, which a title does not."""
    cells = [cell for cell in row if cell]
    # A metadata row such as "Author:,Anna" starts with a label.
    if len(cells) < sum(map(bool, header)) or cells[0].endswith(":"):
        return False
    return sum(not NON_TEXT_CELL.fullmatch(cell) for cell in cells) >= 2


def resembles_header(
    row: Sequence[str],
    columns: Sequence[Sequence[str]],
    text_columns: Container[int],
    requested: Pair,
) -> bool:
    """Return whether a first row that does not name both requested columns is still a header.

    Args:
        row: The first full row.
        columns: The cells below it, by column.
        text_columns: The indices of the columns that contain text.
        requested: The requested column names, or else the languages.
    """
    names = list(row)
    for index, (cell, cells_below) in enumerate(zip(row, columns, strict=False)):
        if index in text_columns or not any(cells_below):
            continue
        if cell in cells_below:
            names[index] = ""  # A label that recurs below says nothing about this row.
        elif not NON_TEXT_CELL.fullmatch(cell):
            return True  # A word above a column of numbers or labels.

    # A sentence and its translation do not mention two different languages or roles.
    varieties = set()
    for name in names:
        if language := get_header_language(name):
            varieties.add((language, name.partition("-")[2]))
    keywords = {_find_header_keyword(normalize_header(name), requested) for name in names if name}
    return len(varieties) > 1 or len(keywords) > 1


def _has_language_labels(rows: Sequence[Sequence[str]], index: int, matched: list[int]) -> bool:
    """Return whether the `matched` cells of a row are data, as in "1,en,de,kettle,Kessel"."""
    row = rows[index]
    if sum(map(bool, row)) < len(matched) + 2:
        return False
    for column in matched:
        cells = [other[column] for other in rows if other != row and column < len(other)]
        if cells and cells.count(row[column]) >= len(cells) / 2:
            return True
    # Each row may have its own languages, under headers such as "sourceLang" and "targetLang".
    return any(
        all(column < len(above) and "lang" in above[column].casefold() for column in matched)
        for above in rows[:index]
    )


def _is_unambiguous_name(name: str, requested: Pair) -> bool:
    return (
        name.casefold() in map(str.casefold, requested)
        or normalize_header(name) in _UNAMBIGUOUS_ROLES
        or get_header_language(name) is not None
    )


def _find_header_keyword(name: str, requested: Pair) -> str:
    """Return the role or the language that a normalized cell mentions, or else ""."""
    if name in requested or SOURCE_ROLE.fullmatch(name) or TARGET_ROLE.fullmatch(name):
        return name
    words = name.split("-")
    if len(words) > 2:
        return ""
    for word in words:
        # Short language codes such as "ja" and "he" are also ordinary words.
        code = get_language_code(word) if len(word) > 3 else None
        if code and len(code) == 2:
            return code
    return ""
