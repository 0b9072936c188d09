"""Orderings that the user defines, and the orders of `make_dataset`."""

from functools import partial

import keras
import numpy as np
import pytest
from conftest import MODELS
from keras import ops
from training_helpers import InterruptBeforeTraining, train_toy_model

import spiral_keras
from spiral_keras import UserError
from spiral_keras.core.orders import compute_lengths, grow, make_left_to_right_order
from spiral_keras.data.corpus import Corpus, read_corpus
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.saving.config import ModelConfig
from spiral_keras.special_tokens import EOL
from spiral_keras.training import trainer
from spiral_keras.training.custom_orderings import check_orders, compute_ordering_checksum
from spiral_keras.training.history import read_history

SOURCES, TARGETS = (side[:30] for side in generate_toy_corpus("test"))
PAIRS = list(zip(SOURCES, TARGETS, strict=True))


def start_at_fraction(target, noise, fraction):
    starts = ops.cast(ops.cast(compute_lengths(target) - 1, "float32") * fraction, "int32")
    return grow(target, starts, noise[:, 1:] < 0.5)


def start_at_rarest_token(target, noise, vocabulary):
    counts = np.where(vocabulary.counts > 0, vocabulary.counts, np.inf).astype("float32")
    return grow(target, ops.argmin(ops.take(counts, target), axis=1), noise[:, 1:] < 0.5)


def test_train_gives_an_ordering_the_learned_vocabulary(tmp_path, monkeypatch):
    batches = []
    fit_in_stages = trainer.fit_in_stages

    def record_batches(network, sampler, *arguments):
        batches.extend(sampler.stream_batches().take(2).as_numpy_iterator())
        fit_in_stages(network, sampler, *arguments)

    monkeypatch.setattr(trainer, "fit_in_stages", record_batches)
    options = {"arch": "spiral", "reading_share": 0, "max_steps": 2}
    model = train_toy_model(tmp_path, ordering=start_at_rarest_token, **options)
    assert [row["stage"] for row in read_history(tmp_path)] == [1]

    targets = read_corpus("toy", limit=200).targets
    counts = np.bincount([token for text in targets for token in model.target.encode(text)])
    assert len(batches) == 2
    for batch in batches:
        for target, order in zip(batch["target"], batch["order"], strict=True):
            subwords = target[target > 0][1:-1]
            assert counts[target[order[0]]] == counts[subwords].min()


def test_orderings_with_one_name_are_told_apart_and_seeds_are_pooled(tmp_path):
    corpus = read_corpus("toy", limit=60)

    def get_fingerprint(fraction, seed):
        directory = tmp_path / f"{fraction}-{seed}"
        with pytest.raises(KeyboardInterrupt):
            spiral_keras.train(
                corpus,
                out=directory,
                ordering=lambda target, noise: start_at_fraction(target, noise, fraction),
                seed=seed,
                listener=InterruptBeforeTraining(),
            )
        return ModelConfig.read(directory).fingerprint

    assert get_fingerprint(0.5, 1) == get_fingerprint(0.5, 2) != get_fingerprint(0.25, 1)


def test_an_ordering_with_its_own_randomness_has_a_stable_identity(translator):
    def sample_directions(target, noise):
        directions = keras.random.uniform(ops.shape(target)) < 0.5
        return grow(target, compute_lengths(target) // 2, directions)

    compute_checksum = partial(
        compute_ordering_checksum, sample_directions, translator("spiral").target, TARGETS
    )
    assert compute_checksum() == compute_checksum()


@pytest.mark.parametrize(
    "order",
    [[0, 2, 1, 3, 4], [1, 1, 2, 3, 4], [1, 0, -1, 2, 4], [4, 3, 2, 1, 0], [0, 1, 2, 3, 5]],
    ids=["jump", "repeat", "negative", "padding first", "out of range"],
)
def test_an_invalid_generation_order_is_rejected(order):
    target = np.array([[2, 7, 8, 3, 0]] * 2)
    check_orders(target, np.array([[2, 1, 3, 0, 4], [3, 2, 1, 0, 4]]))
    with pytest.raises(UserError, match="invalid generation order for a target of 4 tokens"):
        check_orders(target, np.array([[2, 1, 3, 0, 4], order]))


@pytest.mark.parametrize(
    ("ordering", "message"),
    [
        (lambda target, noise: ops.argsort(noise[:, 2:]), "invalid generation order"),
        (lambda target, noise: make_left_to_right_order(target)[:, 1:], "target's shape"),
        (lambda target, noise: None, "target's shape"),
        (lambda target: target, r"function of \(target, noise\)"),
        ("l2r", r"function of \(target, noise\)"),
    ],
)
def test_train_and_make_dataset_reject_an_invalid_ordering(tmp_path, translator, ordering, message):
    with pytest.raises(UserError, match=message):
        train_toy_model(tmp_path, arch="spiral", ordering=ordering)
    assert not (tmp_path / "config.json").exists()
    with pytest.raises(UserError, match=message):
        spiral_keras.make_dataset(PAIRS, translator("spiral"), ordering)


def test_make_dataset_uses_a_two_argument_ordering(translator):
    ordering = partial(start_at_fraction, fraction=0.5)
    batch = next(iter(spiral_keras.make_dataset(PAIRS, translator("spiral"), ordering)))
    np.testing.assert_equal(
        batch["order"][:, 0].numpy(), (compute_lengths(batch["target"]) - 1) // 2
    )


@pytest.mark.parametrize("arch", ["l2r", "r2l"])
def test_keras_evaluate_on_make_dataset_agrees_with_evaluate(arch):
    model = spiral_keras.load(MODELS / arch)
    model.network.compile(run_eagerly=True)
    dataset = spiral_keras.make_dataset(PAIRS, model)
    actual = model.network.evaluate(dataset, return_dict=True, verbose=0)["cross_entropy"]
    corpus = Corpus("pairs", ("de", "en"), SOURCES, TARGETS)
    expected = spiral_keras.evaluate(MODELS / arch, corpus, beam=1).cross_entropy
    assert actual == pytest.approx(expected, abs=1e-3)


def test_make_dataset_uses_the_models_direction_and_mixture_of_orders(translator):
    model = translator("both-ways.format-2").select_direction("en-de")
    pairs = [("The woman bought a book.", "Die Frau hat ein Buch gekauft.")] * 1000
    batch = next(iter(spiral_keras.make_dataset(pairs, model, batch_tokens=10**5)))
    assert np.all(batch["source"][:, -1] == EOL)
    length = batch["target"].shape[1]
    fixed_fraction = model.config.settings.reading_share
    expected = fixed_fraction / 2 + (1 - fixed_fraction) / length
    assert np.mean(batch["order"][:, 0] == 0) == pytest.approx(expected, abs=0.04)
