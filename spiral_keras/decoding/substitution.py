"""Ours: a candidate in which each constraint replaces a span of the unconstrained translation.

A model finds a rare synonym unlikely in every position, so a constrained search may as well insert
it beside the usual word ("a vehicle car"). Reranking gives this candidate a score bonus.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.constraints import Constraint, count_met_constraints
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.output_vocabulary import OutputVocabulary
from spiral_keras.saving.model_directory import ModelArtifacts

ORIGIN = "substitution"
# Subtracted from a cosine for each word class that differs. The embedding of a word that the model
# never saw is nearly uninformative.
WORD_CLASS_PENALTY = 0.5
# Subtracted from a cosine where an alignment exists, so that all aligned spans rank higher.
UNALIGNED_PENALTY = 2.0

Tokens = tuple[int, ...]


class SubstitutionGenerator:
    """Finds the span that each constraint should replace."""

    def __init__(self, artifacts: ModelArtifacts, vocabulary: OutputVocabulary) -> None:
        self.network = artifacts.network
        self.tokenizer = artifacts.target
        self.vocabulary = vocabulary
        self.stop_words = {word.lower() for word in artifacts.config.stop_words}

    def generate_substitutions(
        self, inputs: Sequence[TranslatorInput], unconstrained: Sequence[Candidate], memory: Any
    ) -> list[list[Candidate]]:
        """Return one candidate per input, or none where a constraint has no span to replace."""
        embeddings = np.asarray(self.network.embedding.embeddings)
        alignments = self._align_translations(inputs, unconstrained, memory)
        return [
            self._substitute_constraints(sentence, translation, embeddings, alignment)
            for sentence, translation, alignment in zip(
                inputs, unconstrained, alignments, strict=True
            )
        ]

    def _align_translations(
        self, inputs: Sequence[TranslatorInput], translations: Sequence[Candidate], memory: Any
    ) -> list[dict[int, np.ndarray]]:
        """Return each translation's start head attention [S] by token, if a constraint needs it."""
        constraints = [constraint for sentence in inputs for constraint in sentence.constraints]
        if not self.network.has_start_head or not any(x.source_tokens for x in constraints):
            return [{} for _ in inputs]
        token_ids = np.unique([token for candidate in translations for token in candidate.tokens])
        attention = np.asarray(self.network.compute_alignment(memory, token_ids))  # [B, S, V]
        return [
            {token: attention[row, :, np.searchsorted(token_ids, token)] for token in x.tokens}
            for row, x in enumerate(translations)
        ]

    def _substitute_constraints(
        self,
        sentence: TranslatorInput,
        translation: Candidate,
        embeddings: np.ndarray,
        alignment: dict[int, np.ndarray],
    ) -> list[Candidate]:
        required = Counter(constraint.text for constraint in sentence.constraints)
        current = Candidate.from_tokens(self.tokenizer, translation.tokens, ORIGIN)
        for constraint in sentence.constraints:
            already_met = count_met_constraints(sentence.constraints, current.text)
            if already_met[constraint.text] == required[constraint.text] or constraint.is_attached:
                continue
            tokens = current.tokens
            max_word_count = len(constraint.text.split()) + (2 if constraint.source_tokens else 0)
            similarities = {
                (start, end): self._compute_similarity(
                    sentence, constraint, tokens[start:end], embeddings, alignment
                )
                for start, end in find_word_spans(tokens, self.vocabulary, max_word_count)
            }
            for start, end in sorted(similarities, key=similarities.__getitem__, reverse=True):
                form = constraint.tokens
                if start == 1 and constraint.capitalized_tokens:
                    form = constraint.capitalized_tokens
                new_tokens = tokens[:start] + form + tokens[end:]
                candidate = Candidate.from_tokens(self.tokenizer, new_tokens, ORIGIN)
                now_met = count_met_constraints(sentence.constraints, candidate.text)
                if now_met >= already_met + Counter([constraint.text]):
                    current = candidate
                    break
        return (
            [current]
            if count_met_constraints(sentence.constraints, current.text) == required
            else []
        )

    def _compute_similarity(
        self,
        sentence: TranslatorInput,
        constraint: Constraint,
        span: Tokens,
        embeddings: np.ndarray,
        alignment: dict[int, np.ndarray],
    ) -> float:
        """Score `span` by its attention to the constraint's source term, or else by a cosine."""
        has_alignment = bool(constraint.source_tokens and alignment)
        if has_alignment and all(token in alignment for token in span):
            term_positions = np.flatnonzero(np.isin(sentence.source, constraint.source_tokens))
            attention = np.array([alignment[token][term_positions].sum() for token in span])
            if attention.max() > 0.5:
                return float((2 * attention - 1).sum())
            return float(attention.mean() - 1)

        constraint_vector = embeddings[list(constraint.tokens)].sum(axis=0)
        span_vector = embeddings[list(span)].sum(axis=0)
        norms = np.linalg.norm(constraint_vector) * np.linalg.norm(span_vector)
        similarity = float(constraint_vector @ span_vector / norms)
        classes = zip(
            self._classify_word(constraint.tokens), self._classify_word(span), strict=True
        )
        similarity -= WORD_CLASS_PENALTY * sum(first != second for first, second in classes)
        return similarity - UNALIGNED_PENALTY if has_alignment else similarity

    def _classify_word(self, tokens: Tokens) -> tuple[bool, bool]:
        """Return whether the tokens are a stop word, and whether they are capitalized."""
        first_piece = self.tokenizer.pieces[tokens[0]]
        is_stop_word = len(tokens) == 1 and first_piece.lower() in self.stop_words
        return is_stop_word, first_piece != first_piece.lower()


def find_word_spans(
    tokens: Sequence[int], vocabulary: OutputVocabulary, max_word_count: int
) -> list[tuple[int, int]]:
    """Return the start and end position of each sequence of up to `max_word_count` whole words."""
    boundaries = [
        position
        for position in range(1, len(tokens))
        if vocabulary.starts_character[tokens[position]]
        and not vocabulary.continues_word[tokens[position]]
    ]
    spans = []
    for index, start in enumerate(boundaries):
        if vocabulary.starts_word[tokens[start]]:
            for end in boundaries[index + 1 : index + 1 + max_word_count]:
                if not vocabulary.is_punctuation[tokens[end - 1]]:
                    spans.append((start, end))
    return spans
