"""Sentence splitting and joining. In the test cases, a bar marks a sentence boundary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.text.normalization import normalize_text
from spiral_keras.text.sentences import is_paragraph_corpus, join_sentences, split_sentences

AMBIGUOUS_FRAGMENTS = [
    *".?!。“”„\"'()«»…ßİ中🙂 ",
    ". ",
    " Dr",
    "3",
    " A",
    " mich",
    " Tom",
    " z. B.",
]


@pytest.mark.parametrize(
    ("language", "annotated"),
    [
        ("de", "Dr. Weber kommt am 3. Mai. |Er mag z. B. Äpfel. |Und du?"),
        ("German", "Im 19. Jahrhundert war das so. |Er ist 30. |Sie auch."),
        ("deu", "Am Montag, 27. Oktober, ist zu. |Es war 1990. |Lena kam."),
        ("de", "Das ist für mich. |Nimm, was er mag. |Es regnet. |20 Leute warten auf Nr. 5."),
        ("de", "Sie rief: „Es schneit. |Wir bleiben.“ |Dann ging sie."),
        ("de", '"Kommst du?", fragte er. |„Komm!“ rief er.'),
        ("de", "Schreib an a.b@c.de oder lies c.de/x?Y=1. |Danke!!!"),
        ("de", "es schneit . |wir warten ... und warten . |kommst du ? |ja ."),
        ("de", "dr. weber kommt am 3. mai. |er mag z. b. äpfel."),
        ("en", "Call me. |I said no. |No. 5 is by J. K. Rowling."),
        ("fr", "« Il pleut. |Viens ! » |M. Dupont dort."),
        ("zh", "下雪了。|你好吗？！|他说：“好。”|走吧"),
        ("ja", "雨だ。|「行く。」と言った。"),
        ("hi", "यह घर है। |वह आया।"),
        ("xx", "Dr. Weber is in. |Go on."),
        ("", "It snows. |We wait."),
    ],
)
def test_a_line_is_split_at_its_sentence_boundaries(language, annotated):
    expected = [sentence.strip() for sentence in annotated.split("|")]
    assert split_sentences(annotated.replace("|", ""), language) == expected


@given(
    st.text() | st.lists(st.sampled_from(AMBIGUOUS_FRAGMENTS), min_size=5).map("".join),
    st.sampled_from(["de", "en", "zh", "ru", "el", "source"]),
)
def test_no_text_is_lost(text, language):
    sentences = split_sentences(normalize_text(text), language)
    assert "".join(sentences).replace(" ", "") == normalize_text(text).replace(" ", "")
    assert all(sentence and sentence == normalize_text(sentence) for sentence in sentences)


@pytest.mark.parametrize(
    "annotated",
    [
        "It snows. |We wait.",
        "下雪了。|Tom在家。|他说：“好。”|走吧!|好",
        "雨だ。|はい。",
        "下雪 了 。 |走 吧",
        "눈이 온다. |가자.",
        "ฝนตก |เราอยู่บ้าน",  # Thai has no spaces between words, but ends a sentence with one.
        "Say 试试. |Now.",
    ],
)
def test_sentences_are_joined_with_the_spacing_of_their_script(annotated):
    sentences = [sentence.strip() for sentence in annotated.split("|")]
    assert join_sentences(["", *sentences, ""]) == annotated.replace("|", "")


def test_a_paragraph_corpus_has_several_sentences_in_most_sources():
    sentences, paragraphs = ["Dr. Weber kommt am 3. Mai. 🙂"], ["Es schneit. Wir warten."]
    assert is_paragraph_corpus(sentences * 400_000 + paragraphs * 600_000, "de")
    assert not is_paragraph_corpus(paragraphs * 400_000 + sentences * 600_000, "de")
    assert not is_paragraph_corpus(sentences + paragraphs, "de")
    assert not is_paragraph_corpus([], "de")
