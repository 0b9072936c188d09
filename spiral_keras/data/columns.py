"""Selects the source and target columns of a table, or the keys of a record, by their names."""

import re
from collections.abc import Container, Sequence

from spiral_keras.data.options import DEFAULT_LANGUAGES, Pair, ReadOptions
from spiral_keras.errors import UserError
from spiral_keras.text.languages import get_language_code

SOURCE_ROLE = re.compile("source(-text)?|src|input|original|sentence|text")
TARGET_ROLE = re.compile("target(s|-text)?|tgt|output|translations?|ref(erences?)?")
NON_TEXT_CELL = re.compile(r"[\W\d]+|(?=.*\d)[!-~]+")  # A number, a date or a key ("doc-17").
MAX_LISTED_COLUMNS = 30
MAX_LISTED_NAME_LENGTH = 30

_GENERIC_HEADER_WORD = re.compile(r"\b(source|src|target|tgt|sentences?|text|translation)\b")
_REPEAT_SUFFIX = re.compile(r"(?<=\D)[ ._-]*\d\d?$")
_ROW_NUMBER_HEADERS = ("id", "no")  # These are also the codes of Indonesian and Norwegian.


def select_columns(
    file_name: object, names: Sequence[str], text_columns: Container[int], options: ReadOptions
) -> tuple[Pair, list[int]]:
    """Select the source and target columns.

    Args:
        file_name: The file, for error messages.
        names: The header cells or record keys.
        text_columns: The indices of the columns that contain text.
        options: The requested languages and columns.

    Returns:
        The two languages, and the indices of the source, the target and any additional references.

    Raises:
        UserError: If the selection is ambiguous or contradicts the requested languages.
    """
    if options.columns:
        sources = find_columns(options.columns[0], names)
        targets = find_columns(options.columns[1], names)
    else:
        sources, targets = _infer_columns(names, text_columns, options.languages)

    target_names = {normalize_header(names[index]) for index in targets}
    if len(sources) != 1 or len(target_names) != 1 or sources[0] in targets:
        raise make_ambiguous_columns_error(file_name, names, text_columns, options)
    selected_names = names[sources[0]], names[targets[0]]
    return _resolve_languages(file_name, selected_names, options), sources + targets


def make_ambiguous_columns_error(
    file_name: object, names: Sequence[str], text_columns: Container[int], options: ReadOptions
) -> UserError:
    """Return an error that lists `names` and the options that select among them."""
    descriptions = []
    for index, name in enumerate(names[:MAX_LISTED_COLUMNS]):
        annotation = "" if index in text_columns else " (no text)"
        descriptions.append(f"{index + 1} {name[:MAX_LISTED_NAME_LENGTH]!r}{annotation}")
    if options.is_glossary:
        source, target = options.languages or DEFAULT_LANGUAGES
        alternative = f"add a header row that names them {source} and {target}"
    else:
        alternative = "with --pair if they are named by language"
    return UserError(
        f"{file_name}: cannot identify the source and target among the columns "
        f"{', '.join(descriptions)}; select them by name or number with "
        f"{options.columns_option} SOURCE,TARGET, or {alternative}"
    )


def match_columns(names: Sequence[str], requested: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return the indices of the `names` that match the `requested` source and target.

    If no name is a language, role names such as "source" and "translation" match as well.
    """
    sources = find_columns(requested[0], names)
    targets = find_columns(requested[1], names)
    if (sources and targets) or any(map(get_header_language, names)):
        return sources, targets
    normalized = [normalize_header(name) for name in names]
    sources = [index for index, name in enumerate(normalized) if SOURCE_ROLE.fullmatch(name)]
    targets = [index for index, name in enumerate(normalized) if TARGET_ROLE.fullmatch(name)]
    return sources, targets


def find_columns(requested: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns with the `requested` number or name, or else language."""
    indices = []
    for index, name in enumerate(names):
        if requested.casefold() in (str(index + 1), name.casefold(), normalize_header(name)):
            indices.append(index)
    if indices:
        return indices
    code = get_language_code(requested) or requested
    return [index for index, name in enumerate(names) if get_header_language(name) == code]


def find_text_columns(columns: Sequence[Sequence[str]], options: ReadOptions) -> list[int]:
    """Return the indices of the `columns` that can be a source or a target."""
    indices = [index for index, cells in enumerate(columns) if is_text_column(cells)]
    if options.is_glossary and len(indices) == 1:  # Synonyms share one translation.
        return [index for index, cells in enumerate(columns) if _is_mostly_words(cells)]
    return indices


def is_text_column(cells: Sequence[str]) -> bool:
    """Return False if `cells` are empty, mostly numbers, or one repeated word."""
    cells = [cell for cell in cells if cell]
    is_constant = len(cells) > 2 and len(set(cells)) == 1 and " " not in cells[0]
    return not is_constant and _is_mostly_words(cells)


def normalize_header(name: str) -> str:
    """Remove the case and the repeat number of `name`: "EN_2" and "en.1" both give "en"."""
    name = _REPEAT_SUFFIX.sub("", name.casefold(), count=1)
    return name.replace(" ", "-").replace("_", "-")


def get_header_language(name: str) -> str | None:
    """Return the code of the language in a header such as "German sentence" or "text_de"."""
    remainder = _GENERIC_HEADER_WORD.sub("", normalize_header(name)).strip("-()")
    return get_language_code(name) or get_language_code(remainder)


def _is_mostly_words(cells: Sequence[str]) -> bool:
    cells = [cell for cell in cells if cell]
    word_count = sum(not NON_TEXT_CELL.fullmatch(cell) for cell in cells)
    return word_count > len(cells) / 2


def _infer_columns(
    names: Sequence[str], text_columns: Container[int], languages: Pair | None
) -> tuple[list[int], list[int]]:
    """Return the candidate source and target indices when no columns were requested."""
    requested = languages or DEFAULT_LANGUAGES
    text_names = [name if index in text_columns else "" for index, name in enumerate(names)]
    sources, targets = match_columns(text_names, requested)
    if sources and targets:
        return sources, targets

    distinct_names = dict.fromkeys(map(normalize_header, text_names))
    file_languages = [name for name in distinct_names if get_header_language(name)]
    if not languages and len(file_languages) == 2:
        return match_columns(text_names, file_languages)

    # A column named after a requested language is selected even if it has only codes or one word.
    eligible_names = list(text_names)
    for index, name in enumerate(names):
        if get_header_language(name) and normalize_header(name) not in _ROW_NUMBER_HEADERS:
            eligible_names[index] = name
    return match_columns(eligible_names, requested)


def _resolve_languages(file_name: object, names: Pair, options: ReadOptions) -> Pair:
    """Return the requested languages if the headers `names` agree, or else infer them."""
    codes = [get_header_language(name) for name in names]
    if not options.languages:
        if codes[0] != codes[1]:
            return codes[0] or names[0], codes[1] or names[1]
        # Two varieties of one language keep their full names.
        return names if codes[0] else DEFAULT_LANGUAGES

    for side, language in enumerate(options.languages):
        other_language = options.languages[1 - side]
        is_swapped = normalize_header(names[side]) == normalize_header(other_language)
        if is_swapped or codes[side] not in (None, get_language_code(language) or language):
            raise UserError(
                f"{file_name}: the {('source', 'target')[side]} language is {language}, which "
                f"contradicts the column header {names[side]!r}; give --pair and "
                f"{options.columns_option} in the same order, source first, or correct the header"
            )
    return options.languages
