"""The German and English model that is distributed with the package."""

import pytest

import spiral_keras
from spiral_keras.data.corpus import Corpus
from spiral_keras.saving.config import BUNDLED_DIRECTORY, ModelConfig
from spiral_keras.saving.sentence_hashes import SentenceHashSet

SOURCE = "Ich habe gestern ein neues Auto gekauft."
TRANSLATION = "I bought a new car yesterday."


def read_bundled_files():
    return {path.name: path.read_bytes() for path in BUNDLED_DIRECTORY.iterdir()}


def test_model_is_at_most_ten_megabytes():
    assert sum(map(len, read_bundled_files().values())) <= 10_000_000


def test_model_has_its_attribution():
    assert b"CC BY 2.0" in read_bundled_files()["README.md"]
    (attribution,) = ModelConfig.read(BUNDLED_DIRECTORY).credit
    assert "Tatoeba" in attribution
    assert "CC BY 2.0" in attribution


def test_model_has_its_training_set_hashes():
    hashes = SentenceHashSet.read(BUNDLED_DIRECTORY)
    assert hashes.complete
    assert hashes.contains(["Danke!", "Das Zebra bügelt drei Wolken."]).tolist() == [True, False]


def test_python_api_defaults_to_the_bundled_model():
    assert spiral_keras.translate(SOURCE) == TRANSLATION


def test_command_defaults_to_the_bundled_model(cli):
    status, stdout, _ = cli("translate", SOURCE, "--start=purchased")
    assert (status, stdout) == (0, "I purchased a new car yesterday.\n")


def test_model_translates_in_the_reverse_direction(cli):
    status, stdout, _ = cli("translate", "--pair=en-de", TRANSLATION)
    assert (status, stdout) == (0, f"{SOURCE}\n")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Lukas wohnt in Göttingen.", "Lukas lives in Göttingen."),
        ("Das Buch hat 4718 Seiten.", "The book has 4718 pages."),
        ("Das Wasser ist <i>kalt</i>.", "The water is <i>cold</i>."),
        ("Ich kann {file} nicht finden 😀", "I can't find {file} 😀"),
        ("DER HUND IST MÜDE.", "The dog is tired."),
        ("wo wohnst du", "Where do you live?"),
        ("Fenster", "window"),
    ],
)
def test_model_handles_names_spans_casing_and_single_words(bundled, source, expected):
    assert bundled.translate(source).text == expected


def test_local_directory_named_bundled_takes_precedence(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert spiral_keras.load("bundled").directory == BUNDLED_DIRECTORY
    tiny_model("l2r").rename(tmp_path / "bundled")
    assert spiral_keras.load("bundled").config.settings.arch == "l2r"
    assert spiral_keras.load().directory == BUNDLED_DIRECTORY


@pytest.mark.slow
def test_fine_tuning_learns_a_term_and_does_not_modify_the_base(tmp_path):
    pairs = {
        "Das Auto ist rot.": "The chariot is red.",
        "Ich sehe ein Auto.": "I see a chariot.",
        "Wo ist dein Auto?": "Where is your chariot?",
        "Er hat ein altes Auto.": "He has an old chariot.",
    }
    languages = ("de", "en")
    corpus = Corpus("chariots", languages, list(pairs), list(pairs.values()))
    valid = Corpus("more", languages, ["Mein Auto ist sehr grün."], ["My chariot is very green."])
    settings = {"max_steps": 20, "optimizer": "adam", "learning_rate": 3e-4, "fit_length": False}
    original_files = read_bundled_files()

    fine_tuned = spiral_keras.train(
        corpus, valid, base="bundled", out=tmp_path, replay=0, **settings
    )

    assert fine_tuned.translate(SOURCE).text == "I bought a new chariot yesterday."
    assert read_bundled_files() == original_files
    config = ModelConfig.read(tmp_path)
    assert config.credit == [*ModelConfig.read(BUNDLED_DIRECTORY).credit, "chariots"]
    assert "valid_bleu" not in config.summary  # One validation sentence is too few for BLEU.
    assert SentenceHashSet.read(tmp_path).contains(["Danke!", *pairs]).all()
