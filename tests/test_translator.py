"""`Translator` on the small saved models: batching, n-best lists, rescoring and invalid options."""

import re

import numpy as np
import pytest
from conftest import MODELS

import spiral_keras
from spiral_keras import UserError
from spiral_keras.commands.trace import render_trace_lines
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.decoding.candidates import Candidate
from spiral_keras.decoding.recombination import recombine_hypotheses
from spiral_keras.settings import ARCHITECTURES
from spiral_keras.special_tokens import EOL, EOR

SOURCES, REFERENCES = generate_toy_corpus("test")


def get_texts(results):
    return [result.text for result in results]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_translation_is_independent_of_the_rest_of_its_batch(translator, arch):
    model = translator(arch)
    sources = [*SOURCES[:10], "", "  ", "Hut", " ".join(SOURCES[:3])]
    batched = get_texts(model.translate_all(sources))
    assert batched == get_texts(map(model.translate, sources))
    assert [bool(text) for text in batched] == [bool(source.strip()) for source in sources]


def test_constrained_and_unconstrained_sentences_share_one_call(translator):
    model, starts = translator("spiral"), ["large", "", "purchased", ""]
    batched = model.translate_all(SOURCES[:4], starts)
    assert get_texts(batched) == get_texts(map(model.translate, SOURCES[:4], starts, strict=True))


@pytest.mark.parametrize(
    "phrase",
    [
        "purchased",
        "dump our ideas",
        "the",
        "Zürich-Süd",
        "5",
        "Ọ̀ṣun",
        "🙂",
        "[EOR]",
        "<b>$x",
        "book.",
        "Щи да каша",
    ],
)
def test_constraint_appears_whole_and_verbatim(translator, phrase):
    capitalized = re.escape(phrase[0].upper() + phrase[1:])
    pattern = rf"(^{capitalized}|(^| ){re.escape(phrase)})[.,;:!?]*( |$)"
    for translation in translator("spiral").translate_all(SOURCES[:12], [phrase] * 12, n_best=3):
        assert translation.candidates
        for candidate in translation.candidates:
            assert re.search(pattern, candidate.text), candidate.text


def test_constraint_in_an_unspaced_script_has_no_word_boundaries(translator):
    model = translator("spiral")
    constraint = model.preprocessor.encode_constraint("试试")
    assert not constraint.ends_word
    assert not model.target.pieces[constraint.tokens[0]].startswith("▁")
    assert "试试" in model.translate(SOURCES[0], start="试试").text


@pytest.mark.parametrize(
    ("overrides", "expected_strategies"),
    [
        ({}, {"right-first", "l2r", "r2l"}),
        ({"biased_coins": False}, {"right-first", "l2r", "r2l"}),
        ({"rescore": False}, {"spiral"}),
    ],
)
def test_search_plan_depends_on_decoding_settings_and_not_on_training_settings(
    translator, monkeypatch, overrides, expected_strategies
):
    model = translator("spiral")
    monkeypatch.setattr(model.config, "settings", model.config.settings.replace(**overrides))
    plan = model.decoder.generator.plan_searches(model.make_options(beam=5), constraint_count=1)
    assert set(plan) == expected_strategies


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_n_best_list_is_distinct_and_sorted(translator, arch):
    for translation in translator(arch).translate_all(SOURCES[:10], n_best=8):
        assert len(set(get_texts(translation.candidates))) == 8
        scores = [candidate.score for candidate in translation.candidates]
        assert scores == sorted(scores, reverse=True)


def test_trace_has_the_papers_format_and_keeps_each_token_in_its_column(translator):
    tokenizer = translator("spiral").target
    tokens = (EOL, *map(tokenizer.pieces.index, ["▁the", "▁man", "s"]), EOR)
    candidate = Candidate(tokenizer, tokens, order=[2, 1, 3, 4, 0], origin="spiral")
    assert candidate.text == "the mans"
    assert candidate.trace == "man/- the/+ ·s/+ [EOR]/- [EOL]"
    lines = [line.plain for line in render_trace_lines(candidate.steps)]
    assert lines[-1].endswith("[EOL] the mans [EOR]")
    assert len({line.index("man") for line in lines}) == 1


def test_recombination_swaps_suffixes_at_a_shared_token(translator):
    vocabulary = translator("l2r").decoder.vocabulary

    def make_candidate(*tokens):
        return Candidate.from_tokens(None, [EOL, *tokens, EOR], "l2r")

    recombined = recombine_hypotheses(
        make_candidate(4, 5, 9, 6, 7), make_candidate(10, 9, 11), vocabulary
    )
    assert [candidate.tokens[1:-1] for candidate in recombined] == [(4, 5, 9, 11), (10, 9, 6, 7)]
    assert recombine_hypotheses(make_candidate(4), make_candidate(5), vocabulary) == []
    byte = translator("l2r").target.pieces.index("<0xE2>")  # A crossover would break its character.
    assert recombine_hypotheses(make_candidate(4, byte), make_candidate(byte, 7), vocabulary) == []


def test_sentence_over_max_length_is_translated_in_parts(translator, monkeypatch):
    model, paragraph = translator("l2r"), " ".join(SOURCES[:60])
    monkeypatch.setattr(model.config, "paragraphs", True)
    inputs = model.preprocessor.encode_sentence(paragraph)
    part_texts = [model.source.decode(part.source[:-1]) for part in inputs]
    assert " ".join(part_texts) == paragraph
    assert all(text.endswith(".") for text in part_texts)

    short, long, unspaced = model.translate_all([SOURCES[0], paragraph, "x" * 500])
    assert (short.parts, long.parts, unspaced.parts) == (1, len(inputs), 3)
    assert short.text == model.translate(SOURCES[0]).text
    assert long.text


def test_new_lengths_and_beam_sizes_cause_no_retracing(translator, monkeypatch):
    model = translator("spiral")
    model.translate_all(SOURCES[:2], ["", "the"])
    traced_methods = []

    def record_calls(name):
        method = getattr(model.network, name)

        def call_and_record(*args, **kwargs):
            traced_methods.append(name)
            return method(*args, **kwargs)

        monkeypatch.setattr(model.network, name, call_and_record)

    # A compiled function runs its Python code only while it is traced. The encoder is bound early,
    # so its trace is detected through the layer that it calls.
    record_calls("compute_logits")
    record_calls("embed_inputs")
    for count in range(1, 5):
        sources = [" ".join(SOURCES[:count])] * count
        model.translate_all(sources, ["big"[:count]] * count, beam=count)
        model.translate(SOURCES[count], beam=count + 4)
    assert traced_methods == []


@pytest.mark.parametrize("arch", ["spiral", "bidet"])
def test_rescored_candidate_has_the_mean_of_both_scoring_directions(translator, arch):
    model = translator(arch)
    (sentence,) = model.preprocessor.encode_sentence(SOURCES[1])
    (result,) = model.decoder.decode([sentence], model.make_options(beam=10))
    assert {"l2r", "r2l"} & {candidate.origin for candidate in result.candidates}

    targets = [candidate.tokens for candidate in result.candidates]
    memory = model.decoder.inference.encode([sentence.source] * len(targets))
    forward = model.decoder.scorer.score_sentences(memory, targets, "l2r")
    backward = model.decoder.scorer.score_sentences(memory, targets, "r2l")
    actual = [candidate.log_probability for candidate in result.candidates]
    np.testing.assert_allclose(actual, (forward + backward) / 2, atol=1e-3)


@pytest.mark.parametrize(
    ("arch", "options", "message"),
    [
        ("l2r", {"search": "spiral"}, "no search spiral, only l2r"),
        ("spiral", {"start": list("abcdefghi")}, "more than the limit of 8"),
        ("spiral", {"start": [5]}, "a phrase or a list of phrases"),
        ("spiral", {"beam": 0}, "1 to 100"),
        ("spiral", {"start": "a▁b"}, "outside the model's vocabulary"),
        ("spiral", {"start": "big " * 201}, "the limit is 200"),
    ],
)
def test_invalid_options_are_rejected(translator, arch, options, message):
    with pytest.raises(UserError, match=message):
        translator(arch).translate(SOURCES[0], **options)


def test_top_level_translate_and_score():
    hypotheses = spiral_keras.translate(SOURCES[:50], MODELS / "l2r")
    assert spiral_keras.translate(SOURCES[0], MODELS / "l2r") == hypotheses[0]
    assert spiral_keras.score(hypotheses, REFERENCES[:50]).bleu > 60
    assert spiral_keras.score(REFERENCES, REFERENCES).chrf == 100
    for mismatched_references in ([REFERENCES[:50]], REFERENCES[:49]):
        with pytest.raises(UserError):
            spiral_keras.score(hypotheses, mismatched_references)
