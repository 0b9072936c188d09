"""Ours: converts the decimal and grouping marks of numbers between two languages' conventions."""

import functools
import re
from typing import NamedTuple

from spiral_keras.text.languages import get_language_code

_DIGIT_SEQUENCE = re.compile(r"[0-9]+(?:(?:[.,:]|[ '’](?=[0-9]{3}(?![0-9])))[0-9]+)*")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])(?:\.|$)){4}")
_LABEL = re.compile(
    r"(?:\b(?:versions?|release|update|build|firmware|section|chapter|paragraph|clause|figure|fig\."
    r"|table|step|exercise|item|kapitel|abschnitt|absatz|abbildung|abb\.|tabelle|aufgabe|nr\.|no\.)"
    r"|§) ?$",
    re.IGNORECASE,
)
# A product name, as in "with Python 3.12" or "iOS 17.2". A first word is capitalized anyway.
_PRODUCT_NAME = re.compile(r"(?:[\w,] [A-Z]|\b[a-zA-Z]+[A-Z])[\w+#]* $")
_FIRST_WORD = re.compile(r"\W*[A-Z]\w* ")
_VERB_OR_END = re.compile(r" (?:is|was|has|had|will|can|does|and|or)\b|[,:]|$")
_TIME = re.compile(r"(?:[01]?[0-9]|2[0-3])\.[0-5][0-9]")
_TIME_SUFFIX = re.compile(r" ?(?:[ap]\.?m\b|o['’]clock|Uhr)", re.IGNORECASE)
_TIME_PREPOSITION = re.compile(r"\b(?:at|until|till) $", re.IGNORECASE)
_AFTER_TIME = re.compile(r"\W*$|,| (?:on|in|and|to|today|tomorrow|tonight|every|sharp)\b")


class NumberMarks(NamedTuple):
    """A language's decimal mark and digit grouping mark."""

    decimal: str
    group: str


@functools.cache
def get_number_marks(language: str) -> NumberMarks | None:
    """Return the marks of a language tag or name, such as "de-CH", or None if it is unknown."""
    from babel import Locale, UnknownLocaleError, numbers

    code = get_language_code(language)
    for identifier in (language.replace("-", "_"), code) if code else ():
        try:
            locale = Locale.parse(identifier)
        except (UnknownLocaleError, ValueError):
            continue
        return NumberMarks(numbers.get_decimal_symbol(locale), numbers.get_group_symbol(locale))
    return None


def convert_number(text: str, start: int, end: int, languages: tuple[str, str]) -> str:
    """Return the number `text[start:end]` as the target language writes it.

    Args:
        text: The sentence, whose other words identify versions and times.
        start: The offset of a protected span of the kind "number".
        end: Its end offset.
        languages: The source and the target language.

    Returns:
        The span with its marks converted. It is unchanged if a language is unknown, or if it is a
        version, a date, a time or anything else that is not a number in the source language.
    """
    span = text[start:end]
    if span.isdigit():
        return span
    source_marks, target_marks = map(get_number_marks, languages)
    if not source_marks or not target_marks or _is_label(text[:start], span, text[end:]):
        return span

    # Normalization has turned no-break spaces into spaces. Any language may group with them.
    source_groups = " " if source_marks.group.isspace() else source_marks.group
    if source_groups in "'’":
        source_groups = "'’"
    number_pattern = (
        rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{source_groups} ][0-9]{{3}})+)"
        rf"(?:{re.escape(source_marks.decimal)}[0-9]+)?"
    )
    table = dict.fromkeys(source_groups, target_marks.group)
    table[source_marks.decimal] = target_marks.decimal

    def convert_match(match: re.Match[str]) -> str:
        if not re.fullmatch(number_pattern, match[0]):
            return match[0]
        return "".join(table.get(character, character) for character in match[0])

    return _DIGIT_SEQUENCE.sub(convert_match, span)


def _is_label(before: str, span: str, after: str) -> bool:
    """Return whether `span` only looks like a number, as in "version 2.5" or "at 5.30 pm"."""
    before = before[-40:]
    if span.startswith("§") or (span.count(".") == 3 and _IP_ADDRESS.fullmatch(span)):
        return True
    if not re.fullmatch(r"[0-9.–-]+", span):  # It has a comma, a unit or a currency.
        return False
    if _LABEL.search(before):
        return True
    if _TIME.fullmatch(re.split("[–-]", span)[-1]):
        is_after_preposition = _TIME_PREPOSITION.search(before) and _AFTER_TIME.match(after)
        if is_after_preposition or _TIME_SUFFIX.match(after):
            return True
    if re.search(r"\.[0-9]{3}", span):  # German capitalizes nouns: "die Stadt 12.400 Einwohner".
        return False
    is_first_word = _FIRST_WORD.fullmatch(before) and _VERB_OR_END.match(after)
    return bool(is_first_word or _PRODUCT_NAME.search(before))
