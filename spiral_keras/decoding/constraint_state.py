"""The constraints of a batch as tensors, and each hypothesis's progress through them.

Each constraint has two *forms*: as typed, and capitalized at the start of the sentence. F is twice
the number of constraints, so form f belongs to constraint f // 2. L is the token table's length.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.orders import Tensor
from spiral_keras.core.search import gather_beams
from spiral_keras.decoding.constraints import Constraint
from spiral_keras.decoding.output_vocabulary import OutputVocabulary
from spiral_keras.special_tokens import EOL, LEFT, PAD, RIGHT

NO_FORM = -1


class ConstraintTable(NamedTuple):
    """Each sentence's constraints. All fields are integers, and index 0 of `tokens` means "none".

    Attributes:
        tokens: [B, L]: PAD, the initial constraint, and then each form in leftward and in rightward
            generation order. Every sequence is followed by PAD.
        remaining_counts: [B, L]: the number of tokens from each index to the next PAD.
        forms: [B, L]: the form that each index belongs to.
        directions: [B, L]: the side on which the token at each index is generated.
        left_starts: [B, F]: the index of each form's leftward sequence, or 0 if it has none.
        right_starts: [B, F]: the same for its rightward sequence.
        ends_word: [B, F]: 1 if the form's last word must be complete.
        initial_ends_word: [B]: the same for the initial constraint.
        is_single_sentence: [B]: 1 if no word may follow sentence-final punctuation.
    """

    tokens: Tensor
    remaining_counts: Tensor
    forms: Tensor
    directions: Tensor
    left_starts: Tensor
    right_starts: Tensor
    ends_word: Tensor
    initial_ends_word: Tensor
    is_single_sentence: Tensor


class ConstraintState(NamedTuple):
    """The progress of each hypothesis [B, K].

    A constraint is met in one of two ways. The search may *force* it: once its first token is
    chosen, the others follow. Or the model generates it unforced, which `matches` detects.

    Attributes:
        is_unmet: [B, K, F]: the forms of the constraints that are neither met nor being forced.
        is_pending: [B, K, F]: unmet forms that were just generated on the right. They are met once
            a token ends the word, and remain unmet if one continues it, as "pet" continues "car".
        matches: [B, K, L]: True at index i if the latest tokens on a side are the tokens of a form
            up to i. This is the state of shift-and string matching.
        forced_index: The index in the table of the token that must come next, or 0.
        forced_direction: The side on which that token is generated.
        must_end_word: Whether the next token on the right may not continue the last word.
        is_left_boundary: Whether a word may end just left of the hypothesis.
    """

    is_unmet: Tensor
    is_pending: Tensor
    matches: Tensor
    forced_index: Tensor
    forced_direction: Tensor
    must_end_word: Tensor
    is_left_boundary: Tensor


def build_constraint_table(
    initial_constraints: Sequence[Constraint],
    other_constraints: Sequence[Sequence[Constraint]],
    is_single_sentence: Sequence[bool],
) -> ConstraintTable:
    """Build the table of a batch.

    Args:
        initial_constraints: For each sentence, the tokens that its search starts from.
        other_constraints: For each sentence, the constraints to meet during the search.
        is_single_sentence: For each sentence, whether its translation must be one sentence.
    """
    rows = [
        _build_table_row(initial, constraints)
        for initial, constraints in zip(initial_constraints, other_constraints, strict=True)
    ]
    return ConstraintTable(
        **{name: pad_sequences([row[name] for row in rows]) for name in rows[0]},
        initial_ends_word=np.array([x.ends_word for x in initial_constraints], np.int32),
        is_single_sentence=np.array(is_single_sentence, np.int32),
    )


def _build_table_row(initial: Constraint, constraints: Sequence[Constraint]) -> dict[str, Any]:
    tokens = [PAD, *initial.tokens, PAD]
    forms = [0] * len(tokens)
    directions = [RIGHT] * len(tokens)
    starts: dict[int, list[int]] = {LEFT: [], RIGHT: []}
    for constraint in constraints:
        capitalized = constraint.capitalized_tokens
        sequences = [
            (LEFT, constraint.tokens[::-1]),
            (LEFT, (*capitalized[::-1], EOL) if capitalized else ()),
            (RIGHT, constraint.tokens),
            (RIGHT, capitalized),
        ]
        for direction, sequence in sequences:
            form = len(starts[direction])
            starts[direction].append(len(tokens) if sequence else 0)
            tokens += [*sequence, PAD]
            forms += [form] * (len(sequence) + 1)
            directions += [direction] * (len(sequence) + 1)
    # Without constraints, two absent forms keep the axis F from being empty.
    return {
        "tokens": tokens,
        "remaining_counts": [tokens.index(PAD, index) - index for index in range(len(tokens))],
        "forms": forms,
        "directions": directions,
        "left_starts": starts[LEFT] or [0, 0],
        "right_starts": starts[RIGHT] or [0, 0],
        "ends_word": np.repeat([x.ends_word for x in constraints] or [False], 2),
    }


def initialize_constraint_state(
    table: ConstraintTable, vocabulary: OutputVocabulary, start_tokens: Tensor
) -> ConstraintState:
    """Return the state of hypotheses that are the initial constraint's first token [B, K]."""
    zeros = ops.zeros_like(start_tokens)
    is_unmet = table.right_starts[:, None] + zeros[:, :, None] > 0
    return ConstraintState(
        is_unmet=is_unmet,
        is_pending=ops.zeros_like(is_unmet),
        matches=table.tokens[:, None] + zeros[:, :, None] < 0,
        forced_index=zeros + ops.where(table.tokens[:, 2:3] == PAD, 0, 2),
        forced_direction=zeros + RIGHT,
        must_end_word=zeros + table.initial_ends_word[:, None] > 0,
        is_left_boundary=ops.take(vocabulary.ends_previous_word, start_tokens),
    )


def find_form_starts(
    table: ConstraintTable, state: ConstraintState, direction: Tensor, is_first_word: Tensor
) -> Tensor:
    """Return the table index [B, R, F] at which each row can begin each form now, or else 0.

    Args:
        table: The constraints.
        state: The state of each row.
        direction: The side [B, R] of each row's next token.
        is_first_word: [B, R]: whether a token on the right would directly follow [EOL].
    """
    is_rightward = (direction == RIGHT)[:, :, None]
    is_as_typed = ops.arange(ops.shape(state.is_unmet)[2], dtype="int32") % 2 == 0
    fits_right = is_as_typed | is_first_word[:, :, None]
    fits_left = state.is_left_boundary[:, :, None] | (table.ends_word[:, None] == 0)
    can_begin = state.is_unmet & ~state.is_pending & ops.where(is_rightward, fits_right, fits_left)
    starts = ops.where(is_rightward, table.right_starts[:, None], table.left_starts[:, None])
    return ops.where(can_begin, starts, 0)


def update_constraint_state(
    table: ConstraintTable,
    vocabulary: OutputVocabulary,
    state: ConstraintState,
    direction: Tensor,
    form_starts: Tensor,
    token: Tensor,
    table_index: Tensor,
    forced_form: Tensor,
) -> ConstraintState:
    """Return the state of each candidate [B, N] after it has generated `token`.

    Args:
        table: The constraints.
        vocabulary: The token classes.
        state: The state before the token.
        direction: The side on which the token was generated.
        form_starts: The result [B, N, F] of `find_form_starts` for `state`.
        token: The token.
        table_index: The token's index in the table if it was forced, or else 0.
        forced_form: The form whose forcing begins with this token, or else `NO_FORM`.
    """
    is_rightward = direction == RIGHT
    ends_word = ops.take(vocabulary.ends_previous_word, token)
    defers_word_end = ops.take(vocabulary.defers_word_end, token)

    # A form that was generated rightward may still turn out to be the start of a longer word.
    needs_word_end = is_rightward[:, :, None] & (table.ends_word[:, None] > 0)
    is_confirmed = state.is_pending & (is_rightward & ends_word)[:, :, None]
    stays_pending = state.is_pending & (~is_rightward | defers_word_end)[:, :, None]

    # A token counts for one constraint only, so two equal constraints need two occurrences.
    matches = state.matches & ~ops.any(is_confirmed, axis=2, keepdims=True)
    unforced_token = ops.where(table_index == 0, token, PAD)
    matches, is_complete = match_forms(table, matches, direction, form_starts, unforced_token)
    is_generated = select_longest_form(table, is_complete & state.is_unmet & ~state.is_pending)
    is_generated_whole = is_generated & ~needs_word_end
    matches &= ~ops.any(is_generated_whole, axis=2, keepdims=True)

    is_forced = ops.arange(ops.shape(is_generated)[2], dtype="int32") == forced_form[:, :, None]
    is_met = is_forced | is_confirmed | is_generated_whole
    is_unmet = state.is_unmet & ~spread_to_both_forms(is_met)
    is_pending = is_unmet & (stays_pending | spread_to_both_forms(is_generated))

    # Punctuation does not end a forced word, or "5" could become "5,000".
    still_must_end_word = state.must_end_word & ~(ends_word & (table_index == 0))
    forced_ends_word = gather_beams(table.ends_word, ops.maximum(forced_form, 0)) > 0
    must_end_word = ops.where(forced_form == NO_FORM, still_must_end_word, forced_ends_word)
    is_left_boundary = ends_word | (defers_word_end & state.is_left_boundary)
    has_next_token = (table_index > 0) & (gather_beams(table.tokens, table_index + 1) != PAD)
    return ConstraintState(
        is_unmet=is_unmet,
        is_pending=is_pending,
        matches=matches,
        forced_index=ops.where(has_next_token, table_index + 1, 0),
        forced_direction=direction,
        must_end_word=ops.where(is_rightward, must_end_word, state.must_end_word),
        is_left_boundary=ops.where(is_rightward, state.is_left_boundary, is_left_boundary),
    )


def match_forms(
    table: ConstraintTable, matches: Tensor, direction: Tensor, form_starts: Tensor, token: Tensor
) -> tuple[Tensor, Tensor]:
    """Advance the shift-and `matches` [B, N, L] by `token` [B, N].

    Returns:
        The new matches, and [B, N, F]: whether the token completes each form.
    """
    indices = ops.arange(ops.shape(table.tokens)[1], dtype="int32")  # [L]
    begins_form = gather_columns(form_starts, table.forms) == indices
    continues_match = ops.concatenate([matches[:, :, :1], matches[:, :, :-1]], axis=2)
    is_same_token = (table.tokens[:, None] == token[:, :, None]) & (table.tokens[:, None] != PAD)
    is_same_side = table.directions[:, None] == direction[:, :, None]
    matches = ops.where(is_same_side, is_same_token & (begins_form | continues_match), matches)

    def is_complete(starts: Tensor) -> Tensor:
        lengths = gather_beams(table.remaining_counts, starts)
        return gather_columns(matches, starts + ops.maximum(lengths - 1, 0))

    is_rightward = (direction == RIGHT)[:, :, None]
    return matches, ops.where(
        is_rightward, is_complete(table.right_starts), is_complete(table.left_starts)
    )


def select_longest_form(table: ConstraintTable, flags: Tensor) -> Tensor:
    """Keep only the longest of the forms that are set in `flags` [B, N, F]."""
    lengths = gather_beams(table.remaining_counts, table.right_starts)[:, None]
    _, longest = ops.top_k(ops.where(flags, lengths, 0), 1)
    return flags & (ops.arange(ops.shape(flags)[2], dtype="int32") == longest)


def gather_columns(x: Tensor, indices: Tensor) -> Tensor:
    """Return x[b, n, indices[b, i]] as [B, N, I]."""
    return ops.transpose(gather_beams(ops.transpose(x, (0, 2, 1)), indices), (0, 2, 1))


def spread_to_both_forms(flags: Tensor) -> Tensor:
    """Set [B, N, F] for both forms of each constraint for which it is set for either."""
    return ops.repeat(flags[:, :, 0::2] | flags[:, :, 1::2], 2, axis=2)


def count_unmet_tokens(table: ConstraintTable, state: ConstraintState) -> Tensor:
    """Return each hypothesis's bank [B, K]: the constraint tokens that it has yet to generate."""
    lengths = gather_beams(table.remaining_counts, table.right_starts[:, ::2])[:, None]
    unmet_count = ops.sum(ops.where(state.is_unmet[:, :, ::2], lengths, 0), axis=2)
    return unmet_count + gather_beams(table.remaining_counts, state.forced_index)
