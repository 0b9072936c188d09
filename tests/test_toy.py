"""The synthetic German-English corpus."""

import re
from collections import Counter

import pytest

from spiral_keras.data import toy
from spiral_keras.data.toy import EXAMPLE, generate_toy_corpus

GERMAN, ENGLISH = generate_toy_corpus("train")


def test_splits_are_disjoint_and_deterministic():
    splits = [generate_toy_corpus(split)[0] for split in ("train", "valid", "test")]
    assert [len(split) for split in splits] == [6000, 200, 300]
    assert len(set().union(*splits)) == 6500
    assert toy.generate_all_pairs.__wrapped__() == toy.generate_all_pairs()


def test_sentences_are_short_cased_and_punctuated():
    for sentence in GERMAN + ENGLISH:
        assert 4 <= len(sentence.split(" ")) <= 14
        assert re.fullmatch(r"[A-Z]\w*(,? \w+)*\.", sentence)


@pytest.mark.parametrize(
    ("grammatical", "ungrammatical"),
    [
        (r"Ein kleines Kind", r"[Ee]in (kleine|kleiner) Kind|[Dd]ie Kind"),
        (r"einen roten Ball", r"\b(ein|der) (\w+ )?Ball"),
        (r"mit der alten Frau", r"mit (die|eine|dem|einem) (\w+ )?Frau"),
        (r"dass .* gekauft hat\.", r"(dass|weil) .* hat "),
        (r"macht .* auf\.", r"aufmacht "),
        (r"weil .* aufmacht\.", r"weil .* auf\."),
        (r"^Heute hat ", r"^Heute (der|die|das|ein)"),
    ],
)
def test_german_grammar(grammatical, ungrammatical):
    assert any(re.search(grammatical, sentence) for sentence in GERMAN)
    assert not any(re.search(ungrammatical, sentence) for sentence in GERMAN)


@pytest.mark.parametrize(
    ("frequent", "rare"), [("buys", "purchases"), ("bought", "purchased"), ("big", "large")]
)
def test_the_first_synonym_is_more_frequent(frequent, rare):
    word_counts = Counter(" ".join(ENGLISH).split())
    assert 0.78 < word_counts[frequent] / (word_counts[frequent] + word_counts[rare]) < 0.92


def test_the_example_is_a_test_sentence_whose_synonym_occurs_in_training():
    sentence, synonym = EXAMPLE
    assert synonym not in dict(zip(*generate_toy_corpus("test"), strict=True))[sentence]
    sources_with_synonym = [
        german for german, english in zip(GERMAN, ENGLISH, strict=True) if synonym in english
    ]
    assert len(sources_with_synonym) > 20
    assert all("gekauft" in german for german in [sentence, *sources_with_synonym])


def test_every_english_sentence_starts_with_an_article():
    assert {sentence.split()[0] for sentence in ENGLISH} == {"A", "An", "The"}
