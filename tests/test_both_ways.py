"""Bidirectional translation models."""

import json
from types import SimpleNamespace

import pytest
from conftest import MODELS

import spiral_keras
from spiral_keras import UserError
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.decoding.reranking import CHANNEL_WEIGHT
from spiral_keras.saving.config import ModelConfig
from spiral_keras.saving.language_pairs import is_reverse_direction
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import EOL, EOR

BIDIRECTIONAL = MODELS / "both-ways.format-2"
GERMAN, ENGLISH = "Die Frau hat ein Buch gekauft.", "The woman bought a book."


def test_a_pair_selects_the_direction(translator, cli, tmp_path):
    model = translator(BIDIRECTIONAL.name)
    assert model.translate(ENGLISH, pair="en-de").text == GERMAN
    assert model.translate(GERMAN).text == model.translate(GERMAN, pair="de-en").text
    reverse = model.select_direction("English,German")
    assert reverse.config.languages == ["en", "de"] and reverse.translate(ENGLISH).text == GERMAN
    assert reverse.translate(GERMAN, pair="de-en").text == model.translate(GERMAN).text != GERMAN

    (tmp_path / "terms.csv").write_text("de,en\nHeft,book\n")
    out = cli(
        "translate", "--model", BIDIRECTIONAL, "--pair=en-de", "--glossary=terms.csv", ENGLISH
    )[1]
    assert "Heft" in out and out.startswith("Die Frau")


def test_each_direction_is_scored_by_itself_and_has_its_own_length_penalties(cli):
    result = json.loads(
        cli(
            "evaluate",
            "--model",
            BIDIRECTIONAL,
            "--data=toy",
            "--pair=en-de",
            "--limit=40",
            "--json",
        )[1]
    )
    assert result["bleu"] > 50 and result["cross_entropy"] < 1
    config = ModelConfig.read(BIDIRECTIONAL)
    config.reverse_penalties["ensemble"] = 0.25
    assert config.reverse_direction().get_length_penalty("ensemble") == 0.25
    twice = config.reverse_direction().reverse_direction()
    assert twice.get_length_penalty("ensemble") == config.get_length_penalty("ensemble") != 0.25


@pytest.mark.parametrize(
    ("pair", "source", "complete", "truncated"),
    [("de-en", GERMAN, ENGLISH, "The woman bought."), ("en-de", ENGLISH, GERMAN, "Die Frau hat.")],
)
def test_a_candidate_that_drops_a_word_gets_a_lower_channel_score(
    translator, pair, source, complete, truncated
):
    model = translator(BIDIRECTIONAL.name).select_direction(pair)
    decoder = model.decoder
    reverse_preprocessor = model.reverse_direction().preprocessor

    def encode_target(text):
        return (EOL, *model.target.encode(text), EOR)

    def compute_channel_score(text):
        [reverse_input] = reverse_preprocessor.encode_sentence(text)
        memory = decoder.inference.encode([reverse_input.source])
        return decoder.scorer.score_sentences(memory, [encode_target(source)], "l2r")[0]

    results = []
    for texts in ([truncated], [truncated, complete], [complete, truncated]):
        candidates = [SimpleNamespace(tokens=encode_target(text), bonus=0) for text in texts]
        results.append(SimpleNamespace(candidates=candidates))
    inputs = model.preprocessor.encode_sentence(source) * len(results)
    decoder.rescorer.add_channel_scores(inputs, results, "l2r")
    penalty = CHANNEL_WEIGHT * (compute_channel_score(truncated) - compute_channel_score(complete))
    assert penalty < -0.5
    bonuses = [candidate.bonus for result in results for candidate in result.candidates]
    assert bonuses == pytest.approx([0, penalty, 0, 0, penalty], abs=1e-3)


def test_only_the_default_search_of_a_both_ways_model_uses_the_channel_score(translator):
    def has_channel_score(name, **options):
        result = translator(name).translate(GERMAN, n_best=4, **options)
        return any(candidate.bonus < 0 for candidate in result.candidates)

    assert has_channel_score(BIDIRECTIONAL.name)
    assert not has_channel_score(BIDIRECTIONAL.name, search="spiral") and not has_channel_score(
        "spiral"
    )
    assert Settings(arch="l2r", both_ways=True).uses_channel_score("l2r")
    assert not Settings(arch="l2r", both_ways=True, rescore=False).uses_channel_score("l2r")


def test_the_training_hashes_cover_both_languages():
    with pytest.raises(UserError, match="every sentence"):
        spiral_keras.evaluate(BIDIRECTIONAL, "toy:train", pair="en-de", limit=20)


@pytest.mark.parametrize(
    ("directory", "pair", "message"),
    [
        (MODELS / "spiral", "en-de", "translates de to en, not en to de; train with --both-ways"),
        (BIDIRECTIONAL, "fr-en", "translates de to en and back, not fr to en"),
        (BIDIRECTIONAL, "en", "takes two different names"),
    ],
)
def test_an_untrained_direction_is_rejected(cli, directory, pair, message):
    status, out, err = cli("translate", "--model", directory, "--pair", pair, "Hallo")
    assert (status, out) == (1, "") and message in err


def test_generic_language_names_are_matched_literally():
    config = ModelConfig.read(BIDIRECTIONAL)
    assert not is_reverse_direction(config, ["src", "tgt"], BIDIRECTIONAL)
    config.languages = ["src", "tgt"]
    with pytest.raises(UserError, match="give --pair src,tgt or tgt,src"):
        is_reverse_direction(config, ["en", "de"], BIDIRECTIONAL)
    assert not is_reverse_direction(config, ["src", "tgt"], BIDIRECTIONAL)
    assert is_reverse_direction(config, ["tgt", "src"], BIDIRECTIONAL)


@pytest.mark.slow
def test_fine_tuning_starts_from_the_direction_of_the_corpus(cli, tmp_path):
    for language, lines in zip(("de", "en"), generate_toy_corpus("valid"), strict=True):
        (tmp_path / f"mine.{language}").write_text("\n".join(lines[:60]), "utf-8")
    options = (
        "--preset=default",  # Continued training, which adds the augmentation that the base lacks.
        "--max-steps=4",
        "--set=optimizer=adam",
        "--set=fit_length=off",
        "--set=top_starts=0",
    )
    status, _, err = cli(
        "train",
        "--data=mine",
        "--pair=en-de",
        "--from",
        BIDIRECTIONAL,
        "--out=new",
        "--both-ways",
        *options,
    )
    assert status == 0, err
    base_config, config = ModelConfig.read(BIDIRECTIONAL), ModelConfig.read(tmp_path / "new")
    assert (
        config.settings.both_ways and config.settings.copying and config.languages == ["en", "de"]
    )
    assert {*config.excluded_tokens} < {*base_config.excluded_tokens}
    model = spiral_keras.load("new")
    assert model.translate(ENGLISH).text.startswith("Die Frau")
    assert model.translate(GERMAN, pair="de-en").text.startswith("The woman")
