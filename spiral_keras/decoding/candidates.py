"""Finished translations of one sentence."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spiral_keras.core.search import Beam, compute_length_penalty, is_possible
from spiral_keras.data.tokenizer import WORD_BOUNDARY, Tokenizer
from spiral_keras.special_tokens import SPECIAL_PIECES
from spiral_keras.text.normalization import normalize_text


class Step(NamedTuple):
    """One token of a generation order, and its side: "start", "left" or "right"."""

    piece: str
    side: str

    @property
    def text(self) -> str:
        if self.piece in SPECIAL_PIECES:
            return f" {self.piece}"
        return self.piece.replace(WORD_BOUNDARY, " ")

    @property
    def label(self) -> str:
        """The piece for display. One that continues a word begins with a dot: "dump ·ing"."""
        prefix = "·" if self.text[0].isalnum() else ""
        return prefix + (self.text.strip() or WORD_BOUNDARY)


@dataclasses.dataclass
class Candidate:
    """One translation. Most candidates are discarded, so their text is computed lazily.

    Attributes:
        tokenizer: The target tokenizer.
        tokens: The token ids in reading order, from [EOL] to [EOR].
        order: The positions of `tokens` in generation order.
        origin: The search strategy that found it, or "splice", "substitution" or "copy".
        log_probability: Along `order`, or after rescoring the mean over the scoring directions.
        score: (`log_probability` + `bonus`) / length penalty, by which candidates are ranked.
        bonus: The channel score or the substitution discount.
    """

    tokenizer: Tokenizer = dataclasses.field(repr=False, compare=False)
    tokens: tuple[int, ...]
    order: Sequence[int]
    origin: str
    log_probability: float = 0.0
    score: float = 0.0
    bonus: float = 0.0

    @classmethod
    def from_tokens(cls, tokenizer: Tokenizer, tokens: Sequence[int], origin: str) -> Candidate:
        """Create an unscored candidate that no search generated. Its order is left to right."""
        return cls(tokenizer, tuple(tokens), range(len(tokens)), origin)

    @property
    def step_count(self) -> int:
        """The number of predicted tokens: all but the first."""
        return len(self.tokens) - 1

    @functools.cached_property
    def text(self) -> str:
        return normalize_text(self.tokenizer.decode(self.tokens[1:-1]))

    @functools.cached_property
    def steps(self) -> list[Step]:
        steps: list[Step] = []
        for position in self.order:
            side = "right" if position > self.order[0] else "left"
            piece = self.tokenizer.pieces[self.tokens[position]]
            steps.append(Step(piece, side if steps else "start"))
        return steps

    @property
    def trace(self) -> str:
        """As in the paper's Table 3: each token, then + if the next went right, or - if left."""
        suffix_by_side = {"left": "/-", "right": "/+", "start": ""}
        suffixes = [suffix_by_side[step.side] for step in self.steps[1:]]
        labelled = zip(self.steps, [*suffixes, ""], strict=True)
        return " ".join(step.label + suffix for step, suffix in labelled)

    def as_dict(self, trace: bool) -> dict[str, Any]:
        """Return the JSON form, with the generation order if `trace`."""
        content: dict[str, Any] = {
            "text": self.text,
            "score": round(self.score, 4),
            "log_probability": round(self.log_probability, 4),
        }
        if trace:
            content["search"] = self.origin
            content["trace"] = self.trace
            content["steps"] = [step._asdict() for step in self.steps]
        return content


def extract_candidates(
    finished: Beam, tokenizer: Tokenizer, origin: str, alpha: float, max_count: int
) -> list[list[Candidate]]:
    """Convert a search's result to at most `max_count` candidates per sentence, best first.

    `alpha` is the exponent with which the search normalized its scores.
    """
    score, target, order = (np.asarray(x)[:, :max_count] for x in finished)
    lengths = np.count_nonzero(target, axis=2)
    log_probabilities = score * compute_length_penalty(lengths - 1, alpha)
    candidates: list[list[Candidate]] = [[] for _ in score]
    for row, rank in np.argwhere(is_possible(score)).tolist():
        length = lengths[row, rank]
        candidate = Candidate(
            tokenizer,
            tuple(target[row, rank, :length].tolist()),
            order[row, rank, :length].tolist(),
            origin,
            float(log_probabilities[row, rank]),
            float(score[row, rank]),
        )
        candidates[row].append(candidate)
    return candidates


def remove_duplicates(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Keep the first candidate of each token sequence."""
    by_tokens: dict[tuple[int, ...], Candidate] = {}
    for candidate in candidates:
        by_tokens.setdefault(candidate.tokens, candidate)
    return list(by_tokens.values())


@dataclasses.dataclass
class CandidateSet:
    """The candidates of one sentence.

    Attributes:
        by_origin: What each search and each recombination produced. These lists may overlap.
        candidates: The distinct candidates, which are rescored and ranked.
        unconstrained: For a constrained sentence, its greedy translation without the constraints.
    """

    by_origin: dict[str, list[Candidate]] = dataclasses.field(default_factory=dict)
    candidates: list[Candidate] = dataclasses.field(default_factory=list)
    unconstrained: Candidate | None = None

    def add(self, origin: str, candidates: list[Candidate]) -> None:
        """Add candidates. Of two with the same tokens, the earlier one and its order are kept."""
        self.by_origin[origin] = candidates
        self.candidates = remove_duplicates([*self.candidates, *candidates])
