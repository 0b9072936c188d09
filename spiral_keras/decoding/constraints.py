"""Lexical constraints: phrases that a translation must contain."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from spiral_keras.data.tokenizer import Tokenizer
from spiral_keras.errors import UserError
from spiral_keras.text.spacing import OPENING_PUNCTUATION

CLOSING_PUNCTUATION = '.,;:!?…)]"”»।؟،'
TAG_OR_EMOJI = "[<\u2100-\u2bff\U00010000-\U0002ffff]"  # The first character of either.
_WORD_START = rf"(?<![^\s{re.escape(OPENING_PUNCTUATION)}>])"
_WORD_END = rf"(?=[{re.escape(CLOSING_PUNCTUATION)}]*(?:(?!\S)|{TAG_OR_EMOJI}))"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


class Constraint(NamedTuple):
    """A phrase that the translation must contain.

    Attributes:
        text: The phrase.
        tokens: Its token ids.
        capitalized_tokens: For a lowercase phrase, its ids at the start of a sentence.
        ends_word: Whether its last word must be complete: "dumping" does not contain "dump".
        source_tokens: The ids of the source term that it translates, if that is known.
        is_attached: Whether it follows the previous token without a space.
    """

    text: str
    tokens: tuple[int, ...]
    capitalized_tokens: tuple[int, ...] = ()
    ends_word: bool = False
    source_tokens: tuple[int, ...] = ()
    is_attached: bool = False

    @classmethod
    def encode(cls, tokenizer: Tokenizer, text: str, is_attached: bool = False) -> Constraint:
        """Tokenize a non-empty phrase.

        Raises:
            UserError: If the vocabulary cannot represent `text`.
        """
        is_attached = is_attached or is_unspaced_script(text[0])
        tokens = encode_fragment(tokenizer, text, is_attached)
        if tokenizer.decode(tokens) != text:
            raise UserError(
                f"the phrase {text!r} has a word or character outside the model's vocabulary"
            )
        capitalized = capitalize_phrase(text)
        capitalized_tokens = encode_fragment(tokenizer, capitalized)
        if capitalized == text or tokenizer.decode(capitalized_tokens) != capitalized:
            capitalized_tokens = ()
        ends_word = not is_unspaced_script(text[-1])
        return cls(text, tokens, capitalized_tokens, ends_word, is_attached=is_attached)

    @classmethod
    def encode_span(cls, tokenizer: Tokenizer, sentence: str, start: int, end: int) -> Constraint:
        """Tokenize `sentence[start:end]`, which keeps its spacing, as "<b>" or the 5 of "5%"."""
        is_attached = bool(sentence[start - 1 : start].strip())
        constraint = cls.encode(tokenizer, sentence[start:end], is_attached)
        ends_word = bool(re.match(_WORD_END, sentence[end:]))
        return constraint._replace(capitalized_tokens=(), ends_word=ends_word)

    def occurs_in(self, text: str) -> bool:
        """Return whether `text` satisfies this constraint."""
        return bool(re.search(self.pattern, text))

    @property
    def pattern(self) -> str:
        """A regular expression that matches each occurrence of this constraint."""
        start_pattern = "" if self.is_attached else _WORD_START
        end_pattern = _WORD_END if self.ends_word else ""
        anywhere = start_pattern + re.escape(self.text)
        sentence_initial = "^" + re.escape(capitalize_phrase(self.text))
        return f"(?:{anywhere}|{sentence_initial}){end_pattern}"


def encode_fragment(tokenizer: Tokenizer, text: str, is_attached: bool = False) -> tuple[int, ...]:
    """Tokenize `text`, without a leading word boundary if `is_attached` and the tokenizer can."""
    if is_attached:
        # The first two tokens are the word boundary and the line feed, which never merge.
        tokens = tokenizer.encode("\n" + text)[2:]
        if tokens:
            return tuple(tokens)
    return tuple(tokenizer.encode(text))


def remove_redundant_constraints(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
    """Drop each constraint that another implies, as "big dog" implies "dog"."""
    by_text: dict[str, Constraint] = {}
    for constraint in constraints:
        by_text.setdefault(constraint.text, constraint)
    retained = []
    for text, constraint in by_text.items():
        if not any(other != text and constraint.occurs_in(other) for other in by_text):
            retained.append(constraint)
    return tuple(retained)


def count_met_constraints(constraints: Iterable[Constraint], text: str) -> Counter[str]:
    """Count by phrase the `constraints` that `text` meets. As in a search, none may overlap."""
    counts: Counter[str] = Counter()
    for constraint in sorted(constraints, key=lambda constraint: -len(constraint.text)):
        text, count = re.subn(constraint.pattern, "\0", text, count=1)
        counts[constraint.text] += count
    return counts


def capitalize_phrase(text: str) -> str:
    """Return `text` as it would start a sentence. A word such as "iPhone" is unchanged."""
    first_word = text.split(" ")[0]
    return text[0].upper() + text[1:] if first_word.islower() else text


def is_unspaced_script(character: str) -> bool:
    """Return whether the character's script has no spaces between words."""
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
