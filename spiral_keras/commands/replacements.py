"""The `--replace OLD=NEW` option of `translate`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spiral_keras.errors import UserError
from spiral_keras.text.normalization import normalize_text

if TYPE_CHECKING:
    from spiral_keras.decoding.translation import Translation
    from spiral_keras.decoding.translator import Translator


class WordReplacer:
    """Applies replacements to the lines that have them, and tracks those that no line has.

    Args:
        options: The values of `--replace`. Each is split at its first "=".

    Raises:
        UserError: If a value has no "=", has a blank OLD, or contradicts another.
    """

    def __init__(self, options: Sequence[str]) -> None:
        self.replacements: dict[str, str] = {}
        for option in options:
            old, separator, new = map(normalize_text, option.partition("="))
            if not old or not separator:
                raise UserError(f"--replace takes OLD=NEW, such as car=vehicle, not {option!r}")
            if self.replacements.setdefault(old, new) != new:
                raise UserError(
                    f"--replace gives {old!r} both {self.replacements[old]!r} and {new!r}"
                )
        self.missing_phrases = list(self.replacements)
        self.first_text = ""
        self.line_count = 0

    def replace_words(
        self, translator: Translator, translations: list[Translation]
    ) -> list[Translation]:
        """Return the next `translations` with the replacements applied."""
        from spiral_keras.decoding.editing import edit_translations
        from spiral_keras.decoding.replacement import find_replacements

        if not self.replacements:
            return translations
        edits = []
        for translation in translations:
            edits_by_phrase = find_replacements(translation.text, self.replacements)
            edits.append(list(itertools.chain(*edits_by_phrase.values())))
            self.missing_phrases = [x for x in self.missing_phrases if x not in edits_by_phrase]
            self.first_text = self.first_text or translation.text
            self.line_count += 1
        return edit_translations(translator, translations, edits)

    def check_all_found(self) -> None:
        """Raise `UserError` if the translations so far lack the OLD of some replacement."""
        if not self.missing_phrases or not self.line_count:
            return
        location = f"not in the translation {self.first_text!r}"
        if self.line_count > 1:
            location = (
                f"in none of the {self.line_count:,} translations; the first is {self.first_text!r}"
            )
        raise UserError(f"cannot replace {self.missing_phrases[0]!r}: it is {location}")
