"""Synthetic training pairs and the lexicon from which they are generated."""

import re
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras.data.augmentation.lexicon import Lexicon
from spiral_keras.data.augmentation.numerals import NumeralSlots, format_english_ordinal
from spiral_keras.data.augmentation.pair_augmenter import PairAugmenter
from spiral_keras.data.tokenizer import Subwords
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.settings import AUGMENTATION_SETTINGS
from spiral_keras.text.protected_spans import find_protected_spans
from spiral_keras.text.truecasing import Truecaser

SOURCES, TARGETS = (sentences[:600] for sentences in generate_toy_corpus("train"))
SOURCES += ["Das ist Toms Buch.", "Tom hat 12 Bücher."] * 9
TARGETS += ["That is Tom's book.", "Tom has 12 books."] * 9
TRUECASER = Truecaser(Subwords.learn(SOURCES + TARGETS, 600))
LEXICON = Lexicon(list(zip(SOURCES, TARGETS, strict=True)))
AUGMENTER = PairAugmenter(LEXICON, [TRUECASER, TRUECASER])
RANDOM_GENERATORS = st.integers(0, 10**6).map(Random)


def generate_pairs(kind, count, augmenter=AUGMENTER):
    return [augmenter.generate_pair(kind, Random(seed)) for seed in range(count)]


def count_words(pairs):
    return np.array([[len(sentence.split()) for sentence in pair] for pair in pairs])


def extract_alphanumerics(text):
    return "".join(filter(str.isalnum, text.casefold()))


def test_the_lexicon_aligns_translations_and_finds_names_and_numbers():
    assert (LEXICON.translations["Buch"], LEXICON.translations["Frau"]) == ("book", "woman")
    row_counts = {word: len(rows) for word, rows in LEXICON.copied_word_rows.items()}
    assert row_counts == {"Tom": 18, "12": 9}


def test_a_part_of_a_contraction_is_not_aligned():
    pairs = [("nicht gehen", "don't go"), ("nicht essen", "can't eat"), ("nicht", "isn't")]
    lexicon = Lexicon(pairs)
    assert lexicon.translations["nicht"] == "t"
    assert lexicon.find_alignments(pairs[0]) == []


def test_an_ordinary_word_of_both_languages_is_not_a_name():
    pairs = [("Was ist das, was du hast?", "Was it what you have?"), ("Er war da.", "He was in.")]
    assert not Lexicon(pairs * 3).copied_word_rows


@given(RANDOM_GENERATORS)
def test_copying_inserts_the_same_protected_spans_on_both_sides(random):
    for _ in range(20):
        source, target = AUGMENTER.generate_pair("copying", random)
        source = source.replace("s Buch", "'s Buch")
        assert sorted(find_protected_spans(source)) == sorted(find_protected_spans(target))


def test_a_random_name_replaces_a_real_name():
    pattern = re.compile(r"Das ist (.+)s Buch\. That is (.+)'s book\.")
    matches = [pattern.fullmatch(" ".join(pair)) for pair in generate_pairs("copying", 300)]
    names = {match.groups() for match in matches if match}
    assert len(names) > 20
    assert all(source_name == target_name for source_name, target_name in names)


@given(RANDOM_GENERATORS, st.booleans())
def test_recasing_changes_only_the_case_and_punctuation_of_the_source(random, reverse):
    source, target = AUGMENTER.generate_pair("recasing", random, reverse)
    sources, targets = (TARGETS, SOURCES) if reverse else (SOURCES, TARGETS)
    assert target in targets
    assert extract_alphanumerics(source) in map(extract_alphanumerics, sources)


def test_fragments_are_short_and_joined_pairs_are_long():
    mean_length = np.mean([len(source.split()) for source in SOURCES])
    assert (count_words(generate_pairs("fragments", 200)) == 1).all(axis=1).mean() > 0.5
    assert count_words(generate_pairs("joining", 200)).mean() > 1.8 * mean_length


@pytest.mark.parametrize("pair", [("我饿了。", "I am hungry."), ("!", "?"), (r"a \1", r"\g<0>")])
def test_a_degenerate_corpus_gives_non_empty_pairs(pair):
    augmenter = PairAugmenter(Lexicon([pair]), [TRUECASER, TRUECASER])
    for kind in AUGMENTATION_SETTINGS:
        assert all(source and target for source, target in generate_pairs(kind, 50, augmenter))


def test_an_unknown_kind_is_rejected():
    with pytest.raises(ValueError, match="'shuffling'"):
        AUGMENTER.generate_pair("shuffling", Random(0))


NUMERAL_PAIRS = [
    ("Ich wohne im sechsten Stock.", "I live on the sixth floor."),
    ("Das ist mein neues Auto.", "That is my new car."),
    ("Ich warte drei Tage.", "I wait three days."),
    ("Ich kaufe einen Liter Milch.", "I buy a liter of milk."),
    ("Warte eine Sekunde.", "Wait a second."),
]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(1, "1st"), (2, "2nd"), (3, "3rd"), (11, "11th"), (13, "13th"), (22, "22nd"), (112, "112th")],
)
def test_english_ordinal_suffixes(value, expected):
    assert format_english_ordinal(value) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_an_ordinal_has_each_languages_form(step):
    slots = NumeralSlots([pair[::step] for pair in NUMERAL_PAIRS])
    templates = set()
    for seed in range(50):
        german, english = slots.generate_ordinal_pair(Random(seed))[::step]
        value = int(re.search(r"\d+", german)[0])
        ordinal = format_english_ordinal(value)
        templates.add((german.replace(f"{value}.", "#"), english.replace(ordinal, "#")))
    assert templates == {
        ("Ich wohne im # Stock.", "I live on the # floor."),
        ("Das ist mein # Auto.", "That is my # car."),
    }


def test_a_placeholder_replaces_a_count_or_a_quantity_with_its_unit():
    slots = NumeralSlots(NUMERAL_PAIRS)
    assert {slots.generate_quantity_pair("47", Random(seed)) for seed in range(20)} == {
        ("Ich warte 47 Tage.", "I wait 47 days."),
        ("Ich kaufe 47 Milch.", "I buy 47 of milk."),
    }


def test_other_languages_get_no_german_or_english_numerals():
    slots = NumeralSlots([("J'habite au sixième étage.", "I live on the sixth floor.")])
    assert slots.generate_ordinal_pair(Random(0)) is None
    assert slots.generate_quantity_pair("47", Random(0)) is None


def test_some_pairs_have_many_placeholders():
    counts = [len(re.findall(r"\b\d\d\b", source)) for source, _ in generate_pairs("copying", 500)]
    assert max(counts) >= 8


def test_a_word_is_repeated_equally_often_on_both_sides():
    pairs = [("Ja, das stimmt.", "Yes, that is right."), ("Er sagt ja.", "He says yes.")]
    augmenter = PairAugmenter(Lexicon(pairs), [TRUECASER, TRUECASER])
    generated = generate_pairs("fragments", 300, augmenter)
    counts = {(source.count(", ja"), target.count(", yes")) for source, target in generated}
    assert counts == {(count, count) for count in range(6)}
