"""Hashes of a model's training sentences, for test-set decontamination."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spiral_keras.errors import UserError
from spiral_keras.files import write_atomically
from spiral_keras.saving.config import HASHES_FILE, ModelConfig, get_regular_file

HASH_BYTES = 6  # With 4.5 million hashes, the false positive rate is 1 in 60 million.


@dataclasses.dataclass(frozen=True)
class SentenceHashSet:
    """A set of sentences that stores one short hash per sentence and no text.

    Attributes:
        hashes: The distinct hashes in ascending order, as uint64.
        complete: False if the model or one of its base models had no hash file.
    """

    hashes: np.ndarray
    complete: bool = True

    @classmethod
    def from_sentences(cls, sentences: Sequence[str]) -> SentenceHashSet:
        """Create the set of `sentences`."""
        return cls(_sort_unique(_hash_sentences(sentences)))

    def __or__(self, other: SentenceHashSet) -> SentenceHashSet:
        hashes = _sort_unique(np.concatenate([self.hashes, other.hashes]))
        return SentenceHashSet(hashes, self.complete and other.complete)

    def contains(self, sentences: Sequence[str]) -> np.ndarray:
        """Return a mask that is True for each sentence in the set, ignoring case and spaces."""
        queries = _hash_sentences(sentences)
        left_indices = np.searchsorted(self.hashes, queries, "left")
        right_indices = np.searchsorted(self.hashes, queries, "right")
        return left_indices < right_indices

    def to_bytes(self) -> bytes:
        """Serialize the hashes as consecutive little-endian integers of `HASH_BYTES` bytes."""
        byte_rows = self.hashes.astype("<u8").view(np.uint8).reshape(-1, 8)
        return byte_rows[:, :HASH_BYTES].tobytes()

    def record_checksum(self, config: ModelConfig) -> None:
        """Store this set's checksum and completeness in `config`."""
        config.seen_checksum = hashlib.sha256(self.to_bytes()).hexdigest()
        config.seen_complete = self.complete

    def write(self, directory: Path) -> None:
        """Write the hash file into a model directory."""
        with write_atomically(directory / HASHES_FILE) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())

    @classmethod
    def read(cls, directory: Path) -> SentenceHashSet:
        """Read the hash file of a model directory.

        Returns:
            The set, or an empty and incomplete set if the model has no hash file.

        Raises:
            UserError: If the file is unreadable or does not match the config's checksum.
        """
        config = ModelConfig.read(directory)
        path = directory / HASHES_FILE
        if not config.seen_checksum or not path.exists():
            return cls(_hash_sentences([]), complete=False)
        try:
            content = get_regular_file(directory, HASHES_FILE).read_bytes()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        if len(content) % HASH_BYTES or hashlib.sha256(content).hexdigest() != config.seen_checksum:
            raise UserError(f"{path} is damaged; copy it again, or delete it")
        byte_rows = np.zeros((len(content) // HASH_BYTES, 8), np.uint8)
        byte_rows[:, :HASH_BYTES] = np.frombuffer(content, np.uint8).reshape(-1, HASH_BYTES)
        return cls(_sort_unique(byte_rows.view("<u8").ravel()), config.seen_complete)


def _hash_sentence(sentence: str) -> int:
    # Ignoring case and spaces also matches a lowercased, tokenized copy of the sentence.
    normalized = sentence.lower().replace(" ", "").encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(normalized, digest_size=HASH_BYTES).digest(), "little")


def _hash_sentences(sentences: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(_hash_sentence, sentences), np.uint64, len(sentences))


def _sort_unique(hashes: np.ndarray) -> np.ndarray:
    hashes = np.sort(hashes)
    duplicate_indices = np.flatnonzero(hashes[1:] == hashes[:-1])
    return np.delete(hashes, duplicate_indices)
