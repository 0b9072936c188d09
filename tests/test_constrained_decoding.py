"""Lexical constraints and glossaries, from text to text.

test_constrained_search.py tests the search algorithm itself.
"""

import json
import re

import pytest
from conftest import MODELS
from hypothesis import given
from hypothesis import strategies as st

import spiral_keras
from spiral_keras import UserError
from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.constraints import Constraint, remove_redundant_constraints
from spiral_keras.settings import ARCHITECTURES, SEARCHES
from spiral_keras.special_tokens import EOL, EOR
from spiral_keras.text.glossary import Glossary

SOURCE = "Die Frau hat ein großes Buch gekauft."
# Each constraint is a word that the bundled model generates without being forced to.
EXPECTED_WORD_BY_SOURCE = {
    "Ich habe gestern ein neues Auto gekauft.": "car",
    "Meine Schwester wohnt in einem kleinen Haus.": "house",
    "Der Hund schläft unter dem Tisch.": "dog",
    "Wir trinken jeden Morgen Kaffee.": "coffee",
    "Er hat seinen Schlüssel im Büro vergessen.": "key",
    "Die Kinder spielen heute im Garten.": "children",
    "Sie schreibt ihrem Vater einen langen Brief.": "letter",
    "Der Zug kommt um neun Uhr an.": "train",
}


def get_texts(results):
    return [result.text for result in results]


def assert_contains_phrases(model, text, phrases):
    for constraint in model.preprocessor.encode_constraints(phrases):
        assert constraint.occurs_in(text), (constraint.text, text)


def assert_each_search_meets_constraints(model, phrases, n_best):
    """Check the searches' own results, which the substitution and the fallback would mask."""
    (sentence,) = model.preprocessor.encode_sentence(SOURCE)
    sentence = sentence.add_constraints(model.preprocessor.encode_constraints(phrases))
    options = model.make_options(n_best=n_best)
    (result,) = model.decoder.decode([sentence], options)
    assert "fallback" not in result.by_origin
    for strategy in model.decoder.generator.plan_searches(options, len(sentence.constraints)):
        assert result.by_origin[strategy], f"the search {strategy} finished no hypothesis"
        for candidate in result.by_origin[strategy]:
            assert_contains_phrases(model, candidate.text, phrases)

    for candidate in model.translate(SOURCE, phrases, n_best=n_best).candidates:
        assert_contains_phrases(model, candidate.text, phrases)


@pytest.mark.parametrize("search", SEARCHES)
def test_lowercase_constraint_is_capitalized_at_the_start_of_the_sentence(bundled, search):
    sources = ["Katzen trinken gern Milch.", "Der Zug ist sehr schnell.", "Ich mag Katzen."]
    translations = bundled.translate_all(sources, ["cats", "the train", "cats"], search=search)
    first, second, third = get_texts(translations)
    assert first.startswith("Cats ")
    assert "cats" not in first
    assert (second, third) == ("The train is very fast.", "I like cats.")


@pytest.mark.parametrize("search", SEARCHES)
def test_unlikely_constraint_does_not_start_a_second_sentence(bundled, search):
    phrases_by_source = {
        "Tom schläft.": ["asleep", "sleeping", "He"],
        "Ich habe Hunger.": ["I'm", "hungry", "I am"],
        "Das Haus ist alt.": ["It", "The", "is", "was"],
        "Wo bist du?": ["Where", "What", "you"],
    }
    sources, starts = list(phrases_by_source), list(phrases_by_source.values())
    translations = bundled.translate_all(sources, starts, n_best=3, search=search)
    for translation, phrases in zip(translations, starts, strict=True):
        assert_contains_phrases(bundled, translation.text, phrases)
        for candidate in translation.candidates:
            assert not re.search(r"[.?!] \w", candidate.text), candidate.text


def test_constrained_sentence_may_contain_an_abbreviation(bundled):
    sources = ["Dr. Brown ist ein guter Lehrer.", "Er ist Arzt."]
    first, second = get_texts(bundled.translate_all(sources, ["teacher", ["Dr. Tom", "doctor"]]))
    assert first == "Dr. Brown is a good teacher."
    assert "Dr. Tom" in second
    assert "doctor" in second


def test_constraint_that_the_model_generates_is_not_repeated(bundled):
    sources, words = list(EXPECTED_WORD_BY_SOURCE), list(EXPECTED_WORD_BY_SOURCE.values())
    translations = bundled.translate_all(sources, words, n_best=5, search="l2r")
    repeating_texts = []
    for translation, word in zip(translations, words, strict=True):
        assert len(translation.candidates) == 5
        for rank, candidate in enumerate(translation.candidates):
            # "dog's" does not meet "dog".
            count = re.findall(r"[\w']+", candidate.text.lower()).count(word)
            assert count == 1 if rank == 0 else count >= 1, candidate.text
            if count > 1:
                repeating_texts.append(candidate.text)
    # A low-ranked hypothesis may have the word forced early, and then generate it again. A search
    # that ignores unforced constraints repeats them in over half of the 40 candidates.
    assert len(repeating_texts) <= 2, repeating_texts


def test_glossary_replaces_a_word_inside_its_tags(bundled):
    translation = bundled.translate("Ich sehe einen <b>Hund</b>.", glossary={"Hund": "hound"})
    assert translation.text == "I see a <b>hound</b>."


def test_synonym_replaces_the_usual_word(bundled):
    sources = [
        "Ich habe einen Fehler gemacht.",
        "Der Film war langweilig.",
        "Mein Vater ist krank.",
    ]
    texts = get_texts(bundled.translate_all(sources, ["error", "film", ["dad", "ill"]]))
    assert "mistake" not in texts[0]
    assert texts[1:] == ["The film was boring.", "My dad is ill."]


@pytest.mark.parametrize("word", ["pal", "zorb", "qua", "ut"])
def test_unknown_word_does_not_replace_a_stop_word_or_a_name(bundled, word):
    (sentence,) = bundled.preprocessor.encode_sentence("Tom ist ein Freund von Jack.")
    sentence = sentence.add_constraints(bundled.preprocessor.encode_constraints(word))
    tokens = [EOL, *bundled.target.encode("Tom is a friend of Jack."), EOR]
    unconstrained = Candidate.from_tokens(bundled.target, tokens, "l2r")
    memory = bundled.decoder.inference.encode([sentence.source])
    generator = bundled.decoder.generator.substitution_generator
    (substitutions,) = generator.generate_substitutions([sentence], [unconstrained], memory)
    assert get_texts(substitutions) == [f"Tom is a {word} of Jack."]


def test_glossary_inserts_words_that_were_not_in_the_training_data(bundled):
    glossary = {"Hund": "Zorblat", "Lehrer": "sensei", "Bahnhof": "depot"}
    sources = ["Der Lehrer hat einen Hund.", "Es regnet. Ich sehe den Hund.", "Ich bin müde."]
    expected = ["The sensei has a Zorblat.", "It's raining. I see the Zorblat.", "I'm tired."]
    assert get_texts(bundled.translate_all(sources, glossary=glossary)) == expected


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_search_meets_eight_constraints(translator, arch):
    phrases = ["book", "large", "the woman", "purchased", "today", "Zürich", "5", "in the shop"]
    assert_each_search_meets_constraints(translator(arch), phrases, n_best=2)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_search_completes_a_constraint_of_unlikely_tokens(translator, arch):
    for phrases in ("hound", "costs", ["xylophone", "quiz"], "Zürich 2048"):
        assert_each_search_meets_constraints(translator(arch), phrases, n_best=1)


def test_each_constraint_is_assigned_to_its_own_sentence(translator):
    line = f"{SOURCE} Der Arzt sieht ein Auto."
    translation = translator("spiral").translate(line, ["physician", "purchased"])
    first, second = translation.text.split(". ")
    assert "purchased" in first
    assert "physician" in second


@pytest.mark.parametrize("text", ["a dog.", "Dog days", 'a "dog"', "(dog)", "<b>dog</b>", "dog😀"])
def test_constraint_occurs_as_a_whole_word(text):
    assert Constraint("dog", (), ends_word=True).occurs_in(text)


@pytest.mark.parametrize("text", ["a Dog", "dogs", "hotdog", "hot-dog", "dog5", "dog's"])
def test_constraint_does_not_occur_in_a_longer_or_recased_word(text):
    assert not Constraint("dog", (), ends_word=True).occurs_in(text)


def test_constraint_inside_another_is_removed():
    texts = ["dog", "big dog", "do", "big dog"]
    constraints = [Constraint(text, (), ends_word=True) for text in texts]
    assert get_texts(remove_redundant_constraints(constraints)) == ["big dog", "do"]


def test_glossary_matches_whole_words_longest_first_and_by_case():
    glossary = Glossary({"Bank": "bank", "rote Bank": "red bench", "gut": "fine", "北京": "Peking"})
    assert glossary.find_terms("Gut, die rote Bank. Bankier, bank, Bank! 我在北京住") == [
        ("Gut", "fine"),
        ("rote Bank", "red bench"),
        ("Bank", "bank"),
        ("北京", "Peking"),
    ]


@given(st.lists(st.sampled_from(["a", "b", "ab", "c"]), max_size=9))
def test_glossary_finds_every_occurrence_of_a_term(words):
    assert Glossary({"a": "x"}).find_terms(" ".join(words)) == [("a", "x")] * words.count("a")


def test_start_and_glossary_options(cli, tmp_path):
    glossary = "English;German\r\nnovel;Buch\r\nlady;Frau\r\n"
    (tmp_path / "terms.csv").write_text(glossary, "utf-8-sig")
    options = ["--start=large", "--start=purchased", "--glossary=terms.csv"]
    _, stdout, _ = cli("translate", "--model", MODELS / "spiral", SOURCE, *options)
    assert {"large", "purchased", "novel", "lady"} <= set(stdout.rstrip(".\n").split())


def test_starts_file_has_tab_separated_constraints_for_each_line(cli, tmp_path):
    (tmp_path / "starts").write_text("large\tpurchased\n\n")
    options = ["--starts=starts", "--search=r2l", "--json", "--trace"]
    _, stdout, _ = cli("translate", "--model", MODELS / "spiral", SOURCE, SOURCE, *options)
    constrained, unconstrained = map(json.loads, stdout.splitlines())
    assert {"large", "purchased"} <= set(constrained["translation"].rstrip(".").split())
    assert constrained["candidates"][0]["search"] == "r2l"
    assert unconstrained["candidates"][0]["search"] == "r2l"


def test_comparison_applies_a_search_only_to_models_that_have_it():
    directories = [MODELS / "l2r", MODELS / "spiral"]
    comparison = spiral_keras.compare(directories, "toy", limit=5, search="spiral")
    assert [model.search for model in comparison.models] == ["l2r", "spiral"]
    with pytest.raises(UserError, match="no search spiral"):
        spiral_keras.evaluate(MODELS / "l2r", "toy", search="spiral")
