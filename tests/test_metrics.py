"""BLEU tokenization, multiple references and error analysis, without a model."""

import pytest
from sacrebleu import corpus_bleu, corpus_chrf

from spiral_keras import UserError, score
from spiral_keras.data.corpus import Corpus
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.evaluation import analysis
from spiral_keras.evaluation.metrics import make_bleu
from spiral_keras.evaluation.references import get_references, merge_duplicate_sources
from spiral_keras.evaluation.tokenization import choose_tokenizer

REFERENCES = generate_toy_corpus("test")[1][:40]
WRONG_ENDINGS = [text.rsplit(" ", 1)[0] + " zzz zzz" for text in REFERENCES]


def test_tokenized_references_are_not_tokenized_again():
    references = [
        "it &apos;s a well-known trick , isn &apos;t it ?",
        "we &apos;re off to the sea .",
    ]
    translations = [
        "it &apos;s a well-known game , isn &apos;t it ?",
        "we &apos;re going to the sea .",
    ]
    scores = score(translations, references)
    assert scores.bleu == corpus_bleu(translations, [references], tokenize="none").score
    assert scores.bleu < score(translations, references, tokenize="13a").bleu - 5


@pytest.mark.parametrize(
    ("references", "expected"),
    [
        (["Mr. Li came home .", "A cat , asleep", "No title"], "none"),
        (["Tu viens ?", "Quelle idée !", "Il dit : « non » ; puis il part"], "13a"),
        (["Well ... maybe.", "A slip .", "It is late.", "Yes, it is."], "13a"),
        (["He said &quot;no&quot; twice", "It&apos;s late"], "13a"),
        (["A slip ."] + ["A heading"] * 20, "13a"),
        (["ខ្ញុំចូលចិត្តអានសៀវភៅ"], "char"),
        (["私は本を読みます。"], "char"),
        (["我喜欢看书。"], "zh"),
        (["The sign says 出口 in red."], "13a"),
    ],
)
def test_the_references_select_the_tokenizer(references, expected):
    assert choose_tokenizer("", references) == expected


def test_all_names_of_a_language_select_the_same_tokenizer():
    names = "km khm Khmer khm_Khmr ខ្មែរ lo lao Laotian my-MM mya bur Burmese bo bod tib Tibetan"
    assert {choose_tokenizer(name, []) for name in names.split()} == {"char"}


def test_chinese_is_scored_by_characters():
    assert score(["我们今天试试看吧"], ["我们今天试试看"], "zh").bleu > 50


def test_more_references_count_and_an_empty_string_is_no_reference():
    translations = ["The kid finds the ball.", "Yes."]
    references = ["The child finds a ball.", "Yes, that is so, I think."]
    scores = score(translations, references, more_references=[[translations[0], ""]])
    streams = [references, [translations[0], None]]
    assert scores.bleu == corpus_bleu(translations, streams).score
    assert scores.bleu > score(translations, references).bleu
    assert scores.chrf == corpus_chrf(translations, streams).score
    assert scores.length_ratio < 1


@pytest.mark.parametrize(
    ("translations", "references", "options"),
    [
        ([["a b"]], ["a b"], {}),
        ([None], ["a b"], {}),
        (["a"], "a", {}),
        (["a b"], [["a b"]], {}),
        (["a"], ["a"], {"more_references": ["a"]}),
        (["a"], ["a"], {"more_references": [["a", "b"]]}),
        (["a"], ["a"], {"tokenize": "moses"}),
        ([], [], {}),
    ],
)
def test_score_rejects_invalid_arguments(translations, references, options):
    with pytest.raises(UserError):
        score(translations, references, **options)


def test_duplicate_sources_are_merged_into_multiple_references():
    corpus = Corpus("x", ("de", "en"), [*"abaa"], [*"1234"], more_references=[["", "5", "1", ""]])
    merged = merge_duplicate_sources(corpus)
    assert merged.sources == ["a", "b"]
    assert get_references(merged) == [["1", "3", "4"], ["2", "5"]]


def test_accuracy_by_position_locates_errors():
    accuracies = analysis.compute_accuracy_by_position(WRONG_ENDINGS, REFERENCES, make_bleu())
    assert accuracies[:3] == [100, 100, 100]
    assert accuracies[4] < 20


def test_a_repeated_word_divides_its_clipped_count():
    accuracies = analysis.compute_accuracy_by_position(["a b c d a"], ["a b c d"], make_bleu())
    assert accuracies == [50, 100, 100, 100, 50]


@pytest.mark.parametrize(("ending", "tokenize"), [(".", "13a"), (" . &quot;", "none")])
def test_final_punctuation_does_not_count_as_a_word(ending, tokenize):
    accuracies = analysis.compute_accuracy_by_position(
        [f"a b c d z{ending}"], [f"a b c d e{ending}"], make_bleu(tokenize=tokenize)
    )
    assert accuracies == [100, 100, 100, 100, 0]


def test_a_wrong_ending_costs_short_sentences_more_bleu():
    scores = analysis.compute_bleu_by_length([WRONG_ENDINGS, REFERENCES], REFERENCES, make_bleu())
    shortest, *_, longest = scores.values()
    assert shortest[0] < longest[0] < longest[1]


def test_differing_rows_are_sorted_by_chrf_difference():
    system = [*REFERENCES[:3], "zzz", WRONG_ENDINGS[4], *REFERENCES[5:]]
    assert analysis.find_most_different_rows([REFERENCES, system], REFERENCES, 5) == [3, 4]


def test_the_analyses_use_every_reference():
    correct = ["a b c d e"]
    incorrect = ["v w x y z"]
    references = [["p q r s t", *correct]]
    bleu = make_bleu()
    assert analysis.compute_accuracy_by_position(correct, references, bleu) == [100] * 5
    [scores] = analysis.compute_bleu_by_length([correct, incorrect], references, bleu).values()
    assert scores == pytest.approx([100, 0])
    assert analysis.run_paired_bootstrap([correct], references, bleu)["chrf"][0].score == 100
    systems = [["p q r s t", *correct], ["p q r s z", *incorrect]]
    assert analysis.find_most_different_rows(systems, references * 2, 1) == [1]
