"""Lines of several sentences, and lines that are copied instead of translated."""

from itertools import product
from statistics import fmean

import pytest
from click.testing import CliRunner
from conftest import MODELS
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import sentence_splitting as sentence_benchmark
from spiral_keras.commands.trace import render_trace_lines
from spiral_keras.data.tokenizer import Subwords
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.postprocessing import combine_rankings
from spiral_keras.decoding.preprocessing import Preprocessor

SOURCES, _ = generate_toy_corpus("test")


def test_line_is_the_concatenation_of_its_sentence_translations(translator):
    sentences = SOURCES[:4]
    *separate, line = translator("l2r").translate_all([*sentences, " ".join(sentences) + " 🙂"])
    assert line.text == " ".join([*map(str, separate), "🙂"])
    assert (line.sentences, line.parts) == ([*sentences, "🙂"], 1)
    mean_score = fmean(translation.candidates[0].score for translation in separate)
    assert line.candidates[0].score == pytest.approx(mean_score, abs=1e-4)


def test_paragraph_model_does_not_split_lines(translator, monkeypatch):
    model, line = translator("l2r"), " ".join(SOURCES[:2])
    monkeypatch.setattr(model.config, "paragraphs", True)
    paragraph, number = model.translate_all([line, "8"])
    assert paragraph.sentences == [line]
    assert paragraph.candidates[0].origin == "l2r"
    assert number.text == "8"


@pytest.mark.parametrize("line", ["1984", "***", "(7)", "1. 2. 3.", "🙂", "٤٢", "。"])
def test_line_without_letters_is_copied(translator, line):
    for start in ("", "big"):
        (candidate,) = translator("spiral").translate(line, start, n_best=3).candidates
        assert (candidate.text, candidate.trace, candidate.score) == (line, line, 0)


def test_line_without_letters_gets_the_number_format_of_the_target_language(translator):
    (candidate,) = translator("spiral").translate("12,50 €", n_best=3).candidates
    assert (candidate.text, candidate.trace, candidate.score) == ("12.50 €", "12.50 €", 0)


def test_model_with_a_letterless_vocabulary_does_not_copy_numbers(translator):
    model = translator("l2r")
    tokenizer = Subwords.learn([f"{number} + {number**2}" for number in range(200)], 300)
    assert model.preprocessor.should_copy("4 + 16")
    assert not Preprocessor(model.config, tokenizer, model.target).should_copy("4 + 16")


@pytest.mark.parametrize(
    ("phrase", "sentence_index"), [("snowing", 0), ("purchased", 1), ("exhausted", 2)]
)
def test_constraint_is_assigned_to_the_sentence_that_it_fits(bundled, phrase, sentence_index):
    sentences = ["Es schneit.", "Ich habe ein Auto gekauft.", "Mein Bruder ist sehr müde."]
    expected = [translation.text for translation in bundled.translate_all(sentences)]
    expected[sentence_index] = bundled.translate(sentences[sentence_index], phrase, n_best=2).text
    line = bundled.translate(" ".join(sentences), phrase, n_best=2)
    assert line.text == " ".join(expected)
    assert [phrase in candidate.text for candidate in line.candidates] == [True, True]


@given(
    st.lists(st.lists(st.integers(-9, 0), min_size=1, max_size=4), min_size=2, max_size=4),
    st.integers(1, 6),
)
def test_combined_ranking_equals_exhaustive_enumeration(scores_by_sentence, count):
    rankings = []
    for scores in scores_by_sentence:
        ranking = []
        for rank, score in enumerate(sorted(scores, reverse=True)):
            candidate = Candidate(None, (), [], "l2r", log_probability=score, score=score)
            candidate.text = str(rank)
            ranking.append(candidate)
        rankings.append(ranking)
    expected = sorted(map(sum, product(*scores_by_sentence)), reverse=True)[:count]
    assert [line.log_probability for line in combine_rankings(rankings, count)] == expected


def test_each_sentence_of_a_trace_is_aligned_separately(translator):
    def render_trace(text):
        steps = translator("r2l").translate(text).candidates[0].steps
        return [line.plain[4:] for line in render_trace_lines(steps)]  # Without the step numbers.

    expected = render_trace(SOURCES[0]) + render_trace(SOURCES[1])
    assert render_trace(" ".join(SOURCES[:2])) == expected


def test_sentence_splitting_scores_as_high_as_presplit_input():
    arguments = ["--data=toy", f"--model={MODELS / 'l2r'}", "--limit=12"]
    result = CliRunner().invoke(sentence_benchmark.main, arguments, catch_exceptions=False)
    unsplit, split, presplit = (float(line.split()[-2]) for line in result.stdout.splitlines()[-3:])
    assert unsplit < split == presplit
