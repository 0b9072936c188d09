"""Glossary matching: finds the source terms in a sentence and their required translations."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from spiral_keras.errors import UserError
from spiral_keras.text.alphabet import APOSTROPHES
from spiral_keras.text.normalization import normalize_text

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces between words.
_UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# `\w` does not match combining accents or Indic vowel signs.
_WORD_CHARACTER = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]"
# A contraction is one token. A possessive ("driver's") and an elision ("l'eau") are not.
_CONTRACTION = (
    r"(?i:\w+'(?:t|ll|re|ve|d|m)|o'clock"
    r"|(?:it|he|she|let|that|there|here|what|who|where|how|geht|gibt)'s)\b"
)
# Any other token is a word, a punctuation character or one character of an unspaced script.
_TOKEN = re.compile(rf"{_CONTRACTION}|(?:(?![_{_UNSPACED_SCRIPTS}]){_WORD_CHARACTER})+|\S")
_TO_STRAIGHT_APOSTROPHE = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))
_DOTTED_AND_DOTLESS_I = str.maketrans("İı", "ii")


class TermOccurrence(NamedTuple):
    """A term at `sentence[start:end]`, with its two forms as the glossary spells them."""

    start: int
    end: int
    source: str
    target: str


class _Entry(NamedTuple):
    tokens: list[str]
    source: str
    target: str


class Glossary:
    """Source terms, each with the target term that a translation must contain.

    A source term matches whole words, with any form of apostrophe. Each of its words also matches
    in capitals, and a lowercase word matches in any case.

    Args:
        terms: A mapping from source terms to target terms.

    Raises:
        UserError: If a term is blank or is not a string.
    """

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms: dict[tuple[str, ...], str] = {}
        self._entries: dict[tuple[str, ...], list[_Entry]] = defaultdict(list)
        for source, target in terms.items():
            if not (_is_valid_term(source) and _is_valid_term(target)):
                raise UserError(
                    "a glossary must map source terms to target terms, and none may be blank; "
                    f"got {source!r}: {target!r}"
                )
            source, target = normalize_text(source), normalize_text(target)
            tokens = _TOKEN.findall(source.translate(_TO_STRAIGHT_APOSTROPHE))
            self.terms[tuple(tokens)] = target
            self._entries[tuple(map(_fold_case, tokens))].append(_Entry(tokens, source, target))
        self._term_lengths = sorted({len(tokens) for tokens in self.terms}, reverse=True)

    def find_terms(self, sentence: str) -> list[tuple[str, str]]:
        """Return the source term as written and the target term of each of `find_occurrences`."""
        return [(sentence[x.start : x.end], x.target) for x in self.find_occurrences(sentence)]

    def find_occurrences(self, sentence: str, ignore_case: bool = False) -> list[TermOccurrence]:
        """Find the glossary's terms in `sentence`. Overlaps resolve to the leftmost longest term.

        Args:
            sentence: Normalized source text.
            ignore_case: Whether a capitalized term also matches in lowercase.

        Returns:
            Every occurrence, from left to right.
        """
        matches = list(_TOKEN.finditer(sentence.translate(_TO_STRAIGHT_APOSTROPHE)))
        tokens = [match[0] for match in matches]
        keys = tuple(map(_fold_case, tokens))
        occurrences = []
        start = 0
        while start < len(tokens):
            end = start + 1
            for length in self._term_lengths:
                entries = self._entries.get(keys[start : start + length])
                entry = entries and _select_entry(
                    entries, tokens[start : start + length], ignore_case
                )
                if entry:
                    end = start + len(entry.tokens)
                    offsets = matches[start].start(), matches[end - 1].end()
                    occurrences.append(TermOccurrence(*offsets, entry.source, entry.target))
                    break
            start = end
        return occurrences


def _select_entry(entries: list[_Entry], tokens: list[str], ignore_case: bool) -> _Entry | None:
    """Of the entries that equal `tokens` but for case, return the exact one, or one that fits."""
    for entry in sorted(entries, key=lambda entry: entry.tokens != tokens):
        if all(
            token == expected
            or expected.islower()
            or token.replace("ß", "").isupper()
            or token == expected[0].upper() + expected[1:]
            or (ignore_case and not expected.isupper())
            for token, expected in zip(tokens, entry.tokens, strict=True)
        ):
            return entry
    return None


def _fold_case(token: str) -> str:
    return token.translate(_DOTTED_AND_DOTLESS_I).casefold()


def _is_valid_term(term: object) -> bool:
    return isinstance(term, str) and bool(normalize_text(term))
