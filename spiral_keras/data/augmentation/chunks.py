"""Tokenized synthetic pairs in independent chunks, which worker processes can generate.

This module imports no deep learning framework, so a worker starts quickly.
"""

from random import Random
from typing import NamedTuple

import numpy as np

from spiral_keras.data.augmentation.lexicon import Lexicon
from spiral_keras.data.augmentation.pair_augmenter import PairAugmenter
from spiral_keras.data.tokenizer import Subwords
from spiral_keras.special_tokens import EOL, EOR, OPPOSITE_END
from spiral_keras.text.truecasing import Truecaser


class ChunkRequest(NamedTuple):
    """The arguments that determine a chunk."""

    seed: str
    pair_count: int
    is_reverse: bool


class AugmentationRecipe(NamedTuple):
    """Plain data from which any process builds the same `ChunkGenerator`.

    Attributes:
        pairs: The real pairs that the lexicon is learned from.
        tokenizer_model: The joint tokenizer's SentencePiece model.
        truecasing_exceptions: Each language's exceptions.
        fractions: The relative frequency of each kind of pair.
        source_end: The last token of a source in the forward direction.
        languages: The source and the target language.
    """

    pairs: list[tuple[str, str]]
    tokenizer_model: bytes
    truecasing_exceptions: list[str]
    fractions: dict[str, float]
    source_end: int
    languages: list[str]


class ChunkGenerator:
    """Generates the chunks of a recipe."""

    def __init__(self, recipe: AugmentationRecipe) -> None:
        self.fractions = recipe.fractions
        self.source_end = recipe.source_end
        self.tokenizer = Subwords(recipe.tokenizer_model)
        truecasers = [
            Truecaser(self.tokenizer, words, language)
            for words, language in zip(recipe.truecasing_exceptions, recipe.languages, strict=True)
        ]
        self.pair_augmenter = PairAugmenter(Lexicon(recipe.pairs), truecasers)

    def generate_chunk(self, request: ChunkRequest) -> tuple[np.ndarray, ...]:
        """Return the sources' tokens and splits, and the targets' tokens and splits."""
        random = Random(request.seed)
        source_end = OPPOSITE_END[self.source_end] if request.is_reverse else self.source_end
        source_tokens: list[int] = []
        target_tokens: list[int] = []
        source_splits, target_splits = [0], [0]
        kinds, weights = zip(*self.fractions.items(), strict=True)
        for kind in random.choices(kinds, weights, k=request.pair_count):
            source, target = self.pair_augmenter.generate_pair(kind, random, request.is_reverse)
            source_tokens += [*self.tokenizer.encode(source), source_end]
            target_tokens += [EOL, *self.tokenizer.encode(target), EOR]
            source_splits.append(len(source_tokens))
            target_splits.append(len(target_tokens))
        return tuple(map(np.array, (source_tokens, source_splits, target_tokens, target_splits)))


_worker_generator: ChunkGenerator


def initialize_worker(recipe: AugmentationRecipe) -> None:
    """Build the generator of a worker process, so that `recipe` is transferred only once."""
    global _worker_generator
    _worker_generator = ChunkGenerator(recipe)


def generate_chunk_in_worker(request: ChunkRequest) -> tuple[np.ndarray, ...]:
    """Generate a chunk with the generator that `initialize_worker` built."""
    return _worker_generator.generate_chunk(request)
