"""Ours: applying replacements to the sentences of an earlier translation of a line."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spiral_keras.decoding.postprocessing import (
    combine_rankings,
    make_copy_candidate,
)
from spiral_keras.decoding.replacement import (
    EditedSentence,
    Replacer,
    locate_parts,
    replace_in_sentence,
)
from spiral_keras.decoding.translation import Translation, indent_translation
from spiral_keras.errors import UserError
from spiral_keras.text.edits import Edit
from spiral_keras.text.markdown import get_list_indentation
from spiral_keras.text.normalization import normalize_text
from spiral_keras.text.sentences import split_sentences

if TYPE_CHECKING:
    from spiral_keras.decoding.translator import Translator

UNSCORED = "unscored"  # The origin of a given text, until `edit_translations` has scored it.


def edit_translations(
    translator: Translator, translations: Sequence[Translation], edits: Sequence[Sequence[Edit]]
) -> list[Translation]:
    """The batched form of `Translator.replace_span`.

    Args:
        translator: The model, in the direction of `translations`.
        translations: The earlier translations.
        edits: For each, the replacements in its text, which must not overlap.

    Raises:
        UserError: If an edit is not inside one sentence.
    """
    results = []
    pending: list[tuple[Translation, int, EditedSentence]] = []
    for translation, line_edits in zip(translations, edits, strict=True):
        result = dataclasses.replace(translation, segments=list(translation.segments))
        results.append(result)
        for index, own_edits in enumerate(_group_by_segment(translation, line_edits)):
            segment, candidate = translation.segments[index]
            if not own_edits and candidate.origin != UNSCORED:
                continue
            text, ranges = replace_in_sentence(candidate.text, own_edits)
            if isinstance(segment, str):
                result.segments[index] = segment, make_copy_candidate(translator.target, text)
            else:
                old_phrases = [candidate.text[edit.start : edit.end] for edit in own_edits]
                sentence = EditedSentence(segment, text, ranges, old_phrases)
                pending.append((result, index, sentence))

    replacer = Replacer(
        translator.decoder, translator.config.languages[1], translator.make_options().alpha
    )
    candidates = replacer.create_candidates([sentence for _, _, sentence in pending])
    for (result, index, sentence), candidate in zip(pending, candidates, strict=True):
        result.segments[index] = sentence.source, candidate
    for result in results:
        indentation = get_list_indentation(result.text)
        result.candidates = combine_rankings([[x] for _, x in result.segments], 1)
        indent_translation(result, indentation)
    return results


def convert_to_translation(
    translator: Translator, translation: Translation | tuple[str, str]
) -> Translation:
    """Divide a text that is given with its source among the segments of that source."""
    if isinstance(translation, Translation):
        if translation.segments or not translation.candidates:
            return translation
        translation = translation.source, translation.text
    is_pair = isinstance(translation, tuple | list) and len(translation) == 2
    if not is_pair or not all(isinstance(x, str) and normalize_text(x) for x in translation):
        raise UserError(
            "translation must be a Translation or a (source, text) pair of non-blank strings, "
            f"not {translation!r:.80}"
        )
    source, text = translation
    result, segments = translator.segment_line(normalize_text(source))
    parts = [text] if len(segments) == 1 else split_sentences(text, translator.config.languages[1])
    if len(parts) != len(segments):  # The model's own translation shows where each part ends.
        parts = [candidate.text for _, candidate in translator.translate(source).segments]
    for segment, (start, end) in zip(segments, locate_parts(text, parts), strict=True):
        candidate = make_copy_candidate(translator.target, text[start:end])
        candidate.origin = UNSCORED
        result.segments.append((segment, candidate))
    result.candidates = [make_copy_candidate(translator.target, text)]
    return result


def _group_by_segment(translation: Translation, edits: Sequence[Edit]) -> list[list[Edit]]:
    """Return the sorted edits of each segment of `translation`, with offsets into its own text."""
    groups = []
    remaining = sorted(edits)
    end = 0
    for _, candidate in translation.segments:
        start = translation.text.index(candidate.text, end)
        end = start + len(candidate.text)
        own_edits = [edit for edit in remaining if start <= edit.start and edit.end <= end]
        remaining = [edit for edit in remaining if edit not in own_edits]
        groups.append([Edit(edit.start - start, edit.end - start, edit.text) for edit in own_edits])
    if remaining:
        old_text = translation.text[remaining[0].start : remaining[0].end]
        raise UserError(f"cannot replace {old_text!r}: it is not inside one sentence")
    return groups
