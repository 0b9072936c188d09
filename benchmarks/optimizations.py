"""Measure the time that each optimization saves, by running with and without it.

    python benchmarks/optimizations.py training|search --model DIR [--model DIR]... [--corpora DIR]

For each German-English transformer, this times training steps or the beam search on Multi30k's
validation set. The times are CPU seconds on one thread, and the minimum of several rounds.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import spiral_keras
from benchmarks.corpora import corpora_option, read_split
from spiral_keras.backend import deterministic_graphs
from spiral_keras.data.corpus import Corpus


def time_workloads(
    workloads: Mapping[str, Callable[[], object]], round_count: int
) -> dict[str, float]:
    """Return the minimum CPU seconds of each workload, after one untimed call that traces it.

    The workloads are interleaved, so that a change in the machine's load affects all of them.
    """
    for run_workload in workloads.values():
        run_workload()
    min_seconds = dict.fromkeys(workloads, math.inf)
    for _ in range(round_count):
        for name, run_workload in workloads.items():
            start_time = time.process_time()
            run_workload()
            min_seconds[name] = min(min_seconds[name], time.process_time() - start_time)
    return min_seconds


def time_ablations(
    phase: str, model_directory: Path, corpus: Corpus, round_count: int
) -> dict[str, float]:
    """Time "training" or "search", by the name of the disabled optimization or "baseline".

    Raises:
        UserError: If the model cannot be loaded, or is not a transformer.
    """
    spiral_keras.configure_backend("general" if phase == "training" else "decoding")
    # These modules import TensorFlow, which must be configured first.
    from benchmarks.search_ablations import create_search_workloads
    from benchmarks.training_ablations import create_training_workloads

    translator = spiral_keras.load(model_directory)
    if translator.config.settings.is_recurrent:
        raise spiral_keras.UserError(f"--model {model_directory} is not a transformer")
    if phase == "search":
        return time_workloads(create_search_workloads(translator, corpus), round_count)
    with deterministic_graphs():  # As in `train`.
        return time_workloads(create_training_workloads(translator, corpus), round_count)


@click.command(help=__doc__)
@click.argument("phase", type=click.Choice(["training", "search"]))
@click.option("--model", "model_directories", multiple=True, required=True, type=Path)
@click.option("--limit", type=click.IntRange(1), default=300, show_default=True, help="Sentences.")
@click.option("--rounds", "round_count", type=click.IntRange(1), default=4, show_default=True)
@corpora_option
def main(
    phase: str,
    model_directories: tuple[Path, ...],
    limit: int,
    round_count: int,
    corpora_directory: Path | None,
) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        corpus = read_split("multi30k", "valid", corpora_directory, limit=limit)
        for directory in model_directories:
            seconds = time_ablations(phase, directory, corpus, round_count)
            baseline_seconds = seconds.pop("baseline")
            click.echo(f"{directory}: {baseline_seconds:.2f} s with all optimizations")
            for name, ablated_seconds in seconds.items():
                click.echo(f"  {name} saves {1 - baseline_seconds / ablated_seconds:.0%}")
    except spiral_keras.UserError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
