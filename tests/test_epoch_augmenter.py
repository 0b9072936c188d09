"""Synthetic training pairs in the batches, and the presets that enable them."""

import numpy as np
import pytest

from spiral_keras.backend import Hardware
from spiral_keras.core.dataset import ParallelDataset
from spiral_keras.core.pipeline import BatchSampler
from spiral_keras.data.corpus import Corpus
from spiral_keras.data.tokenizer import Subwords
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.saving.config import ModelConfig
from spiral_keras.settings import AUGMENTATION_SETTINGS, Settings
from spiral_keras.special_tokens import EOL, EOR, PAD
from spiral_keras.training.epoch_augmenter import EpochAugmenter
from spiral_keras.training.presets import choose_settings

SOURCES, TARGETS = (side[:600] for side in generate_toy_corpus("train"))
SOURCES += ["Das ist Toms Buch.", "Tom hat 12 Bücher."] * 9
TARGETS += ["That is Tom's book.", "Tom has 12 books."] * 9
TOKENIZER = Subwords.learn(SOURCES + TARGETS, 600)
EXAMPLES = ParallelDataset.encode(SOURCES, TARGETS, TOKENIZER, TOKENIZER)
TEXT_SETTINGS = {*AUGMENTATION_SETTINGS, "keep_literals", "restore_case"}


def create_augmenter(**settings):
    config = ModelConfig(Settings(**settings), ["de", "en"], "toy", 1, [], [], {})
    return EpochAugmenter(Corpus("toy", ("de", "en"), SOURCES, TARGETS), TOKENIZER, config)


def take_batches(sampler, first_index, count):
    return list(sampler.stream_batches(first_index).take(count).as_numpy_iterator())


def collect_synthetic_targets(batches):
    texts = {TOKENIZER.decode(row.tolist()) for batch in batches for row in batch["target"]}
    return texts - {"", *TARGETS}


@pytest.mark.parametrize("is_second_stage", [False, True])
def test_augmented_epochs_keep_their_length_resume_exactly_and_have_new_pairs(is_second_stage):
    start_positions = np.full(len(EXAMPLES), 2) if is_second_stage else None
    examples = EXAMPLES.select_pairs(EXAMPLES.indices, start_positions)
    options = {"batch_tokens": 900, "fixed_shapes": is_second_stage}
    sampler = BatchSampler(examples, augment=create_augmenter().augment, **options)
    epoch_length = len(BatchSampler(examples, **options))
    assert len(sampler) == epoch_length

    batches = take_batches(sampler, 0, 2 * epoch_length)
    resumed_sampler = BatchSampler(examples, augment=create_augmenter().augment, **options)
    resumed = take_batches(resumed_sampler, epoch_length + 2, 3)
    np.testing.assert_equal(resumed, batches[epoch_length + 2 : epoch_length + 5])

    first = collect_synthetic_targets(batches[:epoch_length])
    second = collect_synthetic_targets(batches[epoch_length:])
    assert 0.05 < len(first) / len(SOURCES) < 0.25
    assert len(first & second) < len(first) / 4
    if is_second_stage:  # Only the synthetic pairs start elsewhere.
        starts = [batch["order"][batch["target"][:, 0] != PAD, 0] for batch in batches]
        assert 0.7 < np.mean(np.concatenate(starts) == 2) < 1


def test_half_of_a_bidirectional_models_synthetic_pairs_are_reversed():
    sources = create_augmenter(both_ways=True).generate_examples(1000, epoch=0).sources
    end_tokens = sources.tokens[sources.splits[1:] - 1]
    assert end_tokens.tolist() == [EOR] * 110 + [EOL] * 110


@pytest.mark.parametrize(
    ("source", "target", "preset", "arch", "expected"),
    [
        ("Ein Hund.", "A dog.", None, "spiral", TEXT_SETTINGS),
        ("Ein Hund.", "A dog.", None, "bidet", {"keep_literals", "restore_case"}),
        ("Ein Hund.", "A dog.", "paper", "spiral", set()),
        ("Ein Hund.", "A dog.", "paper", "bidet", set()),
        ("ein hund", "A dog.", None, "l2r", {"copying", "fragments", "joining", "keep_literals"}),
        ("Am 3. Mai", "May third", None, "l2r", {"restore_case"}),
    ],
)
def test_preset_and_corpus_determine_the_text_settings(source, target, preset, arch, expected):
    corpus = Corpus("pair", ("de", "en"), [source], [target])
    settings = choose_settings(preset, corpus, 0, {"arch": arch})
    assert {name for name in TEXT_SETTINGS if getattr(settings, name)} == expected


def test_worker_processes_generate_the_same_pairs_one_epoch_ahead():
    augmenter = create_augmenter(both_ways=True)
    expected = [augmenter.generate_examples(len(EXAMPLES), epoch) for epoch in (3, 4)]
    with augmenter.generate_ahead(Hardware("pretend", 1, 2, "float32")):
        augmenter.chunk_generator.tokenizer = None  # This process can no longer generate them.
        actual = [augmenter.generate_examples(len(EXAMPLES), epoch) for epoch in (3, 4)]
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_equal(
            [*first.sources, *first.targets], [*second.sources, *second.targets]
        )
