"""Train and decode each architecture on the available device, and compare with the CPU.

    python benchmarks/gpu_check.py

It uses the backend in KERAS_BACKEND and the synthetic corpus, so it needs no download. Each model
has the default preset's size. A second process then decodes with the same weights on the CPU.
The exit status is 1 if a model did not learn or if the two devices disagree.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import spiral_keras
from spiral_keras.data.corpus import read_corpus
from spiral_keras.listener import Listener
from spiral_keras.settings import ARCHITECTURES
from spiral_keras.training.history import read_history

TEST_SENTENCE_COUNT = 128
MIN_EQUAL_FRACTION = 0.98
GPU_STEPS, CPU_STEPS = 1000, 100
# Validation translates nothing, so that the time goes to training and to the measured decoding.
COMMON_SETTINGS: dict[str, Any] = {
    "fit_length": False,
    "pick_by_bleu": False,
    "patience": 0,
    "top_starts": 0,
}


class StepTimer(Listener):
    """Records the time of each training step that is reported."""

    def __init__(self) -> None:
        self.records: list[tuple[float, float]] = []

    def progress(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        if task == "Training":
            self.records.append((done, time.perf_counter()))

    def compute_steps_per_second(self) -> float:
        """Return the median rate over ten spans of the run, which leaves compilation out."""
        records = self.records[:: max(len(self.records) // 10, 1)]
        return statistics.median(
            (last_step - step) / (end_time - start_time)
            for (step, start_time), (last_step, end_time) in pairwise(records)
        )


def train_model(directory: Path, steps: int, **settings: Any) -> dict[str, float]:
    """Train a model, and return its speed and its first and last validation loss."""
    timer = StepTimer()
    settings = COMMON_SETTINGS | settings
    model = spiral_keras.train(
        out=directory,
        preset="default",
        max_steps=steps,
        validate_every=steps // 2,
        listener=timer,
        **settings,
    )
    summary, history = model.config.summary, read_history(directory)
    return {
        "train_speed": summary["tokens"] / summary["steps"] * timer.compute_steps_per_second(),
        "first_loss": history[0]["valid_loss"],
        "last_loss": history[-1]["valid_loss"],
    }


def decode_test_set(directory: Path) -> dict[str, Any]:
    """Translate the test sentences twice, and time the second, compiled run."""
    corpus = read_corpus("toy:test", limit=TEST_SENTENCE_COUNT)
    model = spiral_keras.load(directory)
    model.translate_all(corpus.sources)
    start_time = time.perf_counter()
    translations = model.translate_all(corpus.sources)
    seconds = time.perf_counter() - start_time
    texts = [translation.text for translation in translations]
    token_count = sum(translation.candidates[0].step_count for translation in translations)
    bleu = spiral_keras.score(texts, corpus.targets).bleu
    return {"texts": texts, "decode_speed": token_count / seconds, "bleu": bleu}


def decode_on_cpu(root: Path, architectures: tuple[str, ...]) -> dict[str, Any]:
    """Run `decode_test_set` for each model in a process that sees no GPU."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, __file__, "--decode-only", str(root)]
    command += [f"--arch={arch}" for arch in architectures]
    return json.loads(subprocess.check_output(command, env=environment))


@click.command(help=__doc__)
@click.option("--arch", "architectures", multiple=True, default=ARCHITECTURES)
@click.option("--steps", type=click.IntRange(min=4), help="[default: 1000 on a GPU, else 100]")
@click.option("--decode-only", "model_root", type=Path, hidden=True)
def main(architectures: tuple[str, ...], steps: int | None, model_root: Path | None) -> None:
    if model_root:
        click.echo(json.dumps({arch: decode_test_set(model_root / arch) for arch in architectures}))
        return
    start_time = time.perf_counter()
    hardware = spiral_keras.configure_backend()
    steps = steps or (GPU_STEPS if hardware.gpus else CPU_STEPS)
    click.echo(f"Device: {hardware.name}, {hardware.precision}, {steps} steps per model")
    results: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        for arch in architectures:
            results[arch] = train_model(root / arch, steps, arch=arch) | decode_test_set(
                root / arch
            )
            click.echo(f"Finished {arch} after {time.perf_counter() - start_time:.0f} s", err=True)
        cpu_results = decode_on_cpu(root, architectures)

    click.echo(
        "| Model | Training, tokens/s | Loss | BLEU | Decoding, tokens/s | On the CPU | Equal |"
    )
    has_passed = True
    for arch, result in results.items():
        cpu_result = cpu_results[arch]
        equal_fraction = statistics.fmean(map(str.__eq__, result["texts"], cpu_result["texts"]))
        has_passed &= equal_fraction >= MIN_EQUAL_FRACTION
        has_passed &= result["last_loss"] <= result["first_loss"]
        click.echo(
            f"| {arch} | {result['train_speed']:,.0f} | {result['last_loss']:.2f} "
            f"| {result['bleu']:.1f} | {result['decode_speed']:,.0f} "
            f"| {cpu_result['decode_speed']:,.0f} | {equal_fraction:.1%} |"
        )
    click.echo(
        f"{'Passed' if has_passed else 'FAILED'} in {time.perf_counter() - start_time:.0f} s."
    )
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
