"""The tokens that a search can generate, and the effect of each on word boundaries."""

import re
from collections.abc import Collection, Sequence
from itertools import dropwhile

import numpy as np

from spiral_keras.core.search import TokenMask
from spiral_keras.data.tokenizer import WORD_BOUNDARY
from spiral_keras.decoding.constraints import CLOSING_PUNCTUATION, TAG_OR_EMOJI
from spiral_keras.decoding.fast_search import BLOCK_SIZE
from spiral_keras.decoding.utf8_mask import Utf8TokenMask, get_byte_values
from spiral_keras.special_tokens import EOL, EOR, PAD

_CONTROL_BYTE = re.compile(r"<0x([01].|20|7F)>")
# In bytes, a character of TAG_OR_EMOJI is 3C, or one of two lead bytes and then one of 84 to AF.
_WORD_BREAK = re.compile(rf"{WORD_BOUNDARY}|<0x(3C|8[4-9A-F]|[9A].)>|(?!<0x){TAG_OR_EMOJI}")
_EMOJI_LEAD_BYTES = (0xE2, 0xF0)


class OutputVocabulary:
    """The subset of the vocabulary over which a search computes its softmax.

    About half of a joint vocabulary belongs to the source language and occurs in no training
    target. Excluding those tokens halves the cost of the output projection.

    Args:
        pieces: The text of each token.
        excluded_tokens: The tokens to exclude. Control characters always are.

    Attributes:
        token_ids: The token of each column of the search's logits, padded to whole blocks with
            [PAD]. That token is never generated, and its probability is negligible.
        column_by_token: Each token's column, or -1 if it is excluded.
        is_partial_character: Whether each token is one byte of a multi-byte character.
        token_mask: The mask that keeps a search's output well-formed.
        starts_word: Whether each token begins with a space.
        ends_previous_word: Whether each token begins a word, a tag or an emoji, or is [EOR].
        is_punctuation: Whether each token consists of closing punctuation.
        defers_word_end: Whether a later token decides if the word before each token has ended.
        starts_character: Whether each token is anything but a continuation byte.
        continues_word: Whether each token extends the word on its left.
        ends_sentence: Whether each token ends in sentence-final punctuation.
    """

    def __init__(self, pieces: Sequence[str], excluded_tokens: Collection[int] = ()) -> None:
        excluded = set(excluded_tokens) - {EOL, EOR}
        included = [
            token
            for token, piece in enumerate(pieces)
            if token not in excluded and not _CONTROL_BYTE.fullmatch(piece)
        ]
        padding = [PAD] * (-len(included) % (2 * BLOCK_SIZE))
        self.token_ids = np.array(included + padding, np.int32)
        self.column_by_token = np.full(len(pieces), -1, np.int32)
        self.column_by_token[included] = np.arange(len(included))

        byte_values = get_byte_values(pieces)
        self.is_partial_character = byte_values > 0
        self.token_mask = TokenMask(self.token_ids)
        if self.is_partial_character[self.token_ids].any():
            self.token_mask = Utf8TokenMask(self.token_ids, byte_values)

        self.starts_word = np.array([piece.startswith(WORD_BOUNDARY) for piece in pieces])
        self.ends_previous_word = np.array([bool(_WORD_BREAK.match(piece)) for piece in pieces])
        self.ends_previous_word[EOR] = True
        self.is_punctuation = np.array([not piece.strip(CLOSING_PUNCTUATION) for piece in pieces])
        self.defers_word_end = self.is_punctuation | np.isin(byte_values, _EMOJI_LEAD_BYTES)
        self.starts_character = ~self.is_partial_character | (byte_values >= 0xC0)
        self.continues_word = ~(self.ends_previous_word | self.defers_word_end)
        self.ends_sentence = np.array([piece.endswith((".", "!", "?")) for piece in pieces])

    def is_single_sentence(self, tokens: Sequence[int]) -> bool:
        """Return whether no word follows a period, even the period of "Mr." or "3.5"."""
        ending = dropwhile(lambda token: not self.ends_sentence[token], tokens)
        return all(self.is_punctuation[token] or token == EOR for token in ending)
