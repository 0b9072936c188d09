"""Truecasing: restores the training corpus's capitalization in all-caps or lowercase text.

A word's usual case is normally the one that encodes to the fewest tokens. A model's config lists
the exceptions to that heuristic.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import regex

from spiral_keras.special_tokens import UNKNOWN
from spiral_keras.text.languages import get_language_code
from spiral_keras.text.protected_spans import PROTECTED_SPAN, remove_protected_spans

# A known word has at least this many letters per token. An acronym has fewer, and is not recased.
MIN_LETTERS_PER_TOKEN = 2.5
MIN_LETTERS_PER_TOKEN_IN_ALL_CAPS = 1.5  # There, capitals are no evidence of an acronym.
MIN_VOCABULARY_SIZE = 2000  # A smaller one splits even its frequent words into many tokens.
# Only frequent words become exceptions, because models are shared and rare words can be private.
MAX_EXCEPTION_CANDIDATES = 10_000
MIN_EXCEPTION_COUNT = 5

_WORD = r"\p{L}[\p{L}\p{M}]*(?:['’]\p{L}+)?"
_PROTECTED_SPAN_OR_WORD = regex.compile(
    rf"{PROTECTED_SPAN.pattern}|(?P<word>{_WORD})", regex.VERSION1
)
_NON_INITIAL_WORD = regex.compile(rf"(?<=[\w,] ){_WORD}")
_SENTENCE_START = regex.compile(r"""(?:^|[.!?] )(?:[\p{Pi}\p{Ps}"'„¿¡]|<\w+> ?)*$""")
_UPPERCASE_RUN = regex.compile(r"\p{Lu}{4}")
# English pronouns that are acronyms after an article.
_ACRONYM_AFTER_ARTICLE = regex.compile(r"(?<=\bTHE )(?:US|WHO|IT)\b")
_DOTLESS_I_LANGUAGES = ("tr", "az")  # These pair I with ı, and İ with i.


class TokenEncoder(Protocol):
    """The part of a tokenizer that truecasing needs."""

    pieces: list[str]

    def encode(self, text: str) -> list[int]: ...


def has_mixed_case(sentences: Sequence[str]) -> bool:
    """Return whether over 90% of `sentences` contain both uppercase and lowercase letters."""
    mixed_case_count = 0
    for sentence in sentences:
        is_cased = sentence.lower() != sentence
        if is_cased and not sentence.islower() and not sentence.isupper():
            mixed_case_count += 1
    return mixed_case_count > 0.9 * len(sentences)


class Truecaser:
    """Restores the usual case of words.

    Args:
        tokenizer: The model's tokenizer for this language.
        exceptions: Space-separated words in their usual case, as from `find_exceptions`.
        language: A language tag or name, which selects the case mapping.
    """

    def __init__(self, tokenizer: TokenEncoder, exceptions: str = "", language: str = "") -> None:
        self.tokenizer = tokenizer
        self.has_dotless_i = get_language_code(language) in _DOTLESS_I_LANGUAGES
        self.exceptions = {self._fold_case(word): word for word in exceptions.split()}

    def to_lowercase(self, text: str) -> str:
        """Return `text` in lowercase. Unlike `str.lower`, this never leaves the dot of İ behind."""
        if self.has_dotless_i:
            text = text.replace("I", "ı")
        return text.replace("İ", "i").lower()

    def to_uppercase(self, text: str) -> str:
        """Return `text` in uppercase."""
        return (text.replace("i", "İ") if self.has_dotless_i else text).upper()

    def find_exceptions(self, sentences: Iterable[str]) -> str:
        """Find the frequent words whose usual case this truecaser predicts wrongly.

        Args:
            sentences: Correctly cased text. Sentence-initial words are ignored.

        Returns:
            The existing exceptions and the new ones, sorted and separated by spaces.
        """
        counts: Counter[str] = Counter()
        for sentence in sentences:
            counts.update(_NON_INITIAL_WORD.findall(sentence))

        # Case folding maps "ß" to "ss", as uppercasing does, so "Straße" is keyed by "strasse".
        usual_forms: dict[str, str] = {}
        for word, count in counts.most_common(MAX_EXCEPTION_CANDIDATES):
            if count >= MIN_EXCEPTION_COUNT:
                usual_forms.setdefault(self._fold_case(word), word)

        exceptions = dict(self.exceptions)
        for key, word in usual_forms.items():
            if self.get_usual_case(key) != word:
                exceptions[key] = word
        return " ".join(sorted(exceptions.values()))

    def get_usual_case(self, word: str) -> str:
        """Return `word` in the case that it usually has inside a sentence."""
        lowercase = self.to_lowercase(word)
        exception = self.exceptions.get(lowercase.casefold())
        # "Maße" and "Masse" have the same key but are different words.
        if exception and ("ß" not in lowercase or "ß" in exception):
            return exception
        forms = (lowercase, self._capitalize(lowercase), self.to_uppercase(lowercase))
        return min(forms, key=self._compute_encoding_cost)

    def truecase(self, text: str, terms: Iterable[str] = ()) -> str:
        """Restore the usual case of `text`, leaving protected spans unchanged.

        Args:
            text: Normalized text.
            terms: Phrases in their usual case, such as a glossary's, whose words count as known.

        Returns:
            The text with its known all-caps words recased, and all its words if it is lowercase.
            Single-case text of more than two words that ends in a letter also gets a period.
        """
        term_words = {
            self._fold_case(word): word for x in terms for word in regex.findall(_WORD, x)
        }
        unprotected = remove_protected_spans(text)
        if not (term_words or _is_single_case(unprotected) or _UPPERCASE_RUN.search(unprotected)):
            return text
        matches = _PROTECTED_SPAN_OR_WORD.finditer(text)
        words = [match["word"] for match in matches if match["word"]]
        # Most people leave "ß" in an all-caps word.
        is_single_case = _is_single_case("".join(words).replace("ß", ""))
        is_sentence = len(words) > 1 or text[-1] in ".!?"  # A lone word gets its dictionary form.

        def recase_match(match: regex.Match) -> str:
            word = match["word"]
            start = match.start()
            if not word or _ACRONYM_AFTER_ARTICLE.match(text, start):
                return match[0]
            recased = self._recase_word(word, is_single_case, term_words.get(self._fold_case(word)))
            if recased is None:
                return word
            if is_sentence and _SENTENCE_START.search(text, max(start - 12, 0), start):
                return self._capitalize(recased)
            return recased

        truecased = _PROTECTED_SPAN_OR_WORD.sub(recase_match, text)
        if is_single_case and len(words) > 2 and text[-1].isalpha():
            truecased += "."
        return truecased

    def _compute_encoding_cost(self, word: str) -> tuple[bool, int, int]:
        """Prefer a known word, then fewer tokens, then lower (more frequent) token ids."""
        token_ids = self.tokenizer.encode(word)
        return UNKNOWN in token_ids, len(token_ids), sum(token_ids)

    def _recase_word(self, word: str, is_single_case: bool, term_word: str | None) -> str | None:
        """Return the usual case of `word`, or None for an acronym or an unknown all-caps word."""
        is_all_caps = word.replace("ß", "").isupper()
        if is_all_caps and term_word:
            return term_word
        if not is_single_case and not (is_all_caps and _UPPERCASE_RUN.match(word)):
            return None
        recased = self.get_usual_case(word)
        token_count = len(self.tokenizer.encode(recased))
        if token_count == 1 or self._fold_case(word) in self.exceptions:
            return recased
        if not is_all_caps:
            return term_word or recased
        min_ratio = MIN_LETTERS_PER_TOKEN_IN_ALL_CAPS if is_single_case else MIN_LETTERS_PER_TOKEN
        is_contraction = not word.isalpha()
        if is_single_case and len(self.tokenizer.pieces) < MIN_VOCABULARY_SIZE:
            return recased if token_count < len(word) else None
        return recased if is_contraction or len(word) >= min_ratio * token_count else None

    def _fold_case(self, word: str) -> str:
        return self.to_lowercase(word).casefold()

    def _capitalize(self, word: str) -> str:
        """Uppercase the first letter and, unlike `str.capitalize`, leave the others unchanged."""
        return self.to_uppercase(word[0]) + word[1:]


def _is_single_case(text: str) -> bool:
    return text.islower() or text.isupper()
