"""Applies Excel number formats, because a workbook stores "50%" as 0.5 and a date as a number.

Excel takes its separators and its short date format from the reader's locale, which the file does
not record. This module uses a decimal point, a comma between thousands and ISO short dates.
"""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

type CellValue = bool | int | float | date | time | timedelta

# The names that openpyxl gives to the built-in formats that depend on the locale.
_LOCALE_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_FORMAT_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|y+|m+|d+|h+|s+|e[+-]0+|.', re.IGNORECASE
)
_COLOR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.I)
_CURRENCY_AND_LOCALE = re.compile(r"\[\$([^-\]]*)(?:-(.*))?\]")
_ENGLISH_LOCALE = re.compile(r"[0-9a-f]*09|en(-\w+)?", re.IGNORECASE)
# Integer digits, then optional decimal places, then an optional exponent.
_DIGIT_PATTERN = re.compile(r"([#0?]+(?:,[#0?]+)*)(?:\.([#0?]+))?(?:[Ee]\+(0+))?")
_DIGIT_TOKEN = re.compile(r"[#0?]|[Ee][+-]0+")
_LITERAL_CHARACTERS = " $€£¥%+-/():.,'"
_DATE_DIRECTIVES = {
    "yy": "%y", "yyyy": "%Y", "m": "%m", "mm": "%m", "mmm": "%b", "mmmm": "%B",
    "d": "%d", "dd": "%d", "ddd": "%a", "dddd": "%A", "s": "%S", "ss": "%S", "am/pm": "%p",
}  # fmt: skip


class UnsupportedFormatError(ValueError):
    """The number format uses a feature that is not implemented, such as fractions."""


def format_cell_value(value: CellValue, number_format: str) -> str:
    """Return the text that Excel displays for a cell.

    Args:
        value: The cell's value, as openpyxl reads it.
        number_format: The cell's format code, such as "0.0%" or "dd.mm.yyyy".

    Raises:
        UnsupportedFormatError: For fractions, conditions, durations, scaling by thousands, digits
            interleaved with text, and month or weekday names in a language other than English.
    """
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, timedelta):
        raise UnsupportedFormatError(number_format)
    sections = _split_sections(_LOCALE_DATE_FORMATS.get(number_format, number_format))
    if isinstance(value, date | time):
        return _format_date(value, sections[0])

    # The sections apply to positive numbers, negative numbers and zero, in that order.
    if value < 0:
        if len(sections) > 1 and sections[1] != ["@"]:
            return _format_number(-value, sections[1])
        return "-" + _format_number(-value, sections[0])
    if value == 0 and len(sections) > 2:
        return _format_number(value, sections[2])
    return _format_number(value, sections[0])


def _split_sections(number_format: str) -> list[list[str]]:
    """Return the tokens of each semicolon-separated section of `number_format`."""
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _format_literal(token: str) -> str:
    """Return the text of a token that does not depend on the cell's value."""
    if token.startswith('"'):
        return token[1:-1]
    if token.startswith("\\"):
        return token[1:]
    if token.startswith(("_", "*")) or _COLOR.fullmatch(token):  # Padding and color are not text.
        return ""
    if currency := _CURRENCY_AND_LOCALE.fullmatch(token):
        return currency[1]
    if token in _LITERAL_CHARACTERS:
        return token
    raise UnsupportedFormatError(token)


def _format_number(value: float, tokens: list[str]) -> str:
    """Format a non-negative `value`, which Excel keeps to 15 significant digits."""
    number = Decimal(f"{value:.15g}") * 100 ** tokens.count("%")
    positions = [index for index, token in enumerate(tokens) if _DIGIT_TOKEN.fullmatch(token)]
    if not positions:
        general = f"{number.normalize():f}"
        return "".join(
            general if token.lower() in ("general", "@") else _format_literal(token)
            for token in tokens
        )

    start, end = positions[0], positions[-1] + 1
    pattern = _DIGIT_PATTERN.fullmatch("".join(tokens[start:end]))
    # A trailing comma scales by 1,000. A leading point has no integer digits.
    if not pattern or tokens[end : end + 1] == [","] or tokens[:start][-1:] == ["."]:
        raise UnsupportedFormatError("".join(tokens))
    prefix = "".join(map(_format_literal, tokens[:start]))
    suffix = "".join(map(_format_literal, tokens[end:]))
    return prefix + _format_digits(number, *pattern.groups(default="")) + suffix


def _format_digits(
    number: Decimal, integer_pattern: str, decimal_pattern: str, exponent_pattern: str
) -> str:
    """Format `number`. In each pattern, "0" is a required digit and "#" an optional one."""
    decimal_count = len(decimal_pattern)
    with localcontext(rounding=ROUND_HALF_UP):
        if exponent_pattern:
            if integer_pattern != "0":  # Engineering notation.
                raise UnsupportedFormatError(integer_pattern)
            mantissa, exponent = f"{number:.{decimal_count}E}".split("E")
            power = int(exponent) if number else 0
            return f"{mantissa}E{power:+0{len(exponent_pattern) + 1}d}"
        integer, _, decimals = f"{number:.{decimal_count}f}".partition(".")

    integer = integer.lstrip("0").zfill(integer_pattern.count("0"))
    if "," in integer_pattern:
        integer = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", integer)
    if not decimal_pattern:
        return integer
    return f"{integer}.{decimals.rstrip('0').ljust(decimal_pattern.count('0'), '0')}"


def _format_date(value: date | time, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    locales = [match[2] for match in map(_CURRENCY_AND_LOCALE.fullmatch, tokens) if match]
    is_english = all(_ENGLISH_LOCALE.fullmatch(locale) for locale in locales if locale)
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)

    parts = []
    for index, code in enumerate(codes):
        if code in ("h", "hh"):
            directive = "%I" if "am/pm" in codes else "%H"
        elif code in ("m", "mm") and _is_minute_code(codes, index):
            directive = "%M"
        elif code in _DATE_DIRECTIVES:
            directive = _DATE_DIRECTIVES[code]
        else:
            parts.append(_format_literal(tokens[index]))
            continue
        text = value.strftime(directive)
        if text.isalpha() and not is_english:
            raise UnsupportedFormatError("".join(tokens))
        parts.append(text.removeprefix("0") if len(code) == 1 else text)
    return "".join(parts)


def _is_minute_code(codes: list[str], index: int) -> bool:
    """Return whether the "m" at `index` follows hours or precedes seconds. Else it is a month."""
    preceding = [code[0] for code in codes[:index] if code.isalpha()]
    following = [code[0] for code in codes[index + 1 :] if code.isalpha()]
    return preceding[-1:] == ["h"] or following[:1] == ["s"]
