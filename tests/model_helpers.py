"""Helpers that modify a copy of a test model's directory."""

from spiral_keras.saving.config import ModelConfig
from spiral_keras.saving.sentence_hashes import SentenceHashSet


def modify_model(directory, training_sources=None, finished=True, **settings):
    """Change a model's training-set hashes, completion state and settings. Return `directory`."""
    config = ModelConfig.read(directory)
    config.settings = config.settings.replace(**settings)
    config.finished = finished
    if training_sources:
        hashes = SentenceHashSet.from_sentences(training_sources)
        hashes.record_checksum(config)
        hashes.write(directory)
    config.write(directory)
    return directory
