"""Matching a requested language pair against a model's translation directions."""

from collections.abc import Sequence
from pathlib import Path

from spiral_keras.errors import UserError
from spiral_keras.saving.config import ModelConfig
from spiral_keras.text.languages import get_language_code

GENERIC_COLUMN_NAMES = ("src", "tgt", "trg", "ref", "out")  # Three letters, but not languages.


def is_reverse_direction(
    config: ModelConfig, requested: Sequence[str] | None, model_name: Path | str | None
) -> bool:
    """Return whether `requested` is the reverse direction of a bidirectional model.

    Args:
        config: The model's config.
        requested: The source and target language names, or None for the forward direction.
        model_name: The model's name in error messages.

    Raises:
        UserError: If the model does not have that direction, or if both directions match.
    """
    if not requested:
        return False
    trained = config.languages
    is_bidirectional = config.settings.both_ways
    matches_forward = is_same_direction(trained, requested)
    matches_reverse = is_same_direction(trained[::-1], requested)
    names_a_language = any(_identify_language(name) for name in requested)

    if is_bidirectional and matches_forward and matches_reverse and names_a_language:
        raise UserError(
            f"{model_name} translates both ways: "
            f"give --pair {','.join(trained)} or {','.join(trained[::-1])}"
        )
    if matches_forward:
        return False
    if is_bidirectional and matches_reverse:
        return True
    directions = " to ".join(trained) + (" and back" if is_bidirectional else "")
    advice = "; train with --both-ways for both" if matches_reverse else ""
    raise UserError(f"{model_name} translates {directions}, not {' to '.join(requested)}{advice}")


def is_same_direction(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two (source, target) name pairs can denote the same direction.

    A generic name such as "src" matches any language, but no pair matches its own reverse.
    """
    first_names = [name.casefold() for name in first]
    second_names = [name.casefold() for name in second]
    if first_names != second_names and first_names == second_names[::-1]:
        return False
    for first_name, second_name in zip(first_names, second_names, strict=True):
        first_code = _identify_language(first_name)
        second_code = _identify_language(second_name)
        if first_code and second_code and first_code != second_code:
            return False
    return True


def _identify_language(name: str) -> str | None:
    """Return the language code of `name`, or None for a generic name."""
    code = get_language_code(name)
    if code:
        return code
    # Many low-resource languages have only a three-letter code.
    return name if len(name) == 3 and name not in GENERIC_COLUMN_NAMES else None
