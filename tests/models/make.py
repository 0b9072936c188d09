"""Train the small models of the current format that are missing here, and record their output.

They represent the model directories that users have saved, so a released one is never retrained: a
new format version adds new directories. Those of format 1 have no suffix. Run this as
`python -m tests.models.make`, and list the new directories in test_model_directory.py.
"""

import json
import shutil
from pathlib import Path

import spiral_keras
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.saving.config import FORMAT_VERSION, TENSORBOARD_DIRECTORY
from spiral_keras.settings import ARCHITECTURES

COMMON_SETTINGS = {
    "width": 32,
    "layers": 1,
    "heads": 2,
    "feed_forward": 64,
    "lstm_width": 48,
    "vocabulary": 600,
    "max_steps": 500,
    "validate_every": 125,
    "learning_rate": 0.01,
}
SETTINGS_BY_MODEL = {
    **{arch: {"arch": arch} for arch in ARCHITECTURES},
    "bidet-words": {"arch": "bidet", "words": True, "tied": False, "bridge": False},
    "both-ways": {"both_ways": True, "max_steps": 1500, "validate_every": 500},
}
RECORDED_SENTENCE_COUNT = 8


def create_model(directory, settings):
    """Train a model into `directory`, and write its translations to expected.json."""
    spiral_keras.train("toy", out=directory, **COMMON_SETTINGS | settings)
    shutil.rmtree(directory / TENSORBOARD_DIRECTORY, ignore_errors=True)
    sources, _ = generate_toy_corpus("test")
    translations = spiral_keras.load(directory).translate_all(sources[:RECORDED_SENTENCE_COUNT])
    expected = {translation.source: translation.text for translation in translations}
    content = json.dumps(expected, indent=2, ensure_ascii=False)
    (directory / "expected.json").write_text(content + "\n", "utf-8")


def main():
    for name, settings in SETTINGS_BY_MODEL.items():
        directory = Path(__file__).parent / f"{name}.format-{FORMAT_VERSION}"
        if not directory.exists():
            create_model(directory, settings)


if __name__ == "__main__":
    main()
