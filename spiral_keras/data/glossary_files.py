"""Reads a glossary from any file format that holds sentence pairs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from spiral_keras.data.corpus import parse_language_pair
from spiral_keras.data.formats import read_file
from spiral_keras.data.options import PairStream, ReadOptions
from spiral_keras.data.tables import (
    INFERRED_HEADER_REASON,
    REPEATED_HEADER_REASON,
    TITLE_REASON,
    TableRow,
)
from spiral_keras.errors import UserError
from spiral_keras.files import path_exists
from spiral_keras.text.glossary import Glossary


def read_glossary(
    path: Path,
    languages: Sequence[str],
    *,
    columns: str | None = None,
    encoding: str = "utf-8",
    warn: Callable[[str], None] | None = None,
) -> Glossary:
    """Read a glossary file. A row that a corpus reader would drop is an error here.

    Args:
        path: The file.
        languages: The source and target language of the translation.
        columns: The source and target column, by name or by number, such as "term,gloss" or "2,1".
        encoding: The text encoding.
        warn: Receives a message if the row that was read as a header could also be a term.

    Returns:
        The glossary.

    Raises:
        UserError: If the file is unreadable or empty, its columns are ambiguous, a row is
            incomplete, or a term has two translations.
    """
    if not (path_exists(path) and path.is_file()):
        raise UserError(f"the glossary {path} is not a file")
    options = ReadOptions(
        languages=(languages[0], languages[1]),
        columns=parse_language_pair(columns, "--glossary-columns", "term,translation or 2,1"),
        encoding=encoding,
        is_glossary=True,
    )
    _, pairs = read_file(path, options)
    terms = _collect_terms(path, pairs)

    for reason, count in options.dropped.items():
        if reason not in (TITLE_REASON, INFERRED_HEADER_REASON, REPEATED_HEADER_REASON):
            raise UserError(f"{path} has {count:,} row(s) {reason}; correct or delete them")
    if not terms:
        raise UserError(f"the glossary {path} contains no terms")
    if warn and options.dropped[INFERRED_HEADER_REASON]:
        warn(f"The first row of {path} was read as a header. If it is a term, add a header row.")
    return Glossary(terms)


def _collect_terms(path: Path, pairs: PairStream) -> dict[str, str]:
    terms: dict[str, str] = {}
    for entry_number, pair in enumerate(pairs, 1):
        source, target = pair[0], pair[1]
        if not source and not target:  # A row with only a comment or an id.
            continue
        if isinstance(pair, TableRow):
            location = f"{path}, line {pair.line_number}"
        else:
            location = f"{path}, entry {entry_number}"
        if not source or not target:
            missing_side = "target" if source else "source"
            raise UserError(
                f"{location}: {source or target!r} has no {missing_side} term; add one or delete it"
            )
        if terms.setdefault(source, target) != target:
            raise UserError(
                f"{location}: {source!r} is translated as {terms[source]!r} and as {target!r}; "
                "keep only one translation"
            )
    return terms
