"""Ours: the guarantee that a translation has each placeholder of its source exactly once.

A model usually copies them. Only if no candidate does is the sentence decoded again, with the
placeholders as lexical constraints.
"""

from collections import Counter
from collections.abc import Sequence

from spiral_keras.decoding.candidates import CandidateSet
from spiral_keras.decoding.constraints import Constraint, encode_fragment, is_unspaced_script
from spiral_keras.decoding.decoder import BatchDecoder
from spiral_keras.decoding.generation import DecodingOptions
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.restoration import restore_candidate
from spiral_keras.errors import UserError
from spiral_keras.saving.model_directory import ModelArtifacts
from spiral_keras.text.placeholders import PLACEHOLDER, MaskedText
from spiral_keras.text.spacing import insert_tag_spaces


def decode_with_protected_spans(
    decoder: BatchDecoder, inputs: Sequence[TranslatorInput], options: DecodingOptions
) -> tuple[list[TranslatorInput], list[CandidateSet]]:
    """Return each input with any added constraints, and its candidates with restored spans."""
    inputs = list(inputs)
    results = decoder.decode(inputs, options)
    retries = {}
    for index, (sentence, result) in enumerate(zip(inputs, results, strict=True)):
        if sentence.masked_text:
            is_intact = filter_by_placeholders(result, sentence.masked_text)
            if not is_intact or len(result.candidates) < options.n_best:
                added = make_span_constraints(
                    sentence, decoder.artifacts, result.candidates[0].text
                )
                if added:
                    constraints = (*sentence.constraints, *added)
                    retries[index] = (
                        sentence._replace(constraints=constraints),
                        sentence.masked_text,
                    )

    retried = decoder.decode([sentence for sentence, _ in retries.values()], options)
    for (index, (sentence, masked_text)), result in zip(retries.items(), retried, strict=True):
        filter_by_placeholders(result, masked_text, minimize_numbers=options.n_best == 1)
        inputs[index], results[index] = sentence, result

    for sentence, result in zip(inputs, results, strict=True):
        if sentence.masked_text:
            for candidates in (result.candidates, *result.by_origin.values()):
                candidates[:] = [restore_candidate(candidate, sentence) for candidate in candidates]
    return inputs, results


def filter_by_placeholders(
    result: CandidateSet, masked_text: MaskedText, minimize_numbers: bool = False
) -> bool:
    """Keep the candidates with the fewest placeholder errors, and return whether they have none.

    With `minimize_numbers`, a tie goes to the candidates that invent the fewest other numbers.
    """
    keys = [
        (masked_text.count_errors(x.text), minimize_numbers * len(PLACEHOLDER.findall(x.text)))
        for x in result.candidates
    ]
    best_key = min(keys)
    result.candidates = [
        x for x, key in zip(result.candidates, keys, strict=True) if key == best_key
    ]
    return not any(best_key[0])


def make_span_constraints(
    sentence: TranslatorInput, artifacts: ModelArtifacts, translation: str
) -> list[Constraint]:
    """Return a constraint for each placeholder that no existing constraint contains.

    A placeholder keeps its spacing from the source, unless the source or `translation` is in a
    script without spaces.
    """
    if sentence.masked_text is None:
        return []
    text = insert_tag_spaces(sentence.masked_text.text)
    text = "".join(" " if is_unspaced_script(character) else character for character in text)
    is_unspaced_target = any(map(is_unspaced_script, translation))
    missing = Counter(placeholder.symbol for placeholder in sentence.masked_text.placeholders)
    missing -= Counter(PLACEHOLDER.findall(" ".join(x.text for x in sentence.constraints)))

    constraints = []
    for match in PLACEHOLDER.finditer(text):
        if missing[match[0]] == 0:
            continue
        missing[match[0]] -= 1
        try:
            constraint = Constraint.encode_span(artifacts.target, text, *match.span())
            source = encode_fragment(artifacts.source, constraint.text, constraint.is_attached)
            if is_unspaced_target:
                constraint = Constraint.encode(artifacts.target, match[0], is_attached=True)
                constraint = constraint._replace(ends_word=False)
        except UserError:  # A word vocabulary lacks the number. Restoration then inserts the span.
            continue
        constraints.append(constraint._replace(source_tokens=source))
    return constraints
