"""Ours: a sentence whose protected spans are replaced by placeholders, and their restoration.

A placeholder is a two-digit number, or a short tag for markup. Models copy both far more reliably
than the spans that they stand for. `masking` chooses them.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spiral_keras.special_tokens import SPECIAL_PIECES, UNKNOWN
from spiral_keras.text.alphabet import DOUBLE_QUOTES
from spiral_keras.text.edits import Edit, apply_edits
from spiral_keras.text.spacing import find_inserted_spaces, insert_tag_spaces

# Matches every placeholder. A longer number, such as "47:00", is one match and so is not "47".
PLACEHOLDER = re.compile(r"</?[a-z]+>|[0-9]+(?:[.,:][0-9]+)*")
_ORDINAL_SUFFIX = re.compile(r"(?:st|nd|rd|th)\b")
_FUSED_LETTERS = re.compile(r"(?<=[0-9])(?!(?:st|nd|rd|th|s|er|ern|[ap]m)\b)[a-z]+")
_LATIN_LETTER = re.compile("[A-Za-zÀ-ɏ]")
_UNKNOWN_WORD = re.compile(re.escape(SPECIAL_PIECES[UNKNOWN]))
_FINAL_PUNCTUATION = re.compile(r"[.!?。！？\"“” ]*$")


class Placeholder(NamedTuple):
    """One protected span.

    Attributes:
        symbol: What the model reads and generates. A short integer is its own symbol.
        source: The span as the source has it.
        text: The span as the translation has it.
        joins_left: Whether the span follows a word without a space, as a closing tag does.
        joins_right: Whether a word follows it without a space.
        opening_symbol: For closing markup, the symbol of the markup that it closes.
    """

    symbol: str
    source: str
    text: str
    joins_left: bool = False
    joins_right: bool = False
    opening_symbol: str = ""

    @property
    def spaced_symbol(self) -> str:
        """The symbol, with the spaces that keep it from merging with an adjacent word."""
        has_left_space = self.joins_left and not self.symbol.startswith("</")
        return " " * has_left_space + self.symbol + " " * self.joins_right


class PlaceholderErrors(NamedTuple):
    """The faults of one translation. Tuples compare by the most serious kind first."""

    missing_count: int
    repeated_count: int
    # Markup that is reversed, empty or overlapping, a lone quote, or a number fused with letters.
    malformed_count: int


@dataclasses.dataclass(frozen=True)
class MaskedText:
    """A source sentence as the model reads it.

    Attributes:
        text: The sentence with placeholders.
        placeholders: Its placeholders, from left to right.
        prefix: What precedes the sentence and its translation, such as a list marker.
        suffix: What follows both, such as an emoji.
        required_text: The glossary's target terms, whose numbers occur besides the source's.
        has_inserted_spaces: Whether `text` has a space added after an opening quote or bracket.
    """

    text: str
    placeholders: tuple[Placeholder, ...] = ()
    prefix: str = ""
    suffix: str = ""
    required_text: str = ""
    has_inserted_spaces: bool = False

    @property
    def needs_restoration(self) -> bool:
        return bool(self.placeholders or self.prefix or self.suffix or self.has_inserted_spaces)

    def restore(self, translation: str) -> str:
        """Return the model's `translation` with each protected span in it exactly once."""
        return self.prefix + apply_edits(translation, self.list_edits(translation)) + self.suffix

    def restore_phrase(self, phrase: str) -> str:
        """Undo `mask_phrase`."""
        matches, _ = self._match_placeholders(phrase)
        placeholders = tuple(self.placeholders[index] for index in sorted(matches))
        return MaskedText(phrase, placeholders).restore(phrase)

    def count_errors(self, translation: str) -> PlaceholderErrors:
        """Count the placeholders that the model's `translation` has lost, repeated or misplaced."""
        matches, repeats = self._match_placeholders(translation)
        ranges = [
            (matches[opening].end(), matches[closing].start())
            for opening, closing in self._list_pairs(matches)
        ]
        malformed_count = sum(not translation[start:end].strip() for start, end in ranges)
        for first, second in itertools.combinations(sorted(ranges), 2):
            malformed_count += second[0] < first[1] < second[1]
        for match in matches.values():  # As in "1ses", but not in "6th" or "1990s".
            is_fused = _FUSED_LETTERS.match(translation, match.end())
            malformed_count += bool(is_fused and match[0] + is_fused[0] not in self.text)
        malformed_count += _count_quotes(translation) % 2 > _count_quotes(self.text) % 2
        return PlaceholderErrors(
            len(self.placeholders) - len(matches), len(repeats), malformed_count
        )

    def list_edits(self, translation: str) -> list[Edit]:
        """Return the edits that restore `translation`, without the prefix and the suffix.

        Where the model and the constrained search have both failed, a repeated placeholder is
        deleted, and a missing span replaces an [UNK] or else ends the sentence.
        """
        matches, repeats = self._match_placeholders(translation)
        ranges = {index: match.span() for index, match in matches.items()}
        unknown_ranges = (match.span() for match in _UNKNOWN_WORD.finditer(translation))
        final_punctuation = _FINAL_PUNCTUATION.search(translation)
        sentence_end = final_punctuation.start() if final_punctuation else len(translation)
        for index in range(len(self.placeholders)):
            if index not in ranges:
                ranges[index] = next(unknown_ranges, (sentence_end, sentence_end))
        for opening, closing in self._list_pairs(ranges):
            ranges[opening], ranges[closing] = sorted([ranges[opening], ranges[closing]])

        edits = []
        deleted_spaces = set(find_inserted_spaces(translation) if self.has_inserted_spaces else ())
        for match in repeats:
            edits.append(Edit(*match.span(), ""))
            deleted_spaces.add(match.start() - 1 if match.start() else match.end())
        is_joined = False  # Whether the previous span joins the text on its right.
        for index in sorted(ranges, key=lambda index: (ranges[index], index)):
            placeholder, (start, end) = self.placeholders[index], ranges[index]
            text = placeholder.text
            needs_space = start == end or _LATIN_LETTER.fullmatch(translation, start - 1, start)
            if needs_space and start > 0 and not placeholder.joins_left and not is_joined:
                text = " " + text
            if text != translation[start:end]:
                # A date is not an ordinal, although "am 47." can become "on the 47th".
                ordinal_suffix = _ORDINAL_SUFFIX.match(translation, end)
                edits.append(Edit(start, ordinal_suffix.end() if ordinal_suffix else end, text))
            if placeholder.joins_left:
                deleted_spaces.add(start - 1)
            if placeholder.joins_right:
                deleted_spaces.add(end)
            is_joined = placeholder.joins_right and end == sentence_end
        for position in deleted_spaces:
            if position >= 0 and translation[position : position + 1] == " ":
                edits.append(Edit(position, position + 1, ""))
        return edits

    def mask_target(self, target: str) -> str:
        """Undo `restore`: return a translation as the model would generate it."""
        masked = self.mask_phrase(target.removeprefix(self.prefix).removesuffix(self.suffix))
        return insert_tag_spaces(masked, marks=self.has_inserted_spaces)

    def mask_phrase(self, target: str) -> str:
        """Replace the protected spans in a part of a translation with their placeholders."""
        edits: list[Edit] = []
        # Longer spans come first, so that "5 kg" is not found inside "2.5 kg".
        for placeholder in sorted(self.placeholders, key=lambda x: -len(x.text)):
            for match in compile_span_pattern(placeholder.text).finditer(target):
                if not any(edit.overlaps(*match.span()) for edit in edits):
                    edits.append(Edit(*match.span(), placeholder.spaced_symbol))
                    break
        return " ".join(apply_edits(target, edits).split())

    def with_source_spans(self) -> MaskedText:
        """Return a copy that restores `text` to the source, whose numbers are not converted."""
        placeholders = tuple(x._replace(text=x.source) for x in self.placeholders)
        return dataclasses.replace(self, placeholders=placeholders)

    def split(self, texts: Sequence[str]) -> list[MaskedText]:
        """Return the masked text of each of `texts`, which are consecutive parts of `text`."""
        parts = []
        remaining = list(self.placeholders)
        for index, text in enumerate(texts):
            is_last = index == len(texts) - 1
            part = dataclasses.replace(self, placeholders=tuple(remaining))
            matches, _ = part._match_placeholders(text)
            owned = [x for i, x in enumerate(remaining) if is_last or i in matches]
            remaining = [x for i, x in enumerate(remaining) if i not in matches]
            prefix, suffix = self.prefix * (index == 0), self.suffix * is_last
            parts.append(
                dataclasses.replace(
                    self, text=text, placeholders=tuple(owned), prefix=prefix, suffix=suffix
                )
            )
        return parts

    def _match_placeholders(
        self, text: str
    ) -> tuple[dict[int, re.Match[str]], list[re.Match[str]]]:
        """Return the match of each placeholder that `text` has, by index, and the surplus ones."""
        indices_by_symbol = defaultdict(list)
        for index, placeholder in enumerate(self.placeholders):
            indices_by_symbol[placeholder.symbol].append(index)
        required_symbols = PLACEHOLDER.findall(self.required_text)
        matches = {}
        repeats = []
        for match in PLACEHOLDER.finditer(text):
            indices = indices_by_symbol.get(match[0])
            if indices:
                matches[indices.pop(0)] = match
            elif match[0] in required_symbols:
                required_symbols.remove(match[0])
            elif indices is not None:
                repeats.append(match)
        return matches, repeats

    def _list_pairs(self, indices: Collection[int]) -> list[tuple[int, int]]:
        """Return the opening and the closing index of each pair of markup among `indices`."""
        index_by_symbol = {self.placeholders[index].symbol: index for index in indices}
        return [
            (index_by_symbol[self.placeholders[index].opening_symbol], index)
            for index in indices
            if self.placeholders[index].opening_symbol in index_by_symbol
        ]


def _count_quotes(text: str) -> int:
    return sum(map(text.count, DOUBLE_QUOTES))


def compile_span_pattern(span: str) -> re.Pattern[str]:
    """Return a pattern that finds `span`, but not as a part of a longer number or word."""
    start = r"(?<![0-9A-Za-z])(?<![0-9][.,:])" if span[0].isalnum() else ""
    end = r"(?![.,:]?[0-9])" if span[-1].isdigit() else r"(?![a-z])" if span[-1].isalpha() else ""
    return re.compile(start + re.escape(span) + end)
