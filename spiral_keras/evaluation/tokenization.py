"""Selection of the sacreBLEU tokenizer that suits a set of references."""

import re
from collections.abc import Sequence

from spiral_keras.text.languages import get_language_code

# Languages written without spaces: their codes, and the names that `get_language_code` lacks.
CHINESE_LANGUAGES = {"zh", "cmn", "yue", "mandarin", "cantonese"}
OTHER_UNSPACED_LANGUAGES = {
    "ja", "th", "km", "lo", "my", "bo", "dz",
    "cambodian", "central khmer", "laotian", "myanmar", "standard tibetan",
    "ខ្មែរ", "မြန်မာ", "བོད་སྐད་",
}  # fmt: skip
HAN_CHARACTER = re.compile("[\u3400-\u9fff]")
# Thai, Lao, Tibetan, Myanmar, Khmer and kana.
OTHER_UNSPACED_CHARACTER = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff]")

# French has a space before ? ! : and ; so only periods, commas and Moses escapes are evidence.
DETACHED_PUNCTUATION = re.compile(r" [.,]( |$)| &apos;\w|(^| )&quot;( |$)")
ATTACHED_PUNCTUATION = re.compile(r"\w, |\w[.?!]$")


def choose_tokenizer(language: str, references: Sequence[str]) -> str:
    """Choose the BLEU tokenizer for a test set.

    Args:
        language: Name or code of the target language. May be empty.
        references: All reference texts.

    Returns:
        "zh" for Chinese, "char" for other scripts without spaces, "none" for text that is already
        tokenized, and otherwise "13a".
    """
    full_name = language.casefold()
    base_name = re.split(r"[-_]| \(", full_name)[0]  # As in zh-Hans, khm_Khmr or "Lao (Laos)".
    identifiers = {base_name, get_language_code(full_name), get_language_code(base_name)}
    if identifiers & CHINESE_LANGUAGES:
        return "zh"
    if identifiers & OTHER_UNSPACED_LANGUAGES:
        return "char"

    # The language may be unnamed, so also detect the script.
    text = "".join(references)
    han_count = len(HAN_CHARACTER.findall(text))
    other_count = len(OTHER_UNSPACED_CHARACTER.findall(text))
    if han_count + other_count > len(text) / 2:
        return "char" if other_count > han_count / 10 else "zh"
    return "none" if is_tokenized(references) else "13a"


def is_tokenized(texts: Sequence[str]) -> bool:
    """Return whether punctuation is split from words, as in "it &apos;s late , tom ."."""
    detached_count = sum(1 for text in texts if DETACHED_PUNCTUATION.search(text))
    attached_count = sum(1 for text in texts if ATTACHED_PUNCTUATION.search(text))
    return detached_count > max(4 * attached_count, len(texts) / 10)
