"""A temporary space after opening tags, quotes and brackets, inserted for tokenization.

A subword token includes the space before its word. In "(dogs)" the word is therefore split into
rare tokens that a small model does not know, whereas in "( dogs)" it has its usual tokens.
"""

import re

from spiral_keras.text.protected_spans import TAG_CONTENT

OPENING_PUNCTUATION = '„“"‚‘(['
_OPENING_CHARACTER = rf"(?<!\S)[{re.escape(OPENING_PUNCTUATION)}]"
_UNSPACED_TAG = re.compile(rf"<{TAG_CONTENT}>(?=\w)")
_UNSPACED_PUNCTUATION = re.compile(rf"{_OPENING_CHARACTER}(?=\w)")
_SPACED_PUNCTUATION = re.compile(rf"{_OPENING_CHARACTER} (?=\w)")


def insert_tag_spaces(text: str, marks: bool = True) -> str:
    """Insert a space between each opening tag and the word that follows it.

    Args:
        text: Normalized text.
        marks: Whether to insert one after `OPENING_PUNCTUATION` too.

    Returns:
        The text to tokenize.
    """
    text = _UNSPACED_TAG.sub(r"\g<0> ", text)
    if marks:
        text = _UNSPACED_PUNCTUATION.sub(r"\g<0> ", text)
    return text


def has_unspaced_punctuation(text: str) -> bool:
    """Return whether a word directly follows an opening quote or bracket in `text`."""
    return bool(_UNSPACED_PUNCTUATION.search(text))


def find_inserted_spaces(translation: str) -> list[int]:
    """Return the offsets of the spaces between an opening quote or bracket and a word."""
    return [match.end() - 1 for match in _SPACED_PUNCTUATION.finditer(translation)]
