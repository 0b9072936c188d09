"""Ours: finds what a model should not translate in a sentence, and chooses its placeholders."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import regex

from spiral_keras.text.alphabet import DOUBLE_QUOTES, Alphabet
from spiral_keras.text.edits import Edit, apply_edits
from spiral_keras.text.markdown import get_line_markers
from spiral_keras.text.number_conversion import convert_number
from spiral_keras.text.placeholders import (
    MaskedText,
    Placeholder,
    compile_span_pattern,
)
from spiral_keras.text.protected_spans import (
    UNSPACED_SCRIPTS,
    find_protected_spans,
    get_comparison_key,
    match_protected_spans,
)
from spiral_keras.text.sentences import has_letters

TAG_NAMES = ("b", "i", "u", "a", "p", "em", "strong", "span", "code")
# None is a day of a month or a round number, which a model might spell out or generate unprompted.
# Adjacent ones share no digit, and do not count upward, which would invite a model to continue.
PREFERRED_NUMBERS = (
    47, 63, 58, 92, 74, 36, 95, 42, 67, 53, 79, 34, 56, 97, 43, 62, 75, 39, 64, 52, 73, 96, 57, 49,
    32, 76, 54, 93, 68, 72, 59, 46, 37, 94, 65, 78,
)  # fmt: skip
# The value of such a number affects the grammar: "1 day", "in 1990", "the 3rd", "at 14:30".
_SELF_REPRESENTING = re.compile(r"0|[1-9][0-9]{0,3}|[0-9]{1,2}:[0-9]{2}")
_LIST_SEPARATOR = re.compile(r"[,;]? ?|[-–/:=+*x]| [-–/=+*x<>] ")
_SPACED_SCRIPT_CHARACTER = regex.compile(rf"[\w--[{UNSPACED_SCRIPTS}]]", regex.VERSION1)
_OPENING, _CLOSING = "opening_markup", "closing_markup"
_DECORATIONS = (_OPENING, _CLOSING, "standalone_markup", "emoji", "symbol")


@dataclasses.dataclass(eq=False)
class _Span:
    """A range of the sentence, its kind, and its form in the translation."""

    start: int
    end: int
    kind: str
    text: str
    is_in_constraint: bool = False
    partner: "_Span | None" = None  # The other half of a pair of markup.


class SpanMasker:
    """Masks the sentences of one translation direction.

    Args:
        alphabet: The characters that the model knows.
        languages: The source and the target language.
        can_copy: Returns whether the model can both read and generate a text.
    """

    def __init__(
        self, alphabet: Alphabet, languages: Sequence[str], can_copy: Callable[[str], bool]
    ) -> None:
        self.alphabet = alphabet
        self.languages = languages[0], languages[1]
        self.can_copy = can_copy
        self.tag_names = [name for name in TAG_NAMES if can_copy(f"<{name}> </{name}>")]
        numbers = dict.fromkeys(map(str, [*PREFERRED_NUMBERS, *range(99, 11, -1)]))
        # A word vocabulary has only some numbers.
        self.numbers = sorted(numbers, key=lambda number: not can_copy(number))

    def mask(
        self,
        sentence: str,
        phrases: Sequence[str] = (),
        terms: Sequence[Edit] = (),
        target_terms: Sequence[str] = (),
        starts_line: bool = True,
    ) -> MaskedText:
        """Replace the protected spans of `sentence` with placeholders.

        Args:
            sentence: Normalized text.
            phrases: The lexical constraints that may apply to it. A number that one of them writes
                in another form is left to that constraint.
            terms: Further ranges to protect, each with the text that translates it.
            target_terms: The other glossary terms of its translation, which may contain numbers.
            starts_line: Whether it is its line's first sentence, which may have Markdown markers.

        Returns:
            The text for the model, and the means to restore its translation.
        """
        start, end = len(get_line_markers(sentence)) if starts_line else 0, len(sentence)
        spans = [span for span in self._find_spans(sentence, terms) if span.start >= start]
        spans = _merge_adjacent_spans(sentence, _reconcile_with_phrases(spans, phrases))
        _pair_markup(spans)
        start, end = _strip_decorations(sentence, spans, start, end)

        reserved_text = " ".join([*phrases, *target_terms])
        placeholders = self._create_placeholders(sentence, spans, reserved_text, start, end)
        edits = [
            Edit(span.start - start, span.end - start, placeholder.spaced_symbol)
            for span, placeholder in zip(spans, placeholders, strict=True)
        ]
        text = " ".join(apply_edits(sentence[start:end], edits).split())
        text = self.alphabet.substitute_typography(text)
        opening_quote, text, closing_quote = _split_unbalanced_quote(text)
        prefix, suffix = sentence[:start] + opening_quote, closing_quote + sentence[end:]
        return MaskedText(text, tuple(placeholders), prefix, suffix, " ".join(target_terms))

    def convert_spans(self, sentence: str, terms: Sequence[Edit] = ()) -> str:
        """Return `sentence`, which needs no model, with its numbers and `terms` converted."""
        spans = self._find_spans(sentence, terms)
        return apply_edits(sentence, [Edit(span.start, span.end, span.text) for span in spans])

    def has_words(self, sentence: str, terms: Sequence[Edit] = ()) -> bool:
        """Return whether `sentence` has a letter outside its protected spans and `terms`."""
        edits = [Edit(span.start, span.end, "") for span in self._find_spans(sentence, terms)]
        return has_letters(apply_edits(sentence, edits))

    def _find_spans(self, sentence: str, terms: Sequence[Edit]) -> list[_Span]:
        spans = [_Span(term.start, term.end, "term", term.text) for term in terms]
        for match in match_protected_spans(sentence):
            if not any(term.overlaps(*match.span()) for term in terms):
                kind, text = match.lastgroup or "", match[0]
                if kind == "number":
                    text = convert_number(sentence, match.start(), match.end(), self.languages)
                spans.append(_Span(match.start(), match.end(), kind, text))

        blanks = [Edit(span.start, span.end, " " * (span.end - span.start)) for span in spans]
        for start, end, is_word in self.alphabet.find_unknown_runs(apply_edits(sentence, blanks)):
            spans.append(_Span(start, end, "word" if is_word else "symbol", sentence[start:end]))
        return sorted(spans, key=lambda span: span.start)

    def _create_placeholders(
        self, sentence: str, spans: list[_Span], phrases: str, start: int, end: int
    ) -> list[Placeholder]:
        """Return the placeholder of each span of the text `sentence[start:end]`."""
        if not spans:
            return []
        numbers = self._iterate_numbers(set(re.findall("[0-9]+", f"{sentence} {phrases}")))
        tag_names = (name for name in self.tag_names if f"<{name}>" not in phrases)
        symbols: dict[_Span, str] = {}
        placeholders = []
        for span in spans:
            before = sentence[span.start - 1] if span.start > start else " "
            after = sentence[span.end] if span.end < end else " "
            opening_symbol = symbols.get(span.partner, "") if span.partner else ""
            is_own_symbol = span.kind == "number" and _SELF_REPRESENTING.fullmatch(span.text)
            if is_own_symbol and self.can_copy(span.text):
                placeholders.append(Placeholder(span.text, span.text, span.text))
                continue
            if opening_symbol.startswith("<"):
                symbols[span] = "</" + opening_symbol[1:]
            elif span.kind == _OPENING and span.partner and (name := next(tag_names, None)):
                symbols[span] = f"<{name}>"
            else:
                symbols[span] = next(numbers)
            joins_left = _is_joined(
                before, sentence[span.start - 2 : span.start - 1], span, _CLOSING
            )
            joins_right = _is_joined(after, sentence[span.end + 1 : span.end + 2], span, _OPENING)
            source = sentence[span.start : span.end]
            placeholders.append(
                Placeholder(
                    symbols[span], source, span.text, joins_left, joins_right, opening_symbol
                )
            )
        return placeholders

    def _iterate_numbers(self, reserved: set[str]) -> Iterator[str]:
        numbers = itertools.chain(self.numbers, map(str, itertools.count(101, 7)))
        return (number for number in numbers if number not in reserved)


def _is_joined(adjacent: str, next_adjacent: str, span: _Span, joining_kind: str) -> bool:
    """Return whether a space must separate a span's symbol from the `adjacent` character.

    Args:
        adjacent: The character on one side of the span.
        next_adjacent: The character beyond it.
        span: The span.
        joining_kind: The kind of markup that encloses the text on that side.
    """
    if adjacent == " ":
        return False
    if span.kind == joining_kind or _SPACED_SCRIPT_CHARACTER.match(adjacent):
        return True
    return adjacent in ".,:" and next_adjacent.isdigit()  # "47,5" would be one number.


def _reconcile_with_phrases(spans: list[_Span], phrases: Sequence[str]) -> list[_Span]:
    """Mark the spans that a phrase contains, and drop the numbers that one writes differently."""
    if not phrases:
        return spans
    keys = {get_comparison_key(span) for phrase in phrases for span in find_protected_spans(phrase)}
    retained = []
    for span in spans:
        span.is_in_constraint = any(map(compile_span_pattern(span.text).search, phrases))
        is_rewritten = span.kind == "number" and get_comparison_key(span.text) in keys
        if span.is_in_constraint or not is_rewritten or any(x in span.text for x in phrases):
            retained.append(span)
    return retained


def _merge_adjacent_spans(sentence: str, spans: list[_Span]) -> list[_Span]:
    """Give one placeholder to a list such as "100, 107, 114", whose items a model miscounts."""
    merged: list[_Span] = []
    for span in spans:
        if merged and _can_merge(merged[-1], sentence[merged[-1].end : span.start], span):
            previous = merged[-1]
            previous.text += sentence[previous.end : span.start] + span.text
            previous.end = span.end
            if previous.kind != span.kind:
                is_decoration = previous.kind in _DECORATIONS and span.kind in _DECORATIONS
                previous.kind = "symbol" if is_decoration else "list"
        else:
            merged.append(span)
        # Markup around nothing but a span, as in "**42**", becomes a part of it.
        if [x.kind for x in merged[-3:]][::2] == [_OPENING, _CLOSING]:
            opening, content, closing = merged[-3:]
            if opening.end == content.start and content.end == closing.start:
                text = opening.text + content.text + closing.text
                if not content.is_in_constraint:
                    merged[-3:] = [_Span(opening.start, closing.end, "list", text)]
    return merged


def _can_merge(first: _Span, separator: str, second: _Span) -> bool:
    if first.is_in_constraint or second.is_in_constraint:
        return False
    kinds = {first.kind, second.kind}
    if kinds & {_OPENING, _CLOSING}:
        return len(kinds) == 1 and not separator
    # In "am 3. Mai 1990, 5 Tage später" or "1990 5 Kinder", two integers have separate roles.
    if first.text.isdigit() and second.text.isdigit() and separator in (" ", ", "):
        return len(first.text) == len(second.text) or (len(first.text) != 4 != len(second.text))
    if separator and (first.kind == "emoji") != (second.kind == "emoji"):
        return False
    return bool(_LIST_SEPARATOR.fullmatch(separator))


def _pair_markup(spans: list[_Span]) -> None:
    """Set the `partner` of each opening and closing markup that has one."""
    unclosed = []
    for span in spans:
        if span.kind == _OPENING:
            unclosed.append(span)
        elif span.kind == _CLOSING and unclosed:
            span.partner = unclosed.pop()
            span.partner.partner = span


def _strip_decorations(sentence: str, spans: list[_Span], start: int, end: int) -> tuple[int, int]:
    """Remove from `spans` the markup and symbols around the text, and return the text's range."""

    def is_decoration(span: _Span) -> bool:
        return span.kind in _DECORATIONS and not span.is_in_constraint

    while spans:
        first, last = spans[0], spans[-1]
        is_leading = first.start == start and is_decoration(first)
        is_trailing = last.end == end and is_decoration(last)
        # A symbol before a lowercase word is the subject: "🐶 ist müde".
        is_subject = first.kind != _OPENING and sentence[first.end :].lstrip()[:1].islower()
        if is_leading and is_trailing and first.partner is last:
            start, end = spans.pop(0).end, spans.pop().start
        elif is_trailing and not last.partner:
            end = spans.pop().start
        elif is_leading and not first.partner and not is_subject:
            start = spans.pop(0).end
        else:
            break
        text = sentence[start:end]
        start += len(text) - len(text.lstrip())
        end = start + len(text.strip())
    return start, end


def _split_unbalanced_quote(text: str) -> tuple[str, str, str]:
    """Separate the one quote of a sentence that begins or ends a quotation of several."""
    is_at_edge = text and (text[0] in DOUBLE_QUOTES or text[-1] in DOUBLE_QUOTES)
    if not is_at_edge or sum(map(text.count, DOUBLE_QUOTES)) != 1:
        return "", text, ""
    # A straight quote is acceptable in any target language, unlike the source's own form.
    return (
        ('"', text[1:].lstrip(), "") if text[0] in DOUBLE_QUOTES else ("", text[:-1].rstrip(), '"')
    )
