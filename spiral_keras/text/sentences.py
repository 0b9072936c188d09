"""Sentence splitting and joining.

The sentencex library proposes the boundaries. The patterns here correct its frequent errors.
"""

import random
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import sentencex

from spiral_keras.text.languages import get_language_code
from spiral_keras.text.markdown import get_line_markers
from spiral_keras.text.protected_spans import match_protected_spans

SENTENCE_SAMPLE_SIZE = 2000  # The number of sentences from which a corpus is characterized.

_HAN_KANA = "\u3040-\u30ff\u3400-\u9fff"
_LETTER = re.compile(r"[^\W\d_]")
# Common words that sentencex treats as abbreviations: "me." (Maine), "mich." (Michigan).
_FALSE_ABBREVIATION = re.compile(r"\b(?:me|no|ill|art|may|miss|OK|mich|mag|Art|Bart)(?=\. \D)")
# A digit can start a sentence, unless it follows a short word, as in "fig. 3".
_SENTENCE_INITIAL_DIGIT = re.compile(r"(?:(?<=[^\W\d]{5}\. )|(?<=[?!] ))\d")
_CHARACTER_AFTER_FINAL_PUNCTUATION = re.compile(r"(?:(?<=[^.\d]\. )|(?<=[?!] ))\w")
_TEXT_BETWEEN_QUOTES = re.compile(r"""[^"'„“”‚‘’«»「」『』()]+""")
# A boundary follows a space, except in Chinese and Japanese. "」と" continues after a quotation.
_VALID_BOUNDARY = re.compile(
    rf"(?<= )|(?<=[。！？])|(?<=[。！？][”’」』）])(?!と)|(?<=[.!?])[{_HAN_KANA}]"
)
_MARKUP_AFTER_SENTENCE = re.compile(r"(?<=[^\W\d]{3}[.!?])(?:[*_~]|</\w+>)+ ")
_NAME_INITIAL = re.compile(r"(?<!\S)[A-HJ-Z]\. ")
# German capitalizes nouns ("19. Jahrhundert"), so only a function word marks a new sentence.
_GERMAN_ORDINAL = re.compile(
    r"(?<![^ („])\d{1,3}\. (?!(?:Ich|Du|Er|Sie|Es|Wir|Ihr|Man|Der|Die|Das|Eine?|[MDS]eine?"
    r"|Und|Aber|Dann|Da|Wer|Wie|Was|Wo|Wann|Warum|Im|In|Am)\b)(?=\w)"
)
# Matched against two adjacent sentences with a line feed between them.
_UNSPACED_BOUNDARY = re.compile(rf"\S[。！？][”’」』）]*\n|[{_HAN_KANA}][.!?]?\n[{_HAN_KANA}]")


def has_letters(text: str) -> bool:
    """Return whether `text` contains a letter of any script."""
    return any(map(str.isalpha, text))


def split_sentences(line: str, language: str) -> list[str]:
    """Split a line into sentences.

    Args:
        line: Normalized text.
        language: A language tag or name. English rules apply to an unknown language.

    Returns:
        The sentences. They are slices of `line`, so only the spaces between them are lost.
    """
    language_code = get_language_code(language) or "en"
    masked_line = _mask_ambiguous_characters(line)
    candidates = _propose_boundaries(masked_line, language_code)
    candidates.update(match.end() for match in _MARKUP_AFTER_SENTENCE.finditer(line))
    if candidates:
        candidates.difference_update(range(len(get_line_markers(line)) + 1))
        for match in match_protected_spans(line):
            candidates.difference_update(range(match.start() + 1, match.end()))
    candidates -= {match.end() for match in _NAME_INITIAL.finditer(line)}
    if language_code == "de":
        candidates -= {match.end() for match in _GERMAN_ORDINAL.finditer(line)}

    boundaries = [
        position
        for position in sorted(candidates)
        if _VALID_BOUNDARY.match(line, position) and not _precedes_lowercase(masked_line, position)
    ]
    sentences = [line[start:end].strip() for start, end in pairwise([0, *boundaries, len(line)])]
    return [sentence for sentence in sentences if sentence]


def join_sentences(sentences: Sequence[str]) -> str:
    """Join the non-empty `sentences` with spaces, or without them in Chinese and Japanese."""
    parts: list[str] = []
    for sentence in filter(None, sentences):
        if parts and not _UNSPACED_BOUNDARY.search(f"{parts[-1]}\n{sentence}"):
            parts.append(" ")
        parts.append(sentence)
    return "".join(parts)


def is_paragraph_corpus(sources: Sequence[str], language: str) -> bool:
    """Return whether most of a sample of `sources`, in `language`, contain several sentences."""
    sample_size = min(len(sources), SENTENCE_SAMPLE_SIZE)
    paragraph_count = 0
    for index in random.Random(0).sample(range(len(sources)), sample_size):
        sentences = split_sentences(sources[index], language)
        if sum(map(has_letters, sentences)) > 1:
            paragraph_count += 1
    return paragraph_count > sample_size / 2


def _mask_ambiguous_characters(line: str) -> str:
    """Replace the characters that mislead sentencex, preserving every character offset."""
    masked = _FALSE_ABBREVIATION.sub(lambda match: match[0][0].ljust(len(match[0]), "q"), line)
    masked = _SENTENCE_INITIAL_DIGIT.sub("Q", masked)
    if line.islower():  # sentencex requires a capital letter at the start of a sentence.
        masked = _CHARACTER_AFTER_FINAL_PUNCTUATION.sub(lambda match: match[0].upper()[0], masked)
    return masked


def _propose_boundaries(line: str, language_code: str) -> set[int]:
    """Return the offsets at which sentencex ends a sentence inside `line`."""
    # sentencex never splits inside a quotation, so each quotation is also segmented separately.
    segments = {(0, line)}
    segments.update((match.start(), match[0]) for match in _TEXT_BETWEEN_QUOTES.finditer(line))
    boundaries = set()
    for offset, segment in segments:
        for end in accumulate(map(len, sentencex.segment(language_code, segment))):
            if end < len(segment):
                boundaries.add(offset + end)
    return boundaries


def _precedes_lowercase(line: str, position: int) -> bool:
    """Return whether the next letter after `position` is lowercase, as in "well ... maybe"."""
    letter = _LETTER.search(line, position, position + 10)
    return letter is not None and letter[0].islower()
