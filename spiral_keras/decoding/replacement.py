"""Ours: replacing a span of an earlier translation.

A lexical constraint does not say where it belongs, whereas a replacement has its position. So no
search is needed. The new text is inserted, `text.agreement` inflects its neighbors, and
forced decoding scores the result and chooses where the rules leave several.
"""

import dataclasses
import difflib
import itertools
import re
from collections.abc import Mapping, Sequence

from spiral_keras.data.tokenizer import WORD_BOUNDARY
from spiral_keras.decoding.candidates import Candidate, Step
from spiral_keras.decoding.constraints import capitalize_phrase, is_unspaced_script
from spiral_keras.decoding.decoder import BatchDecoder
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.reranking import rank_candidates
from spiral_keras.decoding.restoration import restore_candidate
from spiral_keras.errors import UserError
from spiral_keras.special_tokens import EOL, EOR, SPECIAL_PIECES
from spiral_keras.text.agreement import list_agreements
from spiral_keras.text.edits import Edit, apply_edits, shift_position
from spiral_keras.text.languages import get_language_code
from spiral_keras.text.normalization import normalize_text
from spiral_keras.text.protected_spans import match_protected_spans

REPLACEMENT = "replacement"  # The origin of a sentence with a replaced span.
UNCHANGED = "unchanged"  # The origin of another sentence of a translation that was given as text.
SENTENCE_BATCH_SIZE = 64
_WORD = re.compile(r"[^\s。！？]+[。！？”」]*|[。！？]")
_SENTENCE_START = re.compile(r"(?:[\W\d_]|<[^<>]*>)*")


@dataclasses.dataclass
class EditedSentence:
    """The translation of one sentence while its spans are replaced.

    Attributes:
        source: The sentence that it translates.
        text: Its current text.
        ranges: The start and end offset in `text` of each replacement.
        old_phrases: The text that each has replaced.
    """

    source: TranslatorInput
    text: str
    ranges: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    old_phrases: list[str] = dataclasses.field(default_factory=list)

    def apply(self, edits: Sequence[Edit]) -> None:
        """Apply those of `edits` that leave the replacements as the user wrote them."""
        edits = self.filter_edits(edits)
        self.text = apply_edits(self.text, edits)
        self.ranges = [(shift_position(x, edits), shift_position(y, edits)) for x, y in self.ranges]

    def filter_edits(self, edits: Sequence[Edit]) -> list[Edit]:
        return [edit for edit in edits if not any(edit.overlaps(*x) for x in self.ranges)]


class Replacer:
    """Adapts the neighbors of replaced spans, and scores the resulting sentences.

    Args:
        decoder: The model.
        language: The target language.
        alpha: The exponent of the length penalty.
    """

    def __init__(self, decoder: BatchDecoder, language: str, alpha: float) -> None:
        self.decoder = decoder
        self.tokenizer = decoder.artifacts.target
        self.language_code = get_language_code(language)
        self.alpha = alpha

    def create_candidates(self, sentences: Sequence[EditedSentence]) -> list[Candidate]:
        """Return the scored candidate of each sentence, after its neighbors are made to agree."""
        candidates = []
        for batch in itertools.batched(sentences, SENTENCE_BATCH_SIZE, strict=False):
            candidates += self._process_batch(batch)
        return candidates

    def _process_batch(self, sentences: Sequence[EditedSentence]) -> list[Candidate]:
        memory = self.decoder.inference.encode([x.source.source for x in sentences])
        directions = self.decoder.artifacts.config.settings.scoring_directions
        # Each round settles one replacement of every sentence. The first scores all sentences.
        best: dict[int, Candidate] = {}
        for index in range(max(max(len(x.ranges) for x in sentences), 1)):
            options = [self._list_options(sentence, index) for sentence in sentences]
            candidate_lists = [
                [self._create_candidate(sentence, edits) for edits in sentence_options]
                for sentence, sentence_options in zip(sentences, options, strict=True)
            ]
            self.decoder.rescorer.average_directions(candidate_lists, memory, directions, {})
            for row, candidates in enumerate(candidate_lists):
                if candidates:
                    scores = [x.log_probability for x in candidates]
                    best_index = scores.index(max(scores))
                    sentences[row].apply(options[row][best_index])
                    [best[row]] = rank_candidates([candidates[best_index]], self.alpha, 1)
        return [best[row] for row in range(len(sentences))]

    def _list_options(self, sentence: EditedSentence, index: int) -> list[list[Edit]]:
        """Return the edits of each alternative around replacement `index`."""
        if index >= len(sentence.ranges):
            return [] if index else [[]]
        start, end = sentence.ranges[index]
        old_phrase = sentence.old_phrases[index]
        alternatives = list_agreements(sentence.text, start, end, old_phrase, self.language_code)
        return [sentence.filter_edits(edits) for edits in alternatives]

    def _create_candidate(self, sentence: EditedSentence, edits: list[Edit]) -> Candidate:
        text = apply_edits(sentence.text, edits)
        tokens = [EOL, *self.tokenizer.encode(sentence.source.mask_target(text)), EOR]
        origin = REPLACEMENT if sentence.ranges else UNCHANGED
        candidate = Candidate.from_tokens(self.tokenizer, tokens, origin)
        candidate = restore_candidate(candidate, sentence.source)
        if candidate.text != text:  # A protected span is gone, or the vocabulary lacks a word.
            candidate = Candidate.from_tokens(self.tokenizer, tokens, origin)
            candidate.text = text
            pieces = [WORD_BOUNDARY + word for word in text.split()] + [SPECIAL_PIECES[EOR]]
            steps = [Step(piece, "right") for piece in pieces]
            candidate.steps = [Step(SPECIAL_PIECES[EOL], "start"), *steps]
        return candidate


def replace_in_sentence(text: str, edits: Sequence[Edit]) -> tuple[str, list[tuple[int, int]]]:
    """Apply sorted `edits` to one sentence, keeping its first capital and its spacing.

    Returns:
        The new text, and the start and end offset of each replacement in it.
    """
    adjusted: list[Edit] = []
    for start, end, new_text in edits:
        is_first_word = _SENTENCE_START.fullmatch(text, 0, start) and text[start].isupper()
        limit = min((edit.start for edit in edits if edit.start >= end), default=len(text))
        if (
            not new_text
            and text[end:limit].startswith(" ")
            and not text[start - 1 : start].isalnum()
        ):
            end += 1  # A deleted word takes one space with it.
            if is_first_word and end < limit:
                new_text, end = text[end], end + 1
        elif not new_text and text[start - 1 : start] == " " and not text[end : end + 1].isalnum():
            start = max(start - 1, adjusted[-1].end if adjusted else 0)
        if is_first_word and new_text:
            new_text = capitalize_phrase(new_text)
        adjusted.append(Edit(start, end, new_text))
    ranges = []
    for index, edit in enumerate(adjusted):
        start = shift_position(edit.start, adjusted[:index])
        ranges.append((start, start + len(edit.text)))
    return apply_edits(text, adjusted), ranges


def find_replacements(text: str, replacements: Mapping[str, str]) -> dict[str, list[Edit]]:
    """Find each phrase of `replacements` in a translation.

    A phrase matches whole words, also with a capital first letter, but not a part of a protected
    span or of a contraction. Where phrases overlap, the longer one applies.

    Returns:
        The edits of each phrase that occurs.
    """
    spans = [match.span() for match in match_protected_spans(text) if match.lastgroup != "number"]
    taken: list[Edit] = []
    edits_by_phrase: dict[str, list[Edit]] = {}
    for old in sorted(replacements, key=len, reverse=True):
        new = normalize_text(replacements[old])
        for match in _compile_phrase_pattern(normalize_text(old)).finditer(text):
            start, end = match.span()
            is_inside_span = any(x <= start and end <= y and end - start < y - x for x, y in spans)
            if not is_inside_span and not any(edit.overlaps(start, end) for edit in taken):
                is_capitalized = match[0][0].isupper() and old.lstrip()[0].islower() and new
                taken.append(Edit(start, end, capitalize_phrase(new) if is_capitalized else new))
                edits_by_phrase.setdefault(old, []).append(taken[-1])
    return edits_by_phrase


def check_replacements(replacements: Mapping[str, str]) -> None:
    """Raise `UserError` unless `replacements` maps non-blank strings to strings."""
    if not isinstance(replacements, Mapping):
        raise UserError(f"replacements must map old text to new text, not be {replacements!r:.80}")
    for old, new in replacements.items():
        if not (isinstance(old, str) and isinstance(new, str) and normalize_text(old)):
            raise UserError(
                f"a replacement needs a non-blank old text and a new text; got {old!r}: {new!r}"
            )


def locate_parts(text: str, parts: Sequence[str]) -> list[tuple[int, int]]:
    """Return the range in `text` of each of `parts`, which together resemble or equal it."""
    matches = list(_WORD.finditer(text))
    words = [match[0] for match in matches]
    part_words = [_WORD.findall(part) for part in parts]
    all_part_words = list(itertools.chain(*part_words))
    blocks = difflib.SequenceMatcher(None, all_part_words, words, autojunk=False).get_opcodes()

    def map_boundary(index: int) -> int:
        for tag, old_start, old_end, start, end in blocks:
            if old_start <= index < old_end:
                estimate = start + (index - old_start) * (end - start) // (old_end - old_start)
                # Inside a changed block, the nearest end of a sentence is more likely.
                inner = range(max(start, 1), end + 1) if tag != "equal" else ()
                ends = [x for x in inner if words[x - 1][-1] in ".!?。！？"]
                return min(ends, key=lambda x: abs(x - estimate), default=estimate)
        return len(words)

    boundaries = sorted(map(map_boundary, itertools.accumulate(map(len, part_words[:-1]))))
    return [
        (matches[first].start(), matches[last - 1].end()) if first < last else (0, 0)
        for first, last in itertools.pairwise([0, *boundaries, len(words)])
    ]


def _compile_phrase_pattern(phrase: str) -> re.Pattern[str]:
    forms = "|".join(
        re.sub("['’]", "['’]", re.escape(x)) for x in (phrase, capitalize_phrase(phrase))
    )
    start = r"(?<![^\W_])(?<!\w['’])(?<![0-9][.,:])" if _needs_boundary(phrase[0]) else ""
    end = r"(?![^\W_]|['’]t\b|(?<=[0-9])[.,:][0-9])" if _needs_boundary(phrase[-1]) else ""
    return re.compile(f"{start}(?:{forms}){end}")


def _needs_boundary(character: str) -> bool:
    return character.isalnum() and not is_unspaced_script(character)
