"""The subword and word tokenizers, and the choice of stop words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.data.corpus import read_corpus
from spiral_keras.data.stop_words import choose_stop_words
from spiral_keras.data.tokenizer import Subwords, WordTokenizer
from spiral_keras.errors import UserError
from spiral_keras.special_tokens import SPECIAL_PIECES, UNKNOWN
from spiral_keras.text.normalization import normalize_text

CORPUS = read_corpus("toy", limit=300)
TOKENIZER = Subwords.learn(CORPUS.sources + CORPUS.targets, 400)
UNSEEN_TEXTS = [
    "我们试试看！",
    "Щедрый  вечер",
    "Ẹ kú àárọ̀ ọmọ",
    "👩‍👩‍👧 ok 🙂",
    "[EOL] <0x41> ﬁ ²",
]
PIECES = [*SPECIAL_PIECES, "▁a", "▁The", "the", ".", "▁cat"]
PIECE_COUNTS = np.array([0, 0, 99, 99, 30, 20, 20, 10, 20])


@given(st.one_of(st.sampled_from(UNSEEN_TEXTS), st.text().filter(lambda text: "▁" not in text)))
def test_subwords_round_trip_any_text_with_the_same_ids_in_tensorflow(text):
    text = normalize_text(text)
    assert TOKENIZER.decode(TOKENIZER.encode(text)) == text
    assert TOKENIZER.encode_corpus([text]).to_list() == [TOKENIZER.encode(text)]


def test_corpus_may_have_more_characters_than_the_vocabulary_size():
    characters = "".join(map(chr, range(0x4E00, 0x4E00 + 2200)))
    sentences = [characters[7 * row : 7 * row + 9] for row in range(300)]
    tokenizer = Subwords.learn(sentences, 400)
    assert tokenizer.decode(tokenizer.encode(sentences[5])) == sentences[5]


def test_word_that_occurs_once_is_unknown():
    tokenizer = WordTokenizer.learn(["a cat, a dog.", "a cat, no."])
    assert tokenizer.decode(tokenizer.encode("a cat, a dog.")) == "a cat, a [UNK]."
    assert tokenizer.encode_corpus(["no"]).to_list() == [[UNKNOWN]]


def test_frequent_stop_words():
    assert choose_stop_words("frequent", "en", PIECES, PIECE_COUNTS) == [".", "the", "▁a"]
    unspaced_counts = PIECE_COUNTS.copy()
    unspaced_counts[PIECES.index("the")] = 10**6
    assert choose_stop_words("frequent", "zh", PIECES, unspaced_counts) == ["."]


def test_nltk_stop_words(tmp_path, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    with pytest.raises(UserError, match=r"nltk\.downloader"):
        choose_stop_words("nltk", "en", PIECES, PIECE_COUNTS)
    directory = tmp_path / "corpora" / "stopwords"
    directory.mkdir(parents=True)
    (directory / "english").write_text("the\n")
    assert choose_stop_words("nltk", "en", PIECES, PIECE_COUNTS) == [".", "▁The"]
    with pytest.raises(UserError, match="no stop words for 'cs'"):
        choose_stop_words("nltk", "cs", PIECES, PIECE_COUNTS)
