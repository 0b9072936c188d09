"""Where a glossary's terms match, and that a translation has a term at each occurrence."""

import pytest

from spiral_keras.settings import ARCHITECTURES
from spiral_keras.text.glossary import Glossary


@pytest.mark.parametrize(
    ("term", "sentence", "expected"),
    [
        (
            "Straße",
            "Die STRASSE, die STRAßE, die Straße, die straße",
            ["STRASSE", "STRAßE", "Straße"],
        ),
        ("grüner Tee", "Grüner Tee ist GRÜNER TEE.", ["Grüner Tee", "GRÜNER TEE"]),
        ("ışık", "IŞIK", ["IŞIK"]),
        ("US", "Tell us about the US.", ["US"]),
        ("user's guide", "The user’s guide or user´s guide", ["user’s guide", "user´s guide"]),
        ("l’eau", "de l'eau", ["l'eau"]),
        ("won", "We won, but he won't and she won’t.", ["won"]),
        ("it", "It's it.", ["it"]),
        ("clock", "It is six o'clock.", []),
        ("doctor", "the doctor's car", ["doctor"]),
        ("eau", "de l'eau", ["eau"]),
        ("Hund", "der _Hund_", ["Hund"]),
    ],
)
def test_where_a_term_matches(term, sentence, expected):
    assert [source for source, _ in Glossary({term: "x"}).find_terms(sentence)] == expected


def test_the_entry_with_the_exact_case_is_preferred():
    glossary = Glossary({"essen": "eat", "Essen": "meal"})
    assert glossary.find_terms("Das Essen essen") == [("Essen", "meal"), ("essen", "eat")]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_term_occurs_as_often_as_in_the_source(translator, arch):
    source = "Die Frau sieht die Frau."
    assert translator(arch).translate(source, glossary={"Frau": "lady"}).text.count("lady") >= 2


@pytest.mark.parametrize(
    ("source", "glossary", "expected_counts"),
    [
        ("Der Hund spielt mit dem Hund.", {"Hund": "hound"}, {"hound": 2, "dog": 0}),
        ("Der GASTGEBER kocht.", {"Gastgeber": "host"}, {"host": 1}),
        ("der gastgeber kocht heute", {"Gastgeber": "host"}, {"host": 1}),
        (
            "Ich sehe eine Tasche und eine Schultasche.",
            {"Tasche": "pouch", "Schultasche": "school pouch"},
            {"school pouch": 1, "pouch": 2},
        ),
        ("Das Auto erzeugt viel CO2.", {"CO2": "carbon dioxide"}, {"carbon dioxide": 1, "CO2": 0}),
        ("Ich warte in Raum 2 auf 2 Gäste.", {"Raum 2": "the lab"}, {"the lab": 1, "2": 1}),
        ("Ich habe 2 Hunde und ein Auto.", {"Auto": "Mark 2"}, {"Mark 2": 1, "2": 2}),
    ],
)
def test_each_occurrence_is_translated_by_its_term(bundled, source, glossary, expected_counts):
    text = bundled.translate(source, glossary=glossary).text
    assert {phrase: text.count(phrase) for phrase in expected_counts} == expected_counts, text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("H2O", "water"),
        ("Frist", "deadline"),
        ("- **Frist**:", "- **deadline**:"),
        ("Frist!", "Deadline!"),
    ],
)
def test_a_term_alone_on_a_line_gives_its_target(translator, line, expected):
    glossary = {"H2O": "water", "Frist": "deadline"}
    assert translator("l2r").translate(line, glossary=glossary).text == expected
