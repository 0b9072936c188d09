"""Ours: crossover between the best left-to-right and the best right-to-left hypothesis.

Each direction is most accurate in the half that it generates first.
"""

from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.output_vocabulary import OutputVocabulary


def recombine_hypotheses(
    forward: Candidate, backward: Candidate, vocabulary: OutputVocabulary
) -> list[Candidate]:
    """Join each hypothesis's prefix to the other's suffix, at a shared token near the middle."""
    first, second = forward.tokens, backward.tokens
    if first == second:
        return []
    crossover_points = [
        (first_index, second_index)
        for first_index in range(1, len(first) - 1)
        for second_index in range(1, len(second) - 1)
        if first[first_index] == second[second_index]
        and not vocabulary.is_partial_character[first[first_index]]
    ]
    if not crossover_points:
        return []

    def measure_distance_from_middle(point: tuple[int, int]) -> float:
        relative_positions = (point[0] / len(first), point[1] / len(second), 0.5)
        return max(relative_positions) - min(relative_positions)

    first_index, second_index = min(crossover_points, key=measure_distance_from_middle)
    sequences = (
        first[:first_index] + second[second_index:],
        second[:second_index] + first[first_index:],
    )
    return [Candidate.from_tokens(forward.tokenizer, tokens, "splice") for tokens in sequences]
