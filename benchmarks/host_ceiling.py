"""Measure how many tokens per second the host can feed to a GPU.

    python benchmarks/host_ceiling.py [--data multi30k] [--steps 1600]

It runs the real trainer as on a GPU, with data augmentation, generation orders and all callbacks,
but with a network that computes almost nothing. The rate includes the start of each epoch.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import spiral_keras
from benchmarks.gpu_check import StepTimer
from spiral_keras.data.corpus import hold_out, read_corpus

SETTINGS = {
    "width": 2, "heads": 1, "layers": 1, "feed_forward": 1, "optimizer": "adam", "hide": 0.0,
    "batch_tokens": 8000, "top_starts": 0, "validate_every": 10**9, "half_precision": False,
}  # fmt: skip


def measure_tokens_per_second(data: str, steps: int) -> float:
    """Train the trivial network for `steps` steps, and time all but the first quarter."""
    hardware = spiral_keras.configure_backend()
    # These modules import Keras, which must be configured first.
    from keras import ops

    from spiral_keras.core.spiral import Transformer
    from spiral_keras.saving.model_directory import ModelArtifacts
    from spiral_keras.training.data_preparation import learn_tokenizers, prepare_data
    from spiral_keras.training.distribution import SingleDevice
    from spiral_keras.training.trainer import train_network

    class TrivialNetwork(Transformer):
        """Its loss depends on every weight and on the orders, but it runs no layer."""

        def call(self, batch: Any, training: bool = False) -> dict[str, Any]:
            return {"logits": ops.cast(batch["order"][:, 1:, None], "float32")}

        def compute_summed_losses(self, batch: Any, outputs: Any) -> tuple[Any, Any]:
            loss = sum(ops.sum(ops.square(weight)) for weight in self.trainable_weights)
            return loss, ops.sum(outputs["logits"])

    class TrivialArtifacts(ModelArtifacts):
        def create_network(self, **components: Any) -> Transformer:
            return TrivialNetwork(len(self.target.pieces), 2, depth=1, heads=1, feed_forward=1)

    corpus, validation_corpus = hold_out(read_corpus(data, pair="de-en"), seed=1)
    settings = spiral_keras.Settings().replace(max_steps=steps, **SETTINGS)
    tokenizers = learn_tokenizers(corpus, settings)
    timer = StepTimer()
    prepared = prepare_data(corpus, validation_corpus, tokenizers, settings, timer, None, False, [])
    with tempfile.TemporaryDirectory() as directory:
        context = train_network(
            TrivialArtifacts(prepared.config, *tokenizers),
            prepared.dataset,
            prepared.validation_dataset,
            Path(directory),
            dataclasses.replace(hardware, gpus=1),
            SingleDevice(),
            timer,
            augmenter=prepared.augmenter,
        )
    first_step, start_time = timer.records[len(timer.records) // 4]
    last_step, end_time = timer.records[-1]
    tokens_per_step = context.summary["tokens"] / context.summary["steps"]
    return tokens_per_step * (last_step - first_step) / (end_time - start_time)


@click.command(help=__doc__)
@click.option("--data", default="multi30k", help="A German-English corpus.")
@click.option("--steps", type=click.IntRange(min=8), default=1600)
def main(data: str, steps: int) -> None:
    click.echo(f"The host feeds {measure_tokens_per_second(data, steps):,.0f} target tokens/s.")


if __name__ == "__main__":
    main()
