"""Ours: generative replay against catastrophic forgetting in fine-tuning.

The base model's training data is not available, so the base generates its own. It translates
random sequences of words, and translates the result back. Both steps move the text towards
the distribution that the base was trained on. Each such source is paired with the base's own
translation of it, so that training on the pair penalizes drift from the base.
"""

import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

from spiral_keras.data.corpus import Corpus
from spiral_keras.data.tokenizer import WORD_BOUNDARY
from spiral_keras.decoding.translator import Translator
from spiral_keras.errors import UserError
from spiral_keras.files import write_atomically
from spiral_keras.listener import Listener
from spiral_keras.saving.config import REPLAY_FILE, get_regular_file

type Pair = tuple[str, str]

MIN_PROMPT_WORDS = 3
MAX_PROMPT_WORDS = 10
ZIPF_OFFSET = 50  # A word of frequency rank r has the sampling weight 1 / (r + ZIPF_OFFSET).
QUESTION_FRACTION = 0.25
WORDS_PER_PAIR = 4  # Limits the vocabulary scan when few pairs are requested.
MIN_COPIED_WORD_LENGTH = 4  # Shorter words, such as names and "in", are often shared.
PROMPTS_PER_CHUNK = 500
MAX_PROMPTS_PER_PAIR = 3  # Bounds the time that a weak base model can take.
MAX_SENTENCE_CHARACTERS = 120  # Longer output is a repetition loop.
MIN_CORPUS_TO_REPLAY_RATIO = 0.5  # A small corpus is oversampled to reach this.


def generate_replay_pairs(
    base: Translator, pair_count: int, seed: int, listener: Listener
) -> list[Pair]:
    """Generate sentence pairs with a bidirectional model and no data.

    Args:
        base: The model, in the direction of the pairs.
        pair_count: The number of pairs to generate.
        seed: The random seed of the prompts.
        listener: Receives progress updates.

    Returns:
        Distinct (source, target) pairs. There are fewer than `pair_count` if the base translates
        too few prompts.
    """
    listener.progress("Generating replay pairs", 0, pair_count)
    reverse_model = base.reverse_direction()
    words = find_whole_words(base, reverse_model, max_count=WORDS_PER_PAIR * pair_count)
    random = Random(seed)
    pairs: dict[str, str] = {}
    remaining_prompts = MAX_PROMPTS_PER_PAIR * pair_count if words else 0
    while len(pairs) < pair_count and remaining_prompts > 0:
        prompt_count = min(PROMPTS_PER_CHUNK, remaining_prompts)
        remaining_prompts -= prompt_count
        prompts = [sample_prompt(words, random) for _ in range(prompt_count)]
        first_targets = _translate_greedily(base, prompts)
        sources = _translate_greedily(reverse_model, first_targets)
        targets = _translate_greedily(base, sources)
        for source, target in zip(sources, targets, strict=True):
            if source and target and not _has_copied_word(source, target):
                pairs[source] = target
        listener.progress("Generating replay pairs", min(len(pairs), pair_count), pair_count)
    return list(pairs.items())[:pair_count]


def find_whole_words(base: Translator, reverse_model: Translator, max_count: int) -> list[str]:
    """Find whole words among the first `max_count` word-initial subwords.

    A whole word, unlike a fragment, is one that `base` translates to something else and
    `reverse_model` translates back. Some target-language words pass this test too.

    Returns:
        The words in order of decreasing frequency, as byte-pair encoding lists them.
    """
    candidates = [
        piece.removeprefix(WORD_BOUNDARY)
        for piece in base.source.pieces
        if piece.startswith(WORD_BOUNDARY) and len(piece) > 2
    ][:max_count]
    translations = _translate_greedily(base, candidates)
    back_translations = _translate_greedily(reverse_model, translations)
    words = []
    for word, translation, back in zip(candidates, translations, back_translations, strict=True):
        if word.casefold() in _split_words(back) - _split_words(translation):
            words.append(word)
    return words


def sample_prompt(words: Sequence[str], random: Random) -> str:
    """Sample a sequence of `words`, which are ranked by frequency, in the form of a sentence."""
    weights = [1 / (rank + ZIPF_OFFSET) for rank in range(len(words))]
    word_count = random.randint(MIN_PROMPT_WORDS, MAX_PROMPT_WORDS)
    text = " ".join(random.choices(words, weights, k=word_count))
    punctuation = "?" if random.random() < QUESTION_FRACTION else "."
    return text[0].upper() + text[1:] + punctuation


def count_corpus_repeats(corpus_size: int, replay_size: int) -> int:
    """Return how often each pair of the fine-tuning corpus occurs in one epoch with replay."""
    return max(round(MIN_CORPUS_TO_REPLAY_RATIO * replay_size / corpus_size), 1)


def mix_replay_pairs(corpus: Corpus, pairs: Sequence[Pair]) -> Corpus:
    """Return `corpus`, oversampled if it is small, followed by the replay `pairs`."""
    if not pairs:
        return corpus
    repeat_count = count_corpus_repeats(len(corpus), len(pairs))
    return dataclasses.replace(
        corpus,
        sources=corpus.sources * repeat_count + [source for source, _ in pairs],
        targets=corpus.targets * repeat_count + [target for _, target in pairs],
        more_references=[],
    )


def write_replay_pairs(directory: Path, pairs: Sequence[Pair]) -> None:
    """Save `pairs`, so that a resumed run trains on the same data on any machine."""
    with write_atomically(directory / REPLAY_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(pairs), "utf-8")


def read_replay_pairs(directory: Path) -> list[Pair]:
    """Read the replay pairs of an unfinished run.

    Raises:
        UserError: If the file is missing or damaged.
    """
    path = get_regular_file(directory, REPLAY_FILE)
    try:
        return [(str(source), str(target)) for source, target in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}") from None


def _translate_greedily(model: Translator, sentences: list[str]) -> list[str]:
    """Translate in the cheapest way. Overlong output becomes an empty string."""
    search = model.config.settings.fixed_orders[0]
    translations = model.translate_all(sentences, beam=1, search=search)
    return [
        translation.text if len(translation.text) <= MAX_SENTENCE_CHARACTERS else ""
        for translation in translations
    ]


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _has_copied_word(source: str, target: str) -> bool:
    """Return whether the base copied a word, which it does when it fails to translate one."""
    shared_words = _split_words(source) & _split_words(target)
    return any(len(word) >= MIN_COPIED_WORD_LENGTH for word in shared_words)
