"""A network is an ordinary Keras model, and the documented Keras examples run."""

import re
import subprocess
import sys

import keras
import numpy as np
import pytest
from conftest import MODELS, ROOT
from networks import compute_logits, make_batch, random_network

import spiral_keras
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.special_tokens import PAD


@pytest.mark.parametrize("arch", ["spiral", "bidet"])
def test_evaluate_returns_the_mean_over_all_tokens(arch):
    network = random_network(arch)
    batch = make_batch([[4], [5, 6], [7, 8]], [[9, 10, 11, 4, 5, 6], [7, 8], [9]])
    network.compile(metrics=["sparse_categorical_accuracy"], run_eagerly=True)
    results = network.evaluate(batch, batch_size=3, verbose=0)
    assert network.evaluate(batch, batch_size=2, verbose=0) == pytest.approx(results, rel=1e-5)

    loss, cross_entropy, accuracy = results
    logits, labels = compute_logits(network, batch), batch["target"][:, 1:]
    assert accuracy == pytest.approx((logits.argmax(axis=2) == labels)[labels != PAD].mean())
    if arch == "spiral":
        label_logits = np.take_along_axis(logits, labels[:, :, None], axis=2)[:, :, 0]
        token_losses = np.logaddexp.reduce(logits, axis=2) - label_logits
        assert cross_entropy == pytest.approx(token_losses[labels != PAD].mean(), rel=1e-5)
        assert loss > cross_entropy


@pytest.mark.parametrize("name", ["spiral", "l2r", "unidet", "bidet-words"])
def test_summary_counts_the_saved_parameters(translator, name):
    network = translator(name).network
    with np.load(MODELS / name / "weights.npz") as arrays:
        saved_count = sum(array.size for array in arrays.values())
    assert network.count_params() == saved_count
    printed = []
    network.summary(print_fn=printed.append)
    assert f"Total params: {saved_count:,}" in printed[0]


@pytest.mark.parametrize("name", ["spiral", "l2r", "unidet", "bidet-words"])
def test_fit_supports_early_stopping_and_checkpoints(name, tmp_path):
    model = spiral_keras.load(MODELS / name)  # Not the shared instance: `fit` changes its weights.
    network, checkpoint_path = model.network, tmp_path / "checkpoint.keras"
    pairs = zip(*generate_toy_corpus("valid"), strict=True)
    dataset = spiral_keras.make_dataset(pairs, model, batch_tokens=100).take(1).cache()
    (batch,) = dataset
    # One architecture in graph mode is enough here. test_networks.py fits all of them in it.
    network.compile(keras.optimizers.SGD(0.001), run_eagerly=name != "spiral")
    callbacks = [
        keras.callbacks.EarlyStopping(min_delta=100, patience=1),
        keras.callbacks.ModelCheckpoint(checkpoint_path),
    ]
    history = network.fit(
        dataset, validation_data=dataset, epochs=5, callbacks=callbacks, verbose=0, shuffle=False
    )
    validation_losses = history.history["val_loss"]
    assert len(validation_losses) == 2

    loaded = keras.saving.load_model(checkpoint_path)
    expected_logits = compute_logits(network, batch)
    np.testing.assert_allclose(compute_logits(loaded, batch), expected_logits, atol=1e-5)
    assert loaded.evaluate(dataset, verbose=0)[0] == pytest.approx(validation_losses[-1])


@pytest.mark.slow
def test_code_blocks_of_the_keras_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, namespace = (ROOT / "docs" / "keras.md").read_text("utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, namespace)
    subwords = namespace["subwords"]
    target_tokens = [token for _, text in namespace["pairs"] for token in subwords.encode(text)]
    assert [target_tokens.count(token) for token in namespace["first"]] == [1, 1]
    assert (tmp_path / "mine.keras").exists()


@pytest.mark.slow
def test_example_built_from_the_public_layers_learns_to_translate():
    command = [sys.executable, "-m", "examples.spiral_from_layers"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    bleu = float(process.stdout.split()[-1])
    assert bleu > 60
    assert len((ROOT / "examples" / "spiral_from_layers.py").read_text("utf-8").splitlines()) <= 60
