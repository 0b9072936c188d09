"""Assigning each constraint of a line to one of its sentences."""

from collections.abc import Callable, Sequence

from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.constraints import Constraint
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.preprocessing import Segment


def assign_constraints(
    lines: Sequence[list[Segment]],
    constraints: Sequence[Sequence[Constraint]],
    translate: Callable[[list[TranslatorInput]], list[list[Candidate]]],
    add_phrases: Callable[[TranslatorInput, Sequence[Constraint]], TranslatorInput],
) -> None:
    """Add each constraint, in place, to the sentence whose log-probability it lowers least.

    Args:
        lines: Each line's segments.
        constraints: Each line's constraints.
        translate: Returns the ranked candidates of inputs.
        add_phrases: Returns an input with further constraints.
    """
    inputs_by_line = [
        {index: segment for index, segment in enumerate(line) if not isinstance(segment, str)}
        for line in lines
    ]
    trials: dict[tuple[int, int, Constraint | None], TranslatorInput] = {}
    for line_index, inputs in enumerate(inputs_by_line):
        if len(inputs) > 1 and constraints[line_index]:
            for index, sentence in inputs.items():
                trials[line_index, index, None] = sentence
                for constraint in constraints[line_index]:
                    trials[line_index, index, constraint] = add_phrases(sentence, [constraint])
    rankings = translate(list(trials.values()))
    scores = {key: best.log_probability for key, (best, *_) in zip(trials, rankings, strict=True)}

    for line_index, inputs in enumerate(inputs_by_line):
        if not inputs:
            continue
        for constraint in constraints[line_index]:
            losses = {
                index: scores.get((line_index, index, None), 0.0)
                - scores.get((line_index, index, constraint), 0.0)
                for index in inputs
            }
            best_index = min(losses, key=losses.__getitem__)
            inputs[best_index] = add_phrases(inputs[best_index], [constraint])
            lines[line_index][best_index] = inputs[best_index]
