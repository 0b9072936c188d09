"""Decoding, steps 2 and 3: rescore the candidates, and rank them. All rescoring is ours."""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from spiral_keras.core.search import compute_length_penalty
from spiral_keras.decoding.candidates import Candidate, CandidateSet
from spiral_keras.decoding.inference import InferenceFunctions
from spiral_keras.decoding.inputs import TranslatorInput
from spiral_keras.decoding.scoring import SCORING_BATCH_SIZE, SequenceScorer
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import EOL, EOR, OPPOSITE_END

CHANNEL_WEIGHT = 0.25  # Relative to the candidate's own log-probability. Tuned on Tatoeba.
# The fraction of a substitution's loss in log-probability that is returned as a bonus. A glossary
# identifies the word to replace, whereas for another constraint it is a guess.
SUBSTITUTION_DISCOUNT = 0.3
GLOSSARY_SUBSTITUTION_DISCOUNT = 0.7

# Log-probabilities by scoring direction, batch row and token ids.
ScoreCache = dict[tuple[str, int, tuple[int, ...]], float]


class Rescorer:
    """Makes candidates from different searches comparable, and adds their bonuses."""

    def __init__(self, inference: InferenceFunctions, scorer: SequenceScorer) -> None:
        self.inference = inference
        self.scorer = scorer

    def rescore(
        self,
        inputs: Sequence[TranslatorInput],
        results: Sequence[CandidateSet],
        memory: Any,
        settings: Settings,
        search: str,
    ) -> None:
        """Update the `log_probability` and `bonus` of the candidates of one batch in place."""
        is_constrained = bool(inputs[0].constraints)
        candidate_lists = []
        for result in results:
            if search == "ensemble" and result.unconstrained:
                candidate_lists.append([*result.candidates, result.unconstrained])
            elif search == "ensemble" or result.by_origin.get("opening"):
                candidate_lists.append(result.candidates)
            else:  # The candidates of a single search are comparable as they are.
                candidate_lists.append([])
        known_scores: ScoreCache = {}
        if search == "ensemble":
            known_scores = collect_search_scores(results, self.scorer.column_by_token >= 0)
        self.average_directions(candidate_lists, memory, settings.scoring_directions, known_scores)

        if is_constrained:
            for sentence, result in zip(inputs, results, strict=True):
                add_substitution_bonus(sentence, result)
        elif settings.uses_channel_score(search):
            self.add_channel_scores(inputs, results, settings.fixed_orders[0])

    def average_directions(
        self,
        candidate_lists: Sequence[list[Candidate]],
        memory: Any,
        directions: Sequence[str],
        scores: ScoreCache,
    ) -> None:
        """Set each log-probability to the mean over `directions`, reusing the known `scores`."""
        entries = [(row, x) for row, candidates in enumerate(candidate_lists) for x in candidates]
        entries.sort(key=lambda entry: len(entry[1].tokens))  # Similar lengths need less padding.
        for direction in directions:
            keys = [(direction, row, candidate.tokens) for row, candidate in entries]
            missing_keys = [key for key in dict.fromkeys(keys) if key not in scores]
            for batch_keys in itertools.batched(missing_keys, SCORING_BATCH_SIZE):
                _, rows, targets = zip(*batch_keys, strict=True)
                batch_memory = self.inference.select_rows(memory, rows)
                batch_scores = self.scorer.score_sentences(batch_memory, targets, direction)
                scores.update(zip(batch_keys, batch_scores.tolist(), strict=True))
        for row, candidate in entries:
            candidate.log_probability = fmean(
                scores[direction, row, candidate.tokens] for direction in directions
            )

    def add_channel_scores(
        self, inputs: Sequence[TranslatorInput], results: Sequence[CandidateSet], direction: str
    ) -> None:
        """Add the noisy channel's ln p(source | candidate), relative to the sentence's best.

        A candidate that drops a word is fluent and, being shorter, often more likely. But it
        predicts the source poorly. This requires a model of both translation directions.
        """
        pairs = []
        contested = []
        for sentence, result in zip(inputs, results, strict=True):
            if len(result.candidates) > 1:
                contested.append(result.candidates)
                *source_tokens, source_end = sentence.source
                for candidate in result.candidates:
                    reverse_source = [*candidate.tokens[1:-1], OPPOSITE_END[source_end]]
                    pairs.append((reverse_source, [EOL, *source_tokens, EOR]))

        channel_scores: list[float] = []
        for batch_pairs in itertools.batched(pairs, SCORING_BATCH_SIZE):
            sources, targets = zip(*batch_pairs, strict=True)
            memory = self.inference.encode(sources)
            channel_scores += self.scorer.score_sentences(memory, targets, direction).tolist()

        remaining_scores = iter(channel_scores)
        for candidates in contested:
            own_scores = list(itertools.islice(remaining_scores, len(candidates)))
            for candidate, score in zip(candidates, own_scores, strict=True):
                candidate.bonus = CHANNEL_WEIGHT * (score - max(own_scores))


def collect_search_scores(results: Sequence[CandidateSet], is_scored: np.ndarray) -> ScoreCache:
    """Return the log-probabilities that the searches from one end have already computed.

    `is_scored` [V] is False for the tokens that a constrained search gives a constant score.
    """
    scores: ScoreCache = {}
    for row, result in enumerate(results):
        searched = [*result.by_origin.get("l2r", ()), *result.by_origin.get("r2l", ())]
        if result.unconstrained:
            searched = [x for x in searched if is_scored[list(x.tokens)].all()]
            searched.append(result.unconstrained)
        for candidate in searched:
            scores[candidate.origin, row, candidate.tokens] = candidate.log_probability
    return scores


def add_substitution_bonus(sentence: TranslatorInput, result: CandidateSet) -> None:
    """Discount the rescored substitution's loss against the unconstrained translation."""
    substitutions = result.by_origin.get("substitution")
    if not substitutions or not result.unconstrained:
        return
    discount = fmean(
        GLOSSARY_SUBSTITUTION_DISCOUNT if constraint.source_tokens else SUBSTITUTION_DISCOUNT
        for constraint in sentence.constraints
    )
    for candidate in result.candidates:
        if candidate.tokens == substitutions[0].tokens:  # A search may have found it first.
            loss = result.unconstrained.log_probability - candidate.log_probability
            candidate.bonus = discount * max(loss, 0.0)


def rank_candidates(candidates: Sequence[Candidate], alpha: float, count: int) -> list[Candidate]:
    """Set each `score` with the length penalty `alpha`, and return the `count` best texts."""
    for candidate in candidates:
        penalty = compute_length_penalty(candidate.step_count, alpha)
        candidate.score = (candidate.log_probability + candidate.bonus) / penalty
    by_text: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        by_text.setdefault(candidate.text, candidate)  # Different tokens can have the same text.
        if len(by_text) == count:
            break
    return list(by_text.values())
