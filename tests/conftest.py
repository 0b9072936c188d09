"""Fixtures and helpers for all tests.

Tracing dominates the cost of the suite, so loaded models are shared through session fixtures. A
test must not modify a shared model, except with `monkeypatch`.
"""

import os
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import spiral_keras
from spiral_keras import backend

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "tests" / "models"
# Settings that train in seconds. Adam is faster to trace than Muon.
SMALL = {
    "width": 16,
    "layers": 1,
    "heads": 2,
    "feed_forward": 32,
    "lstm_width": 16,
    "vocabulary": 400,
    "optimizer": "adam",
    "fit_length": False,
}

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test processes run concurrently.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # The oneDNN kernels are slow to initialize.
# For networks this small, XLA's optimization passes take longer than the execution that they save.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
backend.configure_backend()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Return a function that copies a directory of tests/models and returns the copy's path."""
    return lambda name: shutil.copytree(MODELS / name, tmp_path_factory.mktemp("model") / name)


@pytest.fixture(scope="session")
def translator():
    """Return a function that maps a directory name in tests/models to its shared `Translator`."""
    return cache(lambda name: spiral_keras.load(MODELS / name))


@pytest.fixture(scope="session")
def bundled():
    """Return the shared `Translator` of the bundled model, from German to English."""
    return spiral_keras.load()


def command_line(*arguments):
    """Return the argument list that runs cli.py with `arguments`."""
    return [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]


def run_cli(*arguments, **options):
    """Run cli.py in a subprocess. `options` go to `subprocess.run`."""
    return subprocess.run(command_line(*arguments), capture_output=True, text=True, **options)


def set_options(settings):
    """Return one `--set` option for each item of `settings`."""
    return [f"--set={name}={value}" for name, value in settings.items()]


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Return a function that runs a command in this process, in `tmp_path`.

    The function returns the exit status, stdout and stderr.
    """
    from spiral_keras.commands import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["spiral-keras", *map(str, arguments)])
        capfd.readouterr()
        try:
            main()
            status = 0
        except SystemExit as error:
            status = error.code or 0
        return status, *capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    original_handler = signal.getsignal(signal.SIGTERM)
    yield run_command
    signal.signal(signal.SIGTERM, original_handler)


@pytest.fixture
def pretend_gpu(monkeypatch):
    """Make the backend report one float16 GPU. The computation still runs on the CPU."""
    monkeypatch.setattr(backend, "_hardware", backend.Hardware("pretend", 1, 1, "mixed_float16"))
