"""Renders `--trace` in a terminal: the partial translation after each decoding step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from spiral_keras.commands.console import create_plain_console

if TYPE_CHECKING:
    from spiral_keras.decoding.candidates import Step

# The symbol and the style of each side. Color-blind readers can tell blue from orange.
SIDE_STYLES = {
    "start": ("•", "bold"),
    "left": ("←", "dodger_blue2"),
    "right": ("→", "dark_orange3"),
}


def render_trace_lines(steps: Sequence[Step]) -> Iterator[Text]:
    """Yield one line for each of `steps`, indented so that every token stays in its column."""
    partial_translation = Text()
    for index, step in enumerate(steps):
        symbol, style = SIDE_STYLES[step.side]
        token = Text(step.text, style=style)
        if step.side == "start":  # Each sentence of the line has its own start step.
            partial_translation = Text.assemble(token)
        elif step.side == "left":
            partial_translation = Text.assemble(token, partial_translation)
        else:
            partial_translation = Text.assemble(partial_translation, token)
        indent = " " * _compute_indent_width(steps[index + 1 :])
        step_number = (f"{index + 1:>3} ", "dim")
        yield Text.assemble(step_number, (symbol, style), indent, partial_translation)


def print_trace(steps: Sequence[Step]) -> None:
    """Print the partial translation after each of `steps` to stdout."""
    console = create_plain_console()
    for line in render_trace_lines(steps):
        console.print(line, soft_wrap=True)


def _compute_indent_width(remaining_steps: Sequence[Step]) -> int:
    """Return the width of the tokens that the current sentence has yet to add on its left."""
    width = 0
    for step in remaining_steps:
        if step.side == "start":
            break
        if step.side == "left":
            width += cell_len(step.text)
    return width
