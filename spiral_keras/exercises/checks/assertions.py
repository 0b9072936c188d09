"""Calling a student's code, and assertions whose messages are hints."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


class CheckFailure(Exception):
    """An answer is incorrect. The message is the hint for the student."""


class Answer:
    """The global namespace of a student's file.

    `answer.name(*arguments)` calls the student's function or class `name`. It passes copies of
    arrays and lists, so that the call cannot modify a check's data, and requires a return value.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def get_callable(self, name: str) -> Callable[..., Any]:
        """Return the function or class `name` itself, or raise `CheckFailure` if it is missing."""
        kind = "class" if name[0].isupper() else "function"
        require(callable(self._namespace.get(name)), f"your file needs a {kind} called {name}")
        return self._namespace[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self.get_callable(name)

        def call_with_copies(*arguments: Any) -> Any:
            copies = [
                copy.copy(argument) if isinstance(argument, np.ndarray | list) else argument
                for argument in arguments
            ]
            result = function(*copies)
            require(result is not None, f"{name} returns None; is a `return` missing?")
            return result

        return call_with_copies


def require(condition: Any, hint: str) -> None:
    """Raise `CheckFailure(hint)` unless `condition` is true."""
    if not condition:
        raise CheckFailure(hint)


def is_equal_within(actual: Any, expected: Any, tolerance: float = 1e-5) -> bool:
    """Whether all elements differ by at most the absolute `tolerance`."""
    return bool(np.allclose(actual, expected, rtol=0, atol=tolerance))


def is_close(actual: Any, expected: Any) -> bool:
    """Whether all elements agree up to the rounding error of a float32 computation."""
    return bool(np.allclose(actual, expected, rtol=1e-4, atol=1e-4))


def require_shape(value: Any, shape: tuple[int, ...], description: str) -> np.ndarray:
    """Return `value` as an array, or raise `CheckFailure` about `description` if not of `shape`."""
    array = np.asarray(value)
    expected = f"have shape {shape}" if shape else "be a scalar"
    require(
        array.shape == shape, f"{description} should {expected}, but yours has shape {array.shape}"
    )
    return array


def require_value(
    actual: Any,
    expected: Any,
    description: str,
    known_errors: Mapping[str, Any] | None = None,
    tolerance: float = 1e-5,
) -> None:
    """Compare a student's result with the correct one.

    Args:
        actual: The student's scalar or array.
        expected: The correct value.
        description: A noun phrase for the value, which begins the default hint.
        known_errors: Maps the hint for each common mistake to the value that it produces.
        tolerance: The largest absolute difference that counts as equal.

    Raises:
        CheckFailure: If `actual` has another shape or value than `expected`.
    """
    actual = require_shape(actual, np.shape(expected), description)
    # This comes first, because a known error may produce the correct value by coincidence.
    if is_equal_within(actual, expected, tolerance):
        return
    for hint, incorrect_value in (known_errors or {}).items():
        require(not is_equal_within(actual, incorrect_value, tolerance), hint)
    raise CheckFailure(
        f"{description} should be {_format_values(expected)}, but yours is {_format_values(actual)}"
    )


def _format_values(values: Any) -> str:
    array = np.asarray(values)
    if array.dtype == bool:
        array = array.astype(int)
    elif array.dtype.kind == "f":
        array = array.astype(float)  # A rounded float32 would print with spurious digits.
    return str(np.round(array, 4).tolist())
