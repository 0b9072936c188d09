"""A bilingual lexicon, induced from the co-occurrence of words in sentence pairs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from spiral_keras.data.options import Pair

MIN_DICE_COEFFICIENT = 0.4
MIN_COOCCURRENCE_COUNT = 2
# A sentence-initial word is lowercased mid-sentence unless it is capitalized this much more often.
PROPER_NOUN_RATIO = 20
_WORD = re.compile(r"[0-9]+(?:[.,:][0-9]+)+|\w+")

type _WordLists = tuple[list[str], list[str]]  # The distinct words of a source and of its target.


class Lexicon:
    """Aligns two words if each is the other's best match by the Dice coefficient.

        dice(s, t) = 2 · count(pairs with s and t) / (count(pairs with s) + count(pairs with t))

    Args:
        pairs: The sentence pairs.

    Attributes:
        pairs: The sentence pairs.
        word_counts: For the source and the target side, the number of pairs with each word.
        translations: The target word that is aligned to each source word.
        copied_word_rows: For each name or number, the indices of the pairs that copy it.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        word_lists = [
            (_find_distinct_words(source), _find_distinct_words(target)) for source, target in pairs
        ]
        self.word_counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        for source_words, target_words in word_lists:
            self.word_counts[0].update(source_words)
            self.word_counts[1].update(target_words)
        self.translations = self._align_words(word_lists)
        self.copied_word_rows = self._find_copied_words(word_lists)

    def find_alignments(self, pair: Pair) -> list[Pair]:
        """Return the aligned source and target words that each occur once in `pair`."""
        source_words, target_words = _WORD.findall(pair[0]), _WORD.findall(pair[1])
        alignments = []
        for word in source_words:
            translation = self.translations.get(word)
            if not translation:
                continue
            if source_words.count(word) != 1 or target_words.count(translation) != 1:
                continue
            if not (_is_contracted(word, pair[0]) or _is_contracted(translation, pair[1])):
                alignments.append((word, translation))
        return alignments

    def find_rarest_alignment(self, pair: Pair) -> Pair | None:
        """Return the rarest of `find_alignments`, which is the most likely to be a content word."""
        counts = self.word_counts[0]
        return min(self.find_alignments(pair), key=lambda words: counts[words[0]], default=None)

    def lowercase_first_word(self, sentence: str, side: int) -> str:
        """Return `sentence` as it would follow a comma. `side` is 0 (source) or 1 (target)."""
        first_word = _WORD.match(sentence)
        counts = self.word_counts[side]
        if first_word and PROPER_NOUN_RATIO * counts[first_word[0].lower()] > counts[first_word[0]]:
            return sentence[0].lower() + sentence[1:]
        return sentence

    def _is_name_or_number(self, word: str) -> bool:
        """A name is capitalized, occurs in both languages, and never occurs in lowercase."""
        if word[0].isdigit():
            return True
        if len(word) <= 2 or not word[0].isupper():
            return False
        return all(counts[word] and not counts[word.lower()] for counts in self.word_counts)

    def _find_copied_words(self, word_lists: list[_WordLists]) -> dict[str, list[int]]:
        rows_by_word = defaultdict(list)
        for row, (source_words, target_words) in enumerate(word_lists):
            common_stems = _get_stems(source_words) & _get_stems(target_words)
            for word in dict.fromkeys(source_words + target_words):
                if word in common_stems and self._is_name_or_number(word):
                    rows_by_word[word].append(row)
        return dict(rows_by_word)

    def _align_words(self, word_lists: list[_WordLists]) -> dict[str, str]:
        source_vocabulary, target_vocabulary = (list(counts) for counts in self.word_counts)
        source_ids, target_ids, cooccurrence_counts = _count_cooccurrences(
            word_lists, source_vocabulary, target_vocabulary
        )
        source_counts = np.fromiter(self.word_counts[0].values(), int)[source_ids]
        target_counts = np.fromiter(self.word_counts[1].values(), int)[target_ids]
        dice = 2 * cooccurrence_counts / (source_counts + target_counts)
        candidates = np.flatnonzero(
            (dice >= MIN_DICE_COEFFICIENT) & (cooccurrence_counts >= MIN_COOCCURRENCE_COUNT)
        )

        # In descending order of the coefficient, a word's first candidate is its best match.
        translations = {}
        visited_sources, visited_targets = set(), set()
        for index in candidates[np.argsort(-dice[candidates], kind="stable")]:
            source_id, target_id = source_ids[index], target_ids[index]
            if source_id not in visited_sources and target_id not in visited_targets:
                translations[source_vocabulary[source_id]] = target_vocabulary[target_id]
            visited_sources.add(source_id)
            visited_targets.add(target_id)
        return translations


def _find_distinct_words(sentence: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(sentence)))


def _is_contracted(word: str, sentence: str) -> bool:
    """Return whether `word` is only a part of a contraction, as "didn" and "t" are of "didn't"."""
    return "'" in sentence and (f"'{word}" in sentence or f"{word}'t" in sentence)


def _get_stems(words: list[str]) -> set[str]:
    """Return `words` with and without their last letter, so that "Toms" matches "Tom"."""
    return set(words) | {word[:-1] for word in words}


def _count_cooccurrences(
    word_lists: list[_WordLists], source_vocabulary: list[str], target_vocabulary: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the co-occurrence matrix in coordinate format: source ids, target ids and counts."""
    source_index = {word: index for index, word in enumerate(source_vocabulary)}
    target_index = {word: index for index, word in enumerate(target_vocabulary)}
    column_count = len(target_vocabulary)
    flat_indices = []
    for source_words, target_words in word_lists:
        row_offsets = np.array([source_index[word] * column_count for word in source_words], int)
        columns = np.array([target_index[word] for word in target_words], int)
        flat_indices.append(np.add.outer(row_offsets, columns).ravel())
    distinct_indices, counts = np.unique(np.concatenate(flat_indices), return_counts=True)
    source_ids, target_ids = np.divmod(distinct_indices, column_count)
    return source_ids, target_ids, counts
