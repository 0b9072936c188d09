"""Numbers, addresses, placeholders, tags and emoji are preserved in the translation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.decoding.protected_spans import make_span_constraints
from spiral_keras.settings import ARCHITECTURES
from spiral_keras.text.glossary import Glossary
from spiral_keras.text.protected_spans import (
    PROTECTED_SPAN,
    find_missing_spans,
    find_protected_spans,
    preserves_protected_spans,
    remove_protected_spans,
)
from spiral_keras.text.spacing import insert_tag_spaces

SPAN_FRAGMENTS = [*"aZ5 .:/@#{}%d<>&;-`*_~[]()\\½⅓", "www", "com", "☀️", "🐶", "©️"]


def assert_spans_are_preserved(translation):
    spans = find_protected_spans(translation.source)
    assert spans and translation.candidates
    for candidate in translation.candidates:
        assert find_missing_spans(spans, candidate.text) == [], candidate.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Um 14:35 kostet es 249,99, am 3.10.1990 nur 5%.", ["14:35", "249,99", "3.10.1990", "5%"]),
        (
            "Siehe https://example.org/a?b=1, oder (www.example.de).",
            ["https://example.org/a?b=1", "www.example.de"],
        ),
        ("An a.b@example.org. Oder @anna, in brief.pdf", ["a.b@example.org", "@anna", "brief.pdf"]),
        ("{name} hat %d von %1$s, {{x}} und ${y}", ["{name}", "%d", "%1$s", "{{x}}", "${y}"]),
        ('<a href="x">Hier</a>&nbsp;<br/>', ['<a href="x">', "</a>", "&nbsp;", "<br/>"]),
        ("Toll 👍🏽 👨‍👩‍👧 🇩🇪 ❤️!", ["👍🏽", "👨‍👩‍👧", "🇩🇪", "❤️"]),
        ("Der A380 stößt CO2 aus.", ["A380", "CO2"]),
        (
            "写信到a@example.org或看www.example.org上的A380吧",
            ["a@example.org", "www.example.org", "A380"],
        ),
        ("z.B., e.g., d.h. und/oder U.S.A., Ph.D. um 5 am Abend", ["5"]),
        (
            "-5 °C, 3–4 Tage, 10-20 km/h, $5.99, 12 £, 65 m²",
            ["-5 °C", "3–4", "10-20 km/h", "$5.99", "12 £", "65 m²"],
        ),
        ("the 1990s, 6th, 3-jährig", ["1990", "6", "3"]),
        ("Ruf +49 30 1234 oder (030) 123 456 an.", ["+49 30 1234", "(030) 123 456"]),
        (
            "An иван@почта.рф: отчёт.docx, 報告書.pdf, main.c",
            ["иван@почта.рф", "отчёт.docx", "報告書.pdf", "main.c"],
        ),
        ("Lies https://ja.wikipedia.org/wiki/東京.", ["https://ja.wikipedia.org/wiki/東京"]),
        ("(https://example.org/Bank_(Möbel))", ["https://example.org/Bank_(Möbel)"]),
        (
            "`a. B` in /usr/bin, src/a.py, max_length --all",
            ["`a. B`", "/usr/bin", "src/a.py", "max_length", "--all"],
        ),
        ("**sehr** _gut_, [hier](a.html)", ["**", "**", "_", "_", "[", "](a.html)"]),
        ("Z.B. ist a < b und 100%ig klar.De facto.", ["100"]),
    ],
)
def test_find_protected_spans(text, expected):
    assert find_protected_spans(text) == expected


@given(st.lists(st.sampled_from(SPAN_FRAGMENTS)).map("".join))
def test_prefilter_agrees_with_the_full_pattern(text):
    assert find_protected_spans(text) == [match[0] for match in PROTECTED_SPAN.finditer(text)]
    assert remove_protected_spans(text) == PROTECTED_SPAN.sub("", text)


def test_number_may_change_its_separators():
    assert find_missing_spans(["249,99", "1.000"], "249.99 for 1,000") == []


def test_span_must_match_whole_and_with_the_same_count():
    assert find_missing_spans(["5", "%s", "%s"], "55 of %s") == ["5", "%s"]


def test_space_after_a_tag_is_inserted_for_the_model_and_then_removed(bundled):
    source = "<p> Das ist <b>sehr</b> gut<br/>so"
    assert insert_tag_spaces(source) == "<p> Das ist <b> sehr</b> gut<br/>so"
    (sentence,) = bundled.preprocessor.encode_sentence(source)
    assert sentence.masked_text.text == "Das ist <b> sehr</b> gut 47 so"
    restored = sentence.masked_text.restore("It is <b> very</b> good 47 so")
    assert restored == "<p> It is <b>very</b> good<br/>so"


def test_space_after_opening_punctuation_is_inserted_for_the_model_and_then_removed(bundled):
    source = 'Er (Tom) sagt „ja“ und "nein".'
    assert insert_tag_spaces(source) == 'Er ( Tom) sagt „ ja“ und " nein".'
    (sentence,) = bundled.preprocessor.encode_sentence(source)
    assert sentence.masked_text.restore('He says " yes" to ( Tom)') == 'He says "yes" to (Tom)'
    (sentence,) = bundled.preprocessor.encode_sentence('Er sagt " ja ".')
    assert sentence.masked_text is None


def test_corpus_that_rewrites_its_numbers_is_detected():
    assert preserves_protected_spans(["3 Hunde", "ja"], ["3 dogs", "yes"])
    assert preserves_protected_spans(["3 Hunde", *["ja"] * 99], ["three dogs", *["yes"] * 99])
    assert not preserves_protected_spans(["3 May 2020", "am 42."], ["2020-05-03", "forty-second"])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_model_that_was_not_trained_to_copy_preserves_spans(translator, arch):
    sources = [
        "Die Frau hat 9205 Bücher gekauft.",
        "Der Arzt sieht {name} und <b>ein</b> Auto 🐶",
        "Die Frau sieht %s, %s und info@example.org.",
    ]
    for translation in translator(arch).translate_all(sources, ["", "", "woman"], n_best=2):
        assert_spans_are_preserved(translation)


@pytest.mark.parametrize(
    ("source", "translation", "is_attached"),
    [
        ("我有3个", "I have", False),
        ("Ich habe 3.", "I have", False),
        ('Die "93".', "The", False),
        ("Nur $20.", "Only", False),
        ("I have 3 dogs", "我有", True),
        ("Nur x3a", "Only", False),  # The whole word is one placeholder.
        ("Nur Teil-3", "Only", True),
    ],
)
def test_span_constraint_follows_the_spacing_of_the_target_script(
    bundled, monkeypatch, source, translation, is_attached
):
    monkeypatch.setattr(bundled.preprocessor.masker.alphabet, "has_large_script", True)
    (sentence,) = bundled.preprocessor.encode_sentence(source)
    (constraint,) = make_span_constraints(sentence, bundled.artifacts, translation)
    assert constraint.is_attached == is_attached
    assert constraint.ends_word != (translation == "我有")


@pytest.mark.parametrize("arch", ["spiral", "l2r", "r2l"])
def test_span_is_not_attached_to_a_constraint(translator, arch):
    model = translator(arch)
    constraint = model.preprocessor.encode_constraint("costs")
    sources = ['Das Buch "93".', "Das Buch kostet $20.", "Buch/12"]
    for translation in model.translate_all(sources, ["costs"] * 3, n_best=3):
        assert_spans_are_preserved(translation)
        for candidate in translation.candidates:
            assert constraint.occurs_in(candidate.text), candidate.text


def test_glossary_term_overrides_a_protected_span(translator):
    text = translator("l2r").translate("Die Frau sieht 2 CO2.", glossary={"CO2": "gas"}).text
    assert "gas" in text
    assert find_protected_spans(text) == ["2"]


def test_glossary_term_does_not_match_inside_a_protected_span(translator):
    preprocessor = translator("l2r").preprocessor
    (sentence,) = preprocessor.make_segments("Die Frau sieht {name}.", Glossary({"name": "title"}))
    assert sentence.constraints == ()


def test_sentence_of_only_protected_spans_is_copied(translator):
    lines = ["https://example.org/hund", "{name}: %d", "<br/>"]
    assert [translation.text for translation in translator("l2r").translate_all(lines)] == lines


def test_word_vocabulary_keeps_a_span_that_it_cannot_represent(translator):
    text = translator("bidet-words").translate("Die Frau hat 9205 Bücher gekauft.").text
    assert text.startswith("The woman")
    assert text.count("9205") == 1
