"""The commands on JAX, in a process that cannot import TensorFlow."""

import json
import os
import subprocess
import sys

import pytest
from conftest import MODELS, ROOT, SMALL, run_cli

import spiral_keras
from spiral_keras.settings import ARCHITECTURES

PREAMBLE = """
import json, sys
sys.modules.update(tensorflow=None, tensorflow_text=None)
import spiral_keras
from spiral_keras.data.corpus import read_corpus
"""
SENTENCE = "Die Frau hat ein großes Buch gekauft."


def run_on_jax(code):
    """Run `code`, and return the JSON value on the last line of its output."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    environment.pop("KERAS_BACKEND", None)  # Without TensorFlow, JAX is the default.
    process = subprocess.run(
        [sys.executable, "-c", PREAMBLE + code], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


@pytest.mark.slow
def test_every_architecture_translates_and_scores_as_on_tensorflow():
    directories = [str(MODELS / f"{arch}.format-2") for arch in ARCHITECTURES]
    actual = run_on_jax(f"""
comparison = spiral_keras.compare({directories}, "toy:test", limit=8)
constrained = spiral_keras.load({directories[0]!r}).translate({SENTENCE!r}, "large", search="l2r")
results = [(result.translations, result.cross_entropy) for result in comparison.models]
print(json.dumps([results, constrained.text]))
""")
    expected = spiral_keras.compare(directories, "toy:test", limit=8)
    for (translations, cross_entropy), result in zip(actual[0], expected.models, strict=True):
        assert translations == result.translations
        assert cross_entropy == pytest.approx(result.cross_entropy, abs=1e-3)
    model = spiral_keras.load(directories[0])
    assert actual[1] == model.translate(SENTENCE, "large", search="l2r").text


@pytest.mark.slow
def test_an_interrupted_run_resumes_exactly_and_opens_on_tensorflow(tmp_path):
    settings = SMALL | {"max_steps": 12, "batch_tokens": 200, "copying": 0.1, "hide": 0.1}
    largest_difference, stages, translation = run_on_jax(f"""
import numpy as np, os, signal
from spiral_keras.listener import Listener
from spiral_keras.training.history import read_history

class Interrupter(Listener):
    def progress(self, task, done, total, detail=""):
        if task == "Training" and done == 5:
            signal.raise_signal(signal.SIGINT)

def train(name, listener=None):
    corpus, valid = (read_corpus(x, limit=60) for x in ("toy", "toy:valid"))
    directory = os.path.join({str(tmp_path)!r}, name)
    return spiral_keras.train(corpus, valid, out=directory, listener=listener, **{settings})

try:
    train("resumed", Interrupter())
    raise SystemExit("the run was not interrupted")
except KeyboardInterrupt:
    resumed, whole = train("resumed"), train("whole")
pairs = zip(resumed.network.get_weights(), whole.network.get_weights())
print(json.dumps([
    max(float(np.abs(first - second).max()) for first, second in pairs),
    [row["stage"] for row in read_history(whole.directory)],
    whole.translate({SENTENCE!r}, search="l2r", beam=1).text,
]))
""")
    assert largest_difference == 0
    assert stages == [1, 2]
    model = spiral_keras.load(tmp_path / "whole")
    assert model.translate(SENTENCE, search="l2r", beam=1).text == translation


@pytest.mark.slow
def test_make_dataset_fit_and_the_server_work_and_tf_config_is_refused():
    losses, is_reshuffled, translation, error = run_on_jax(f"""
import os
from spiral_keras.web.app import create_app
from spiral_keras.web.service import TranslationService

model = spiral_keras.load({str(MODELS / "unidet.format-2")!r})
corpus = read_corpus("toy", limit=40)
dataset = spiral_keras.make_dataset(zip(corpus.sources, corpus.targets), model, batch_tokens=300)
first, second = ([batch["source"].tolist() for batch in dataset] for _ in range(2))
client = create_app({{"unidet": TranslationService(model)}}).test_client()
response = client.post("/translate", json={{"text": {SENTENCE!r}}})
model.network.compile("adam")
losses = model.network.fit(dataset, epochs=3, verbose=0).history["loss"]
os.environ["TF_CONFIG"] = "{{}}"
try:
    spiral_keras.train(corpus, max_steps=1)
except spiral_keras.UserError as error:
    print(json.dumps([losses, first != second, response.json["translation"], str(error)]))
""")
    assert losses[-1] < losses[0]
    assert is_reshuffled
    assert translation == spiral_keras.load(MODELS / "unidet.format-2").translate(SENTENCE).text
    assert "TF_CONFIG" in error and "needs the TensorFlow backend" in error


@pytest.mark.parametrize(
    ("backend", "arguments", "message"),
    [
        ("torch", ["translate", SENTENCE], "'torch' is not supported; set KERAS_BACKEND to"),
        ("jax", ["exercise", "check", "."], "exercise check needs the TensorFlow backend"),
    ],
)
def test_an_unusable_backend_gets_one_line(backend, arguments, message):
    process = run_cli(*arguments, env=os.environ | {"KERAS_BACKEND": backend})
    assert process.returncode == 1
    assert message in process.stderr and len(process.stderr.splitlines()) == 1


def test_the_portable_commands_import_no_unix_only_module():
    package = ROOT / "spiral_keras"
    paths = [path for path in package.rglob("*.py") if path != package / "exercises" / "worker.py"]
    imported = set()
    for path in paths:
        for line in path.read_text("utf-8").splitlines():
            words = line.split()
            if words[:1] in (["import"], ["from"]) and len(words) > 1:
                imported.add(words[1])
    assert "signal" in imported
    assert not imported & {"fcntl", "resource", "termios", "pwd", "grp", "pty", "tty"}
    assert "spiral_keras.exercises.worker" not in imported
