"""Truecasing of all-caps and lowercase text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.data.tokenizer import Subwords, WordTokenizer
from spiral_keras.saving.config import BUNDLED_DIRECTORY
from spiral_keras.text.protected_spans import find_protected_spans
from spiral_keras.text.truecasing import Truecaser, has_mixed_case

SUBWORDS = Subwords((BUNDLED_DIRECTORY / "tokenizer.model").read_bytes())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ICH HABE HUNGER.", "Ich habe Hunger."),
        ("wo ist der bahnhof?", "Wo ist der Bahnhof?"),
        ("der hund ist groß", "Der Hund ist groß."),
        ("DER HUND IST GROß!", "Der Hund ist groß!"),
        ("i think i'm tom", "I think I'm Tom."),
        ("wasser", "Wasser"),
        ("WATER", "water"),
        ("HILFE!", "Hilfe!"),
        ("Das ist SEHR gut für die NATO.", "Das ist sehr gut für die NATO."),
        ("hallo {name}, hier: www.example.org/hund", "Hallo {name}, hier: www.example.org/hund"),
        ("Das essen wir mit dem hund", "Das essen wir mit dem hund"),
        ("我饿了。", "我饿了。"),
        ("DAS AUTO VON BMW HAT KEIN GPS.", "Das Auto von BMW hat kein GPS."),
        ("ER HAT DAS WORT XQZWRT GESAGT.", "Er hat das Wort XQZWRT gesagt."),
        ("THE US WILL HELP US.", "The US will help us."),
    ],
)
def test_the_usual_case_is_restored(text, expected):
    assert Truecaser(SUBWORDS).truecase(text) == expected


@given(st.lists(st.sampled_from(["HUND", "hund", "der", "{Name}", "%d", "A380", "?", "ß"])))
def test_only_the_case_and_a_final_period_change(words):
    text = " ".join(words)
    truecased = Truecaser(SUBWORDS).truecase(text)
    assert truecased.casefold().removesuffix(".") == text.casefold()
    assert find_protected_spans(truecased) == find_protected_spans(text)


def test_turkish_pairs_its_dotted_and_dotless_letters():
    sentence = "İyi ışık için kapıyı aç."
    words = WordTokenizer.learn([sentence, "Bu iyi."] * 2)
    truecaser = Truecaser(words, language="tr")
    assert truecaser.truecase("İYİ IŞIK İÇİN KAPIYI AÇ.") == sentence
    assert truecaser.truecase("iyi ışık için kapıyı aç.") == sentence


def test_the_words_of_terms_count_as_known():
    text = "Der XQZWRT bezahlt."
    assert Truecaser(SUBWORDS).truecase(text, ["Xqzwrt"]) == "Der Xqzwrt bezahlt."


def test_an_in_vocabulary_form_is_preferred():
    words = WordTokenizer.learn(["Er sieht den Hund."] * 2)
    assert Truecaser(words).truecase("ER SIEHT DEN HUND.") == "Er sieht den Hund."


def test_exceptions_are_learned_from_a_corpus():
    text = "DER PRÄSIDENT DER UNO GEHT AUF DIE STRASSE."
    expected = "Der Präsident der UNO geht auf die Straße."
    sentences = [expected, "Geht es dem Hund gut?"] * 5 + ["Für Frau Zoglmeier"]
    exceptions = Truecaser(SUBWORDS).find_exceptions(sentences)
    assert Truecaser(SUBWORDS).truecase(text) != expected
    assert Truecaser(SUBWORDS, exceptions).truecase(text) == expected
    assert not {"Hund", "geht", "Geht", "Zoglmeier"} & {*exceptions.split()}
    assert Truecaser(SUBWORDS, "UNO").find_exceptions(["Ja."]) == "UNO"


def test_mixed_case_requires_uppercase_and_lowercase_letters():
    assert has_mixed_case(["Ein Hund.", "Ja."])
    assert not any(has_mixed_case([text]) for text in ("ein hund .", "EIN HUND", "一条狗。", "1+1"))


@pytest.mark.parametrize("name", ["spiral", "bidet-words"])
def test_a_saved_model_translates_every_case_alike(translator, name):
    sentence = "Die Frau hat ein Buch gekauft."
    translations = translator(name).translate_all(
        [sentence, sentence.upper(), sentence.lower()[:-1]]
    )
    assert len({translation.text for translation in translations}) == 1
    assert translations[1].source == sentence.upper()
