"""A program exits although a dataset is still prefetching."""

import subprocess
import sys

import pytest
from conftest import ROOT

PROGRAM = """
import gc, time
import numpy as np
from spiral_keras.core.dataset import ParallelDataset, RaggedTokenIds
from spiral_keras.core.pipeline import BatchSampler

def augment_slowly(examples, epoch):
    time.sleep(0.3)
    return examples

sentences = RaggedTokenIds.from_sequences([[2, 4, 3]])
examples = ParallelDataset(sentences, sentences, np.arange(1))
cycle = [iter(BatchSampler(examples, augment=augment_slowly).stream_batches())]
cycle.append(cycle)  # As after `fit`, only the interpreter's last collection frees the iterator.
print(next(cycle[0])["target"].numpy().tolist(), flush=True)
gc.disable()
del cycle
"""


@pytest.mark.slow
def test_a_program_exits_while_its_dataset_is_prefetching():
    command = [sys.executable, "-c", PROGRAM]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=90)
    assert (process.returncode, process.stdout) == (0, "[[2, 4, 3]]\n")
    assert "StopIteration" not in process.stderr
