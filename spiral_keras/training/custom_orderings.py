"""User-defined orderings: their access to the vocabulary, their validation and their identity."""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from keras import ops

from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.orders import Ordering, Tensor
from spiral_keras.data.tokenizer import Tokenizer
from spiral_keras.errors import UserError
from spiral_keras.special_tokens import EOL, EOR, PAD

# `(target, noise) -> order`, optionally with a further parameter named `vocabulary`.
type CustomOrdering = Callable[..., Tensor]

PROBE_BATCH_SIZE = 256
MAX_VALIDATED_SENTENCES = 50_000


@dataclasses.dataclass(frozen=True)
class TargetVocabulary:
    """What an ordering receives if it has a parameter named `vocabulary`.

    Attributes:
        pieces: The text of each token, indexed by its id.
        counts: How often each token occurs in the target sentences, [V]. It is 0 for padding,
            [EOL] and [EOR].
    """

    pieces: Sequence[str]
    counts: np.ndarray


def bind_ordering(
    ordering: CustomOrdering, tokenizer: Tokenizer, targets: Sequence[str]
) -> Ordering:
    """Give a custom ordering its vocabulary, and validate it on the target sentences.

    Args:
        ordering: The user's function.
        tokenizer: The target tokenizer.
        targets: The target sentences. At most `MAX_VALIDATED_SENTENCES` are validated.

    Returns:
        A function of `target` and `noise` only.

    Raises:
        UserError: If `ordering` has the wrong signature or returns an invalid generation order.
    """
    bound_ordering = _bind_vocabulary(ordering, tokenizer, targets)
    stride = len(targets) // MAX_VALIDATED_SENTENCES + 1
    _hash_checked_orders(bound_ordering, tokenizer, targets[::stride])
    return bound_ordering


def compute_ordering_checksum(
    ordering: CustomOrdering, tokenizer: Tokenizer, targets: Sequence[str]
) -> str:
    """Identify an ordering by the orders that it returns for `targets` and fixed noise.

    A name does not identify a lambda, a closure or a redefined function. An ordering with its own
    source of randomness has no reproducible output, so its source code is hashed instead.

    Raises:
        UserError: If `ordering` has the wrong signature or returns an invalid generation order.
    """
    bound_ordering = _bind_vocabulary(ordering, tokenizer, targets)
    checksum = _hash_checked_orders(bound_ordering, tokenizer, targets)
    if checksum == _hash_checked_orders(bound_ordering, tokenizer, targets):
        return checksum
    try:
        description = inspect.getsource(ordering)
    except (OSError, TypeError):
        description = getattr(ordering, "__qualname__", type(ordering).__qualname__)
    return hashlib.sha256(description.encode()).hexdigest()


def check_orders(target: np.ndarray, order: np.ndarray) -> None:
    """Check that each row of `order` [B, T] is a generation order of that row of `target` [B, T].

    Raises:
        UserError: If a row does not visit each token once, each adjacent to the earlier ones,
            followed by positions of padding.
    """
    if order.shape != target.shape or order.dtype.kind not in "iuf":
        raise UserError(
            f"the ordering must return integers of target's shape {target.shape}, "
            f"not {order.dtype} of shape {order.shape}"
        )
    lengths = np.sum(target != PAD, axis=1, keepdims=True)
    steps = np.arange(target.shape[1])
    # The generated span grows by one token per step if and only if each token is adjacent to it.
    span_widths = np.maximum.accumulate(order, axis=1) - np.minimum.accumulate(order, axis=1)
    is_valid_token_step = (span_widths == steps) & (order >= 0) & (order < lengths)
    is_valid_padding_step = (order >= lengths) & (order < target.shape[1])
    is_valid = np.where(steps < lengths, is_valid_token_step, is_valid_padding_step)
    is_valid &= order == np.round(order)
    if not is_valid.all():
        row, step = np.argwhere(~is_valid)[0]
        raise UserError(
            f"the ordering returned an invalid generation order for a target of {lengths[row, 0]} "
            f"tokens: step {step} of {order[row, : step + 1].tolist()} must extend the generated "
            "span by one position to the left or right, and padding must come last; "
            "build orders with spiral_keras.core.orders.grow"
        )


def _bind_vocabulary(
    ordering: CustomOrdering, tokenizer: Tokenizer, targets: Sequence[str]
) -> Ordering:
    try:
        signature = inspect.signature(ordering)
        needs_vocabulary = "vocabulary" in signature.parameters
        keywords = {"vocabulary": None} if needs_vocabulary else {}
        signature.bind("target", "noise", **keywords)
    except (TypeError, ValueError) as error:
        raise UserError(
            "ordering must be a function of (target, noise) or (target, noise, vocabulary): "
            f"{error}"
        ) from None
    if not needs_vocabulary:
        return ordering
    tokens = (token for sentence in targets for token in tokenizer.encode(sentence))
    counts = np.bincount(np.fromiter(tokens, np.int32), minlength=len(tokenizer.pieces))
    return partial(ordering, vocabulary=TargetVocabulary(tokenizer.pieces, counts))


def _hash_checked_orders(ordering: Ordering, tokenizer: Tokenizer, targets: Sequence[str]) -> str:
    """Sample orders for `targets` with fixed noise, check them, and return their SHA-256."""
    digest = hashlib.sha256()
    generator = np.random.default_rng(0)
    for first in range(0, len(targets), PROBE_BATCH_SIZE):
        sentences = targets[first : first + PROBE_BATCH_SIZE]
        target = pad_sequences([[EOL, *tokenizer.encode(text), EOR] for text in sentences])
        noise = generator.random((target.shape[0], target.shape[1] + 2), np.float32)
        order = ordering(ops.convert_to_tensor(target), ops.convert_to_tensor(noise))
        order = np.asarray(ops.convert_to_numpy(order) if ops.is_tensor(order) else order)
        check_orders(target, order)
        digest.update(order.astype("<i8").tobytes())
    return digest.hexdigest()
