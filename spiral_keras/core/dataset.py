"""Sentence pairs as token ids, stored compactly enough for millions of pairs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spiral_keras.backend import is_tensorflow
from spiral_keras.special_tokens import EOL, EOR, PAD

TOKENIZATION_CHUNK_SIZE = 20_000  # Sentences per tokenizer call.


class RaggedTokenIds(NamedTuple):
    """Concatenated sentences: sentence i is `tokens[splits[i] : splits[i + 1]]`."""

    tokens: np.ndarray
    splits: np.ndarray

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[int]]) -> RaggedTokenIds:
        """Concatenate one or more sequences of token ids."""
        lengths = [len(sequence) for sequence in sequences]
        return cls(np.concatenate(sequences).astype(np.int32), np.cumsum([0, *lengths]))

    @classmethod
    def encode(cls, texts: Sequence[str], tokenizer: Any, prefix: list[int]) -> RaggedTokenIds:
        """Tokenize each text as `prefix`, its subword ids and [EOR].

        On TensorFlow, `tokenizer.encode_corpus` runs tensorflow-text's SentencePiece operation.
        """
        dtype = np.int16 if len(tokenizer.pieces) < 2**15 else np.int32  # Halves the memory.
        token_chunks, length_chunks = [], []
        for start in range(0, len(texts), TOKENIZATION_CHUNK_SIZE):
            chunk = texts[start : start + TOKENIZATION_CHUNK_SIZE]
            if is_tensorflow():
                ragged = tokenizer.encode_corpus(chunk)
                tokens, splits = ragged.values.numpy(), ragged.row_splits.numpy()
            else:
                tokens, splits = cls.from_sequences([tokenizer.encode(text) for text in chunk])
            positions = np.stack([splits[:-1]] * len(prefix) + [splits[1:]], axis=1).ravel()
            end_tokens = [*prefix, EOR] * len(chunk)
            token_chunks.append(np.insert(tokens, positions, end_tokens).astype(dtype))
            length_chunks.append(np.diff(splits) + len(prefix) + 1)
        lengths = np.concatenate([[0], *length_chunks])
        return cls(np.concatenate(token_chunks), np.cumsum(lengths))

    def concatenate(self, other: RaggedTokenIds) -> RaggedTokenIds:
        """Return these sentences followed by those of `other`."""
        tokens = np.concatenate([self.tokens, other.tokens.astype(self.tokens.dtype)])
        splits = np.concatenate([self.splits, other.splits[1:] + self.splits[-1]])
        return RaggedTokenIds(tokens, splits)

    def to_padded(self, indices: Any, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Gather the sentences at `indices` into one padded array of `shape`, if that is given."""
        offsets = self.splits[indices]
        lengths = self.splits[np.add(indices, 1)] - offsets
        padded = np.full(shape or (len(lengths), lengths.max()), PAD, np.int32)
        rows, columns = np.nonzero(np.arange(padded.shape[1]) < lengths[:, None])
        padded[rows, columns] = self.tokens[offsets[rows] + columns]
        return padded


@dataclasses.dataclass(frozen=True)
class ParallelDataset:
    """Tokenized sentence pairs.

    Attributes:
        sources: Each source's subword ids, then [EOR].
        targets: [EOL], each target's subword ids, then [EOR].
        indices: The pairs in use. The second sampling stage lists each pair several times.
        start_positions: In the second stage, the start position for each entry of `indices`.
    """

    sources: RaggedTokenIds
    targets: RaggedTokenIds
    indices: np.ndarray
    start_positions: np.ndarray | None = None

    @classmethod
    def encode(
        cls,
        sources: Sequence[str],
        targets: Sequence[str],
        source_tokenizer: Any,
        target_tokenizer: Any,
    ) -> ParallelDataset:
        """Tokenize two aligned lists of sentences."""
        return cls(
            RaggedTokenIds.encode(sources, source_tokenizer, prefix=[]),
            RaggedTokenIds.encode(targets, target_tokenizer, prefix=[EOL]),
            np.arange(len(sources)),
        )

    def __len__(self) -> int:
        return len(self.indices)

    def compute_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the source and the target length of each pair in use, with the end tokens."""
        source_lengths = np.diff(self.sources.splits)[self.indices]
        target_lengths = np.diff(self.targets.splits)[self.indices]
        return source_lengths, target_lengths

    def select_pairs(
        self, indices: np.ndarray, start_positions: np.ndarray | None = None
    ) -> ParallelDataset:
        """Return a view that uses the stored pairs at `indices`."""
        return dataclasses.replace(self, indices=indices, start_positions=start_positions)

    def filter_by_length(self, max_length: int) -> ParallelDataset:
        """Drop the pairs that have more than `max_length` subwords on either side."""
        source_lengths, target_lengths = self.compute_lengths()
        fits = (source_lengths - 1 <= max_length) & (target_lengths - 2 <= max_length)
        return self.select_pairs(self.indices[fits])

    def concatenate(self, other: ParallelDataset) -> ParallelDataset:
        """Return these pairs followed by those of `other`, with start positions if both have."""
        stored_count = len(self.sources.splits) - 1
        start_positions = None
        if self.start_positions is not None and other.start_positions is not None:
            start_positions = np.concatenate([self.start_positions, other.start_positions])
        return ParallelDataset(
            self.sources.concatenate(other.sources),
            self.targets.concatenate(other.targets),
            np.concatenate([self.indices, other.indices + stored_count]),
            start_positions,
        )


def pad_sequences(sequences: Sequence[Any], shape: tuple[int, int] | None = None) -> np.ndarray:
    """Pad sequences of ids on the right, to `shape` or else to the longest sequence's length."""
    padded = np.full(shape or (len(sequences), max(map(len, sequences))), PAD, np.int32)
    for index, sequence in enumerate(sequences):
        padded[index, : len(sequence)] = sequence
    return padded
