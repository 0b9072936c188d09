"""A worker's input and output.

A job is a dictionary of file paths and hyperparameters. A worker reads it from one JSON file and
writes its result to another, so that no process imports both PyTorch and TensorFlow.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sentencepiece

Job = dict[str, Any]
Result = dict[str, Any]

SPECIAL_TOKEN_COUNT = 4
CALIBRATION_ITERATIONS = 3


def run_worker(run_job: Callable[[Job], Result]) -> None:
    """Call `run_job` as the entry point of `python -m WORKER JOB_PATH RESULT_PATH`."""
    job_path, result_path = map(Path, sys.argv[1:])
    result = run_job(json.loads(job_path.read_text("utf-8")))
    result_path.write_text(json.dumps(result), "utf-8")


def read_lines(path: str | Path) -> list[str]:
    """Read a UTF-8 file with one sentence per line."""
    return Path(path).read_text("utf-8").removesuffix("\n").split("\n")


def load_tokenizer(job: Job) -> sentencepiece.SentencePieceProcessor:
    """Load the SentencePiece model that all toolkits share."""
    return sentencepiece.SentencePieceProcessor(model_file=str(job["tokenizer"]))


def write_vocabulary(job: Job) -> str:
    """Write the vocabulary and return its path. Each toolkit adds its own special tokens."""
    tokenizer = load_tokenizer(job)
    pieces = tokenizer.id_to_piece(list(range(SPECIAL_TOKEN_COUNT, len(tokenizer))))
    path = Path(job["work_directory"]) / "vocabulary.txt"
    path.write_text("\n".join(pieces) + "\n", "utf-8")
    return str(path)


def calibrate_batch_size(job: Job, count_batches: Callable[[int], int]) -> int:
    """Return the padded batch size at which a batch has `batch_tokens` non-padding target tokens.

    Args:
        job: The job.
        count_batches: Maps a toolkit's batch size to its number of batches per epoch.
    """
    targets = load_tokenizer(job).encode(read_lines(job["train_target"]))
    token_count = sum(len(target) + 1 for target in targets)
    expected_batch_count = max(token_count / job["batch_tokens"], 1)
    batch_size = job["batch_tokens"]
    for _ in range(CALIBRATION_ITERATIONS):
        batch_size = round(batch_size * count_batches(batch_size) / expected_batch_count)
    return batch_size
