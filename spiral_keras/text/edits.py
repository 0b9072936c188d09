"""Replacements of character ranges in a text."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str

    def overlaps(self, start: int, end: int) -> bool:
        """Return whether this edit changes a character in the range from `start` up to `end`."""
        return self.start < end and start < self.end


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Return `text` with `edits` applied. They must not overlap, and ties keep their order."""
    parts = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*parts, text[position:]])


def shift_position(position: int, edits: Iterable[Edit]) -> int:
    """Return the offset that `position`, which is outside all `edits`, has after them."""
    preceding = (edit for edit in edits if edit.end <= position)
    return position + sum(len(edit.text) - (edit.end - edit.start) for edit in preceding)
