"""Stop words: tokens that are too uninformative to be the first token of a spiral order."""

from collections.abc import Sequence

import numpy as np

from spiral_keras.data.tokenizer import WORD_BOUNDARY
from spiral_keras.errors import UserError
from spiral_keras.special_tokens import SPECIAL_PIECES

# The most frequent tokens are stop words, up to this fraction of the text and this many tokens.
MAX_FREQUENT_FRACTION = 0.4
MAX_FREQUENT_TOKENS = 100
# If more of a text's tokens are word-internal, its script has no spaces, as in Chinese.
MAX_WORD_INTERNAL_FRACTION = 0.75
NLTK_LANGUAGE_NAMES = {
    "ar": "arabic", "da": "danish", "de": "german", "el": "greek", "en": "english",
    "es": "spanish", "fi": "finnish", "fr": "french", "he": "hebrew", "hu": "hungarian",
    "id": "indonesian", "it": "italian", "nl": "dutch", "no": "norwegian", "pt": "portuguese",
    "ro": "romanian", "ru": "russian", "sl": "slovene", "sv": "swedish", "tr": "turkish",
    "zh": "chinese",
}  # fmt: skip


def choose_stop_words(
    kind: str, language: str, pieces: Sequence[str], counts: np.ndarray
) -> list[str]:
    """Select the stop words of a vocabulary. Punctuation is included unless `kind` is "none".

    Args:
        kind: "nltk" for the paper's list, "none", or "frequent" for ours: the most frequent tokens
            and, in a script with spaces, all word-internal tokens.
        language: The target language, which selects NLTK's list.
        pieces: The text of each token id.
        counts: The frequency of each token id in the training targets, with shape [V].

    Returns:
        The selected pieces, sorted.

    Raises:
        UserError: If NLTK's list for `language` is requested but unavailable.
    """
    if kind == "none":
        return []
    stop_words = {piece for piece in pieces if not any(map(str.isalnum, piece))}
    if kind == "nltk":
        nltk_words = _load_nltk_stop_words(language)
        for piece in pieces:
            if piece.startswith(WORD_BOUNDARY) and piece[1:].lower() in nltk_words:
                stop_words.add(piece)
    else:
        stop_words.update(pieces[token_id] for token_id in _find_stop_token_ids(pieces, counts))
    return sorted(stop_words)


def _find_stop_token_ids(pieces: Sequence[str], counts: np.ndarray) -> list[int]:
    """Return the ids of the most frequent tokens and of the word-internal tokens."""
    counts = counts.copy()
    counts[: len(SPECIAL_PIECES)] = 0
    total_count = counts.sum()

    most_frequent = np.argsort(-counts, kind="stable")[:MAX_FREQUENT_TOKENS]
    is_within_limit = counts[most_frequent].cumsum() <= MAX_FREQUENT_FRACTION * total_count
    token_ids = most_frequent[is_within_limit].tolist()

    starts_word = np.array([piece.startswith(WORD_BOUNDARY) for piece in pieces])
    is_word_internal = ~starts_word & (counts > 0)
    if counts[is_word_internal].sum() < MAX_WORD_INTERNAL_FRACTION * total_count:
        token_ids += np.flatnonzero(is_word_internal).tolist()
    return token_ids


def _load_nltk_stop_words(language: str) -> set[str]:
    from nltk.corpus import stopwords

    name = NLTK_LANGUAGE_NAMES.get(language.lower(), language.lower())
    alternative = "--set stop_words=frequent"
    try:
        if name not in stopwords.fileids():
            raise UserError(f"NLTK has no stop words for {language!r}; use {alternative}")
        return set(stopwords.words(name))
    except LookupError:
        raise UserError(
            "NLTK's stop words are not installed; run `python -m nltk.downloader stopwords`, "
            f"or use {alternative}"
        ) from None
