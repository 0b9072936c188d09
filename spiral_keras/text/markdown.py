"""The Markdown markers that begin a line: headings, block quotes, list items and checkboxes."""

import re

# German writes an ordinal like a list number. Before these nouns it is an ordinal.
_ORDINAL_NOUNS = (
    "Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember"
    "|Jahrhundert|Stock|Etage|Platz|Klasse"
)
_LINE_MARKERS = re.compile(
    rf"(?:(?:#{{1,6}}|>+|[-*+•–—]|\[[ xX]\]|[0-9]{{1,3}}\)|[a-z]\)"
    rf"|[0-9]{{1,3}}\.(?! (?:{_ORDINAL_NOUNS})\b)) )*"
)


def get_line_markers(line: str) -> str:
    """Return the markers at the start of the normalized `line`, with their final space."""
    match = _LINE_MARKERS.match(line)
    return match[0] if match else ""


def get_list_indentation(line: str) -> str:
    """Return the whitespace before the marker of a nested list item, or else ""."""
    content = line.lstrip(" \t")
    return line[: len(line) - len(content)] if get_line_markers(content) else ""
