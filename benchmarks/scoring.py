"""Translation and scoring helpers that the analyses share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import spiral_keras
from spiral_keras.data.corpus import Corpus

if TYPE_CHECKING:
    from spiral_keras.decoding.translator import Translator


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without punctuation other than inner apostrophes and hyphens."""
    return re.findall(r"\w+(?:['-]\w+)*", text)


def load_translators(model_directories: dict[str, Path]) -> dict[str, Translator]:
    """Load each model, under the same name."""
    return {name: spiral_keras.load(directory) for name, directory in model_directories.items()}


def translate_lines(translator: Translator, lines: Sequence[str], **options: Any) -> list[str]:
    """Return the best translation of each line. `options` go to `translate_all`."""
    return [translation.text for translation in translator.translate_all(lines, **options)]


def compute_bleu(translator: Translator, corpus: Corpus, **options: Any) -> float:
    """Translate `corpus`, and return its BLEU to two decimals. `options` go to `translate_all`."""
    translations = translate_lines(translator, corpus.sources, **options)
    return round(spiral_keras.score(translations, corpus.targets).bleu, 2)
