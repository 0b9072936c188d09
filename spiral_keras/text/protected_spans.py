"""Ours: protected spans (do-not-translate tokens), such as numbers, addresses, code and markup."""

import re
from collections import Counter
from collections.abc import Iterable

import regex

TAG_CONTENT = r"[A-Za-z][\w:-]*(?: [\w:-]+(?:=[^<>]{1,2000})?)?"  # A tag's name and attributes.
# Scripts in which no space separates a span from the adjacent words, for a character class.
UNSPACED_SCRIPTS = (
    r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_ALNUM = rf"[[\p{{L}}\p{{M}}0-9]--[{UNSPACED_SCRIPTS}]]"
_NAME = rf"[{_ALNUM}_-]"  # A character of a host name or a file name.
_START, _END = rf"(?<!{_ALNUM})", rf"(?!{_ALNUM})"
# A URL ends before sentence punctuation. Its segments may be in any script.
_URL_PART = rf"(?:(?<=[/=])[{UNSPACED_SCRIPTS}]++|[{_ALNUM}/=]|\([^\s()]*+\))"
_URL_PATH = rf"(?:[.?&%#+:~@!,;$'*_-]*+{_URL_PART})++"
_FILE_STEM = rf"(?:{_ALNUM}{_NAME}*+|(?<![^\s/(„“\"])[{UNSPACED_SCRIPTS}]{{1,12}}+(?<=\s\S+))"
_EXTENSION = (
    rf"(?:[[\p{{Ll}}]--[{UNSPACED_SCRIPTS}]][\p{{Ll}}0-9]{{0,11}}+|[A-Z][A-Z0-9]{{1,4}}+|7z)"
)
_EMOJI_START = r"(?:\p{Emoji_Presentation}|\p{Extended_Pictographic}\uFE0F|[\U0001F000-\U0001FAFF])"
_EMPHASIS = r"(?:\*{1,3}+|_{1,3}+|~~)"

# Only abbreviations that are international and are no word. "Meter" and "pounds" are translated.
_UNITS = (
    r"[kcdmµμn]?m[²³23]?|[kmµμ]?g|[hdcm]?[lL]|t|ha|ft[²³]?|yd|mi|lbs?|oz|mph|rpm|psi|[mµμn]?s|min|h"
    r"|[kMGT]i?[Bb](?:it|ps)?|KB|[kMG]?Hz|[kMGm]?Wh?|[km]?V|mAh?|k?cal|kJ|Nm|[hkM]?Pa|dB|dpi|px|pt"
    r"|ppm|PS|° ?[CF]|°|[%‰]"
)
_CURRENCY = r"(?:(?:US|[ACR])?\p{Sc}|EUR|USD|GBP|CHF|JPY|CNY)"
_DIGITS = r"(?:[0-9]{1,3}(?:[ '’][0-9]{3})+(?![0-9])|[0-9]+)(?:[.,:/-][0-9]+)*+"
_UNIT_SUFFIX = (
    rf"(?: ?(?:(?:{_UNITS})(?:/(?:{_UNITS}))?|{_CURRENCY}(?![0-9]))(?!{_ALNUM}|['’]\w|-\p{{L}}))"
)
_QUANTITY = (
    rf"(?:(?<![{_ALNUM}.,)%-])[-+−±~≈≤≥])?(?:{_START}{_CURRENCY} ?-?|§§? ?|#)?"
    # The "s" of "1990s" is not a unit.
    rf"(?:{_DIGITS}[½¼¾⅓⅔²³]?|[½¼¾⅓⅔])(?:,[-–](?!\w))?(?:(?!(?<=0)s){_UNIT_SUFFIX})?"
)

SPAN_PATTERNS = {  # In order of precedence.
    "code": r"(?<![\w`])(?P<ticks>`++)[^`]++(?P=ticks)",
    "url": rf"{_START}(?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}://|www\.|WWW\.|mailto:){_URL_PATH}",
    "email": rf"(?<![{_NAME}.+]){_ALNUM}[{_NAME}.+]*+@{_NAME}+(?:\.{_NAME}*{_ALNUM})+",
    "closing_markup": (
        rf"</{TAG_CONTENT} ?>|(?<=\[[^\]]*)\]\((?:[^\s()]|\([^\s()]*\))*+(?: \"[^\"]*\")?\)"
        rf"|(?<=[^\s*_~(\[„\"]|[^\s(\[]\"){_EMPHASIS}(?![\w*])"
    ),
    "standalone_markup": rf"<{TAG_CONTENT} ?/>|<(?:br|hr|img)\b[^<>]*>|<!--.*?-->",
    "opening_markup": (
        rf"<{TAG_CONTENT} ?>|!?\[(?=[^\[\]]*\]\([^\s()]*+[ ()])"
        rf"|(?<![^\s(\[„“\"»«>*_]){_EMPHASIS}(?=[^\s.,])"
    ),
    "path": (
        r"(?<![^\s(„“\"])(?:(?:~|\.\.?)?/(?=\w\w)|[A-Z]:\\|\\\\|\.(?=[a-z]{3}))"
        r"(?:[./\\-]*+\w)++[/\\]?"
    ),
    # Not "z.B." or "e.g.", where the name and the extension both have one letter.
    "domain_or_file_name": (
        rf"(?<!{_ALNUM}[_-]*|\w\.)(?!(?:\w\.)+\w{_END}(?!\.\w\w))"
        rf"(?:{_NAME}++[/\\])*(?:\*\.|{_FILE_STEM}\.)(?:{_NAME}++\.)*{_EXTENSION}{_END}"
        rf"(?::[0-9]+)?(?:(?=/){_URL_PATH})?"
    ),
    "mention_or_hashtag": rf"{_START}[@#](?=\p{{L}}){_ALNUM}(?:_*{_ALNUM})+",
    "format_field": (
        r"\$?\{\{ ?[^\s{}]{0,40} ?\}\}|\$?\{[^\s{}]{0,40}\}"
        r"|(?<![0-9])%(?:[0-9]\$|\(\w+\))?[0-9.]{0,4}[sdif@](?![a-z])|&#?\w{2,8};"
    ),
    "emoji": rf"(?:(?={_EMOJI_START})\X)+",
    "phone_number": (
        r"(?<![\w.,])(?:\+[0-9]{1,3}|\([0-9]{2,5}\)|0[0-9]{2,4})"
        r"(?:(?: ?[/-] ?| )(?:\([0-9]{1,4}\) ?)?[0-9]+){2,}(?![.,][0-9])"
    ),
    "identifier": (  # For example max_length, --verbose, A380, CO2, v1.2, COVID-19, 4K and 12a.
        rf"{_START}(?:{_ALNUM}++(?:_++{_ALNUM}++)+|(?<!\S)--[a-z][a-z0-9-]*+"
        rf"|(?!{_CURRENCY}[0-9])(?:[A-Z]++-|[A-Za-z]++)[0-9]{_ALNUM}*+(?:[.-][0-9A-Z][0-9A-Z]*+{_END})*"
        rf"|[0-9]++(?!{_UNIT_SUFFIX})(?:[A-Z]{{1,3}}|[a-fx]|[A-Za-z]++[0-9]{_ALNUM}*+){_END})"
    ),
    "number": rf"{_QUANTITY}(?:(?:[–—]| [–-] (?=[0-9]\S*+{_UNIT_SUFFIX})| ?× ?){_QUANTITY})*",
}
# `lastgroup` of a match is the kind of span.
PROTECTED_SPAN = regex.compile(
    "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in SPAN_PATTERNS.items()), regex.VERSION1
)
# An optimization: every span contains a match of this much faster pattern.
_PREFILTER = re.compile(
    r"[0-9@#{%<&`*_~\[\\/½¼¾\u2100-\u2bff\U0001f000-\U0001faff\ufe0f]|[.:]\w|--"
)


def match_protected_spans(text: str) -> list[regex.Match[str]]:
    """Return the matches of `PROTECTED_SPAN` in `text`, from left to right."""
    return list(PROTECTED_SPAN.finditer(text)) if _PREFILTER.search(text) else []


def find_protected_spans(text: str) -> list[str]:
    """Return the protected spans of `text`, from left to right."""
    return [match[0] for match in match_protected_spans(text)]


def remove_protected_spans(text: str) -> str:
    """Return `text` with its protected spans deleted."""
    return PROTECTED_SPAN.sub("", text) if _PREFILTER.search(text) else text


def find_missing_spans(spans: Iterable[str], translation: str) -> list[str]:
    """Find the protected spans that a translation fails to copy.

    Args:
        spans: The source's protected spans. A repeated span must be repeated as often.
        translation: The text to check. Of a number only the digits are compared.

    Returns:
        The spans that have no counterpart in `translation`, in their original order.
    """
    available = Counter(map(get_comparison_key, find_protected_spans(translation)))
    missing = []
    for span in spans:
        key = get_comparison_key(span)
        if available[key] > 0:
            available[key] -= 1
        else:
            missing.append(span)
    return missing


def preserves_protected_spans(sources: Iterable[str], targets: Iterable[str]) -> bool:
    """Return whether a corpus copies protected spans, unlike one that spells out dates.

    Args:
        sources: The source sentences.
        targets: Their translations.

    Returns:
        False if the targets omit more than half of the spans and more than one span per 20 pairs.
    """
    pair_count = span_count = missing_count = 0
    for source, target in zip(sources, targets, strict=True):
        pair_count += 1
        spans = find_protected_spans(source)
        if spans:
            span_count += len(spans)
            missing_count += len(find_missing_spans(spans, target))
    return missing_count <= max(span_count / 2, pair_count / 20)


def get_comparison_key(span: str) -> str:
    """Return the digits of a number, so that "$1,250" equals "1.250", or else `span` itself."""
    match = PROTECTED_SPAN.fullmatch(span)
    if match and match.lastgroup == "number":
        return re.sub("[^0-9]", "", span) or span
    return span
