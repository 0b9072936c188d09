"""Time Spiral Keras and its peers, one after another, on the same training and decoding workload.

    python benchmarks/speed.py [--data multi30k] [--peer NAME]... [--json]

The peers are installed from PyPI on first use. The times are wall-clock times, so run nothing else.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import spiral_keras
from benchmarks import REPOSITORY_ROOT
from benchmarks.corpora import FILE_PREFIXES, QUARTER_PAIR_COUNT
from benchmarks.peers import jobs
from benchmarks.peers.environments import ENVIRONMENT_BY_PEER, run_peer
from benchmarks.peers.jobs import Job, Result
from benchmarks.time_to_bleu import compare_time_to_bleu
from spiral_keras.data.corpus import has_validation_split, read_corpus

RUNS_DIRECTORY = REPOSITORY_ROOT / "runs"
PEERS = tuple(ENVIRONMENT_BY_PEER)
ARCHITECTURES = ("l2r", "spiral")
SHARED_SETTINGS = {
    "layers": 3,
    "width": 128,
    "feed_forward": 256,
    "heads": 4,
    "dropout": 0.1,
    "label_smoothing": 0.1,
    "batch_tokens": 2000,
    "learning_rate": 0.004,
    "warmup_steps": 150,
    "beam": 5,
}
DECODING_OPTIONS = {"decode_batch_sizes": [32, 64, 128, 256], "repeats": 3}
JOEYNMT_DECODING_OPTIONS = {"decode_batch_sizes": [64], "repeats": 1}  # It is too slow for a sweep.
TABLE_COLUMNS = ("train_tokens_per_second", "decode_tokens_per_second", "output_tokens", "bleu")


def create_job(data: str, work_directory: Path, thread_count: int, limit: int | None) -> Job:
    """Write the corpus to `work_directory` as plain text, and return the job that refers to it.

    Args:
        data: A built-in dataset, or a directory with Multi30k's files.
        work_directory: The directory for the corpus, the models and the logs.
        thread_count: The number of threads that each toolkit may use.
        limit: The maximum number of pairs in each split.
    """
    job: Job = {
        **SHARED_SETTINGS,
        "work_directory": work_directory,
        "threads": thread_count,
        # Our left-to-right run writes these two files, and the peers read them.
        "tokenizer": work_directory / "l2r" / "tokenizer.model",
        "weights": work_directory / "l2r" / "weights.npz",
    }
    for split, prefix in FILE_PREFIXES["multi30k"].items():
        location = data if has_validation_split(data) else Path(data, prefix)
        corpus = read_corpus(location, pair="de-en", split=split, limit=limit)
        sides = (("source", "de", corpus.sources), ("target", "en", corpus.targets))
        for side, language, lines in sides:
            path = work_directory / f"{split}.{language}"
            path.write_text("\n".join(lines) + "\n", "utf-8")
            job[f"{split}_{side}"] = path
    return job


def run_our_worker(task: str, job: Job) -> Result:
    """Run one of `speed_worker.TASKS` in a new process, as a command would run."""
    job_path = job["work_directory"] / "job.json"
    result_path = job["work_directory"] / "result.json"
    job_path.write_text(json.dumps(job | {"task": task, "settings": SHARED_SETTINGS}, default=str))
    variables = os.environ | {"OMP_NUM_THREADS": str(job["threads"]), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "benchmarks.speed_worker", job_path, result_path]
    subprocess.run(command, check=True, env=variables, cwd=REPOSITORY_ROOT)
    return json.loads(result_path.read_text())


def run_toolkits(job: Job, peers: tuple[str, ...], peers_directory: Path) -> dict[str, Result]:
    """Return the result of each of our `ARCHITECTURES` and of each peer, by name."""
    results = {}
    for arch in ARCHITECTURES:
        click.echo(f"Timing {arch}", err=True)
        our_job = job | DECODING_OPTIONS | {"arch": arch}
        results[arch] = run_our_worker("train", our_job) | run_our_worker("decode", our_job)
    for peer in peers:
        click.echo(f"Timing {peer}", err=True)
        options = JOEYNMT_DECODING_OPTIONS if peer == "joeynmt" else DECODING_OPTIONS
        results[peer] = run_peer(peer, job | options, peers_directory)
    return results


def summarize_result(result: Result, job: Job) -> Result:
    """Replace a worker's translations with their token count, throughput and BLEU."""
    translations = result["translations"]
    token_count = sum(len(tokens) + 1 for tokens in jobs.load_tokenizer(job).encode(translations))
    summary = {key: value for key, value in result.items() if key not in ("translations", "greedy")}
    return summary | {
        "output_tokens": token_count,
        "decode_tokens_per_second": token_count / result["decode_seconds"],
        "bleu": spiral_keras.score(translations, jobs.read_lines(job["test_target"])).bleu,
    }


def compute_ratios(summaries: dict[str, Result], peer: str) -> dict[str, float]:
    """Divide each of our throughputs by that of `peer`, if it has one."""
    ratios = {}
    for phase in ("train", "decode"):
        key = f"{phase}_tokens_per_second"
        if key in summaries[peer]:
            for arch in ARCHITECTURES:
                ratios[f"{phase}_{arch}"] = summaries[arch][key] / summaries[peer][key]
    return ratios


def build_report(results: dict[str, Result], job: Job) -> Result:
    """Convert the results of `run_toolkits` to the object that `--json` prints."""
    summaries = {name: summarize_result(result, job) for name, result in results.items()}
    report: Result = {
        "machine": f"{platform.platform()}, {job['threads']} threads",
        "raw": summaries,
    }
    for peer in PEERS:
        if peer in results:
            report[f"ratios_to_{peer}"] = compute_ratios(summaries, peer)
    if "ctranslate2" in results:
        pairs = list(zip(results["l2r"]["greedy"], results["ctranslate2"]["greedy"], strict=True))
        equal_count = sum(ours == theirs for ours, theirs in pairs)
        report["greedy_equal_to_ctranslate2"] = equal_count / len(pairs)
    return report


def measure_time_to_bleu(job: Job, peers_directory: Path) -> Result:
    """Run `compare_time_to_bleu` on the job's training set, with BLEU on its validation set."""
    job = job | {"test_source": job["valid_source"], "decode_batch_sizes": [128], "repeats": 1}
    references = jobs.read_lines(job["valid_target"])

    def add_bleu(result: Result) -> Result:
        return result | {"bleu": spiral_keras.score(result["translations"], references).bleu}

    run_our_worker("train-default", job | {"epochs": 1})  # Writes the tokenizer that Eole uses.
    return compare_time_to_bleu(
        lambda settings: add_bleu(run_peer("eole", job | settings, peers_directory)),
        lambda settings: add_bleu(run_our_worker("train-default", job | settings)),
    )


def print_report(report: Result) -> None:
    """Print one table row per toolkit, and then the ratios."""
    click.echo(" " * 12 + "".join(f"{column:>26}" for column in TABLE_COLUMNS))
    for name, summary in report["raw"].items():
        cells = [f"{summary[key]:,.1f}" if key in summary else "" for key in TABLE_COLUMNS]
        click.echo(f"{name:12}" + "".join(f"{cell:>26}" for cell in cells))
    for name, value in report.items():
        if name.startswith("ratios_to_"):
            ratios = ", ".join(f"{key} {ratio:.2f}" for key, ratio in value.items())
            click.echo(f"{name}: {ratios}")
        elif not isinstance(value, dict):
            click.echo(f"{name}: {value}")


@click.command(help=__doc__)
@click.option(
    "--data",
    default="multi30k",
    help="The built-in dataset, or a directory with Multi30k's train, val and test_2016_flickr.",
)
@click.option("--limit", type=click.IntRange(1), help="The maximum number of pairs in each split.")
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=os.cpu_count(), show_default=True)
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS), default=PEERS)
@click.option(
    "--peers-directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=RUNS_DIRECTORY / "peers",
    help="The directory of the peers' virtual environments. [default: runs/peers]",
)
@click.option(
    "--time-to-bleu",
    is_flag=True,
    help="Also tune Eole, and compare the training time to its best BLEU. This takes hours.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def main(
    data: str,
    limit: int | None,
    epochs: int,
    threads: int,
    peers: tuple[str, ...],
    peers_directory: Path,
    time_to_bleu: bool,
    as_json: bool,
) -> None:
    RUNS_DIRECTORY.mkdir(exist_ok=True)
    # The work directory is not deleted, because it has the peers' logs.
    work_directory = Path(tempfile.mkdtemp(prefix="speed-", dir=RUNS_DIRECTORY))
    try:
        job = create_job(data, work_directory, threads, limit) | {"epochs": epochs}
        report = build_report(run_toolkits(job, peers, peers_directory), job)
        if time_to_bleu:
            quarter_directory = work_directory / "quarter"
            quarter_directory.mkdir()
            job = create_job(data, quarter_directory, threads, limit or QUARTER_PAIR_COUNT)
            comparison = measure_time_to_bleu(job, peers_directory)
            report["time_to_bleu"] = comparison
            report.setdefault("ratios_to_eole", {})["time_to_bleu"] = comparison["ratio"]
    except (spiral_keras.UserError, RuntimeError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        print_report(report)


if __name__ == "__main__":
    main()
