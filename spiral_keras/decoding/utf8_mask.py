"""Ours: a token mask under which a search generates only well-formed UTF-8.

SentencePiece spells a character outside its vocabulary as byte tokens such as <0xE2>. One finite
automaton for each direction tracks the incomplete character at that edge of a hypothesis.
"""

from collections.abc import Sequence

import numpy as np
from keras import ops

from spiral_keras.core.orders import Tensor
from spiral_keras.core.search import NEGATIVE_INFINITY, TokenMask
from spiral_keras.special_tokens import LEFT, RIGHT

ByteRange = tuple[int, int]
Pattern = tuple[ByteRange, ...]

CONTINUATION = (0x80, 0xBF)
MULTIBYTE_PATTERNS: tuple[Pattern, ...] = (  # The well-formed sequences, as in RFC 3629.
    ((0xC2, 0xDF), CONTINUATION),
    ((0xE0, 0xE0), (0xA0, 0xBF), CONTINUATION),
    ((0xE1, 0xEC), CONTINUATION, CONTINUATION),
    ((0xED, 0xED), (0x80, 0x9F), CONTINUATION),
    ((0xEE, 0xEF), CONTINUATION, CONTINUATION),
    ((0xF0, 0xF0), (0x90, 0xBF), CONTINUATION, CONTINUATION),
    ((0xF1, 0xF3), CONTINUATION, CONTINUATION, CONTINUATION),
    ((0xF4, 0xF4), (0x80, 0x8F), CONTINUATION, CONTINUATION),
)
MAX_CHARACTER_BYTES = 4
BOUNDARY, INVALID = 0, -1  # The state between two characters, and a forbidden transition.


def get_byte_values(pieces: Sequence[str]) -> np.ndarray:
    """Return the value of each byte token above 0x7F, and 0 for a token of whole characters."""
    values = np.zeros(len(pieces), np.int32)
    for token, piece in enumerate(pieces):
        if len(piece) == 6 and piece.startswith("<0x") and piece[3] in "89ABCDEF":
            values[token] = int(piece[3:5], 16)
    return values


def build_automaton(patterns: Sequence[Pattern]) -> np.ndarray:
    """Return the transitions [states, 256] over `get_byte_values` that accept `patterns`.

    A state is the set of pattern suffixes that can complete the current character.
    """
    states = [frozenset(patterns)]
    rows = []
    for state in states:  # The list grows while new states are found.
        row = np.full(256, INVALID, np.int32)
        for byte in range(0x80, 0x100):
            suffixes = frozenset(rest[1:] for rest in state if rest[0][0] <= byte <= rest[0][1])
            if () in suffixes:
                row[byte] = BOUNDARY
            elif suffixes:
                if suffixes not in states:
                    states.append(suffixes)
                row[byte] = states.index(suffixes)
        rows.append(row)
    rows[BOUNDARY][0] = BOUNDARY
    return np.stack(rows)


class Utf8TokenMask(TokenMask):
    """Allows a byte only where it continues a character, or begins one that can be completed.

    Args:
        token_ids: The token of each column of the logits.
        byte_values: The result of `get_byte_values` for the whole vocabulary.
    """

    def __init__(self, token_ids: np.ndarray, byte_values: np.ndarray) -> None:
        super().__init__(token_ids)
        column_bytes = byte_values[token_ids]
        patterns = [
            pattern
            for pattern in MULTIBYTE_PATTERNS
            if all(((low <= column_bytes) & (column_bytes <= high)).any() for low, high in pattern)
        ]
        automata = {
            LEFT: build_automaton([pattern[::-1] for pattern in patterns]),
            RIGHT: build_automaton(patterns),
        }

        # The core's masks come first. They serve between characters when a new one cannot fit.
        masks = list(self.masks + np.where(column_bytes > 0, NEGATIVE_INFINITY, 0))
        self.first_mask_index = {}
        self.transitions = {}
        for direction, automaton in automata.items():
            self.first_mask_index[direction] = len(masks)
            is_valid = automaton[:, column_bytes] != INVALID
            masks += list(np.where(is_valid, self.masks[direction], NEGATIVE_INFINITY))
            # Restarting after a forbidden byte lets the state be computed from any position.
            restarts = np.maximum(automaton[BOUNDARY], BOUNDARY)
            transitions = np.where(automaton == INVALID, restarts, automaton)
            self.transitions[direction] = transitions[:, byte_values].ravel()
        masks.append(np.full(len(token_ids), NEGATIVE_INFINITY))
        self.masks = np.maximum(masks, NEGATIVE_INFINITY).astype("float32")
        self.vocabulary_size = len(byte_values)

    def select_masks(
        self, target: Tensor, direction: Tensor, free_count: Tensor, step_index: Tensor
    ) -> Tensor:
        offsets = range(MAX_CHARACTER_BYTES - 2, -1, -1)
        left_state = self.compute_state(target, LEFT, list(offsets))
        right_positions = [ops.maximum(step_index - offset, 0) for offset in offsets]
        right_state = self.compute_state(target, RIGHT, right_positions)

        is_rightward = direction == RIGHT
        own_state = ops.where(is_rightward, right_state, left_state)
        other_state = ops.where(is_rightward, left_state, right_state)
        first_index = ops.where(
            is_rightward, self.first_mask_index[RIGHT], self.first_mask_index[LEFT]
        )
        allows_bytes = (own_state != BOUNDARY) | (free_count >= MAX_CHARACTER_BYTES)
        plain_index = super().select_masks(target, direction, free_count, step_index)
        index = ops.where(allows_bytes, first_index + own_state, plain_index)
        # A character is completed before the other side grows, so the space for it remains.
        return ops.where(other_state == BOUNDARY, index, len(self.masks) - 1)

    def compute_state(self, target: Tensor, direction: int, positions: list[Tensor]) -> Tensor:
        """Run the automaton of `direction` over the tokens at `positions`, and return [B, R]."""
        state = BOUNDARY
        for position in positions:
            token = ops.take(target, position, axis=2)
            state = ops.take(self.transitions[direction], state * self.vocabulary_size + token)
        return state
