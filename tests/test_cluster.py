"""Data parallelism over two devices, and over two workers on the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import pytest
from conftest import ROOT, SMALL

import spiral_keras

pytestmark = pytest.mark.slow


def start_worker(output_directory, **variables):
    command = [sys.executable, ROOT / "tests" / "replica.py", output_directory, json.dumps(SMALL)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "2"} | variables
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    )


def check_two_replicas(processes, output_directory):
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    reports = [json.loads(stdout) for stdout, _ in outputs]

    shards = [set(map(tuple, shard)) for report in reports for shard in report["shards"]]
    assert len(shards) == 2
    assert min(map(len, shards)) > 50
    assert not shards[0] & shards[1]
    checksums = [checksum for report in reports for checksum in report["weight_checksums"]]
    assert checksums == [checksums[0]] * 2

    chief_report = reports[0]
    history = chief_report["history"]
    assert history[-1]["stage"] == 2
    assert history[-1]["valid_loss"] < history[0]["valid_loss"]
    assert 1.2 < chief_report["batches_per_step"] <= 2
    # The first step is skipped and halves the scale. The second applies two gradients of 2 / 2.
    assert chief_report["overflow"] == [[1, 2], [-1, 2]]
    assert spiral_keras.load(output_directory).config.finished


def test_two_devices(tmp_path):
    check_two_replicas([start_worker(tmp_path)], tmp_path)


def test_two_workers_of_which_only_the_chief_writes(tmp_path):
    address = ("127.0.0.1", 0)
    with socket.create_server(address) as first, socket.create_server(address) as second:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]
    processes = []
    for index in range(2):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        processes.append(start_worker(tmp_path / str(index), TF_CONFIG=json.dumps(config)))
    check_two_replicas(processes, tmp_path / "0")
    assert not (tmp_path / "1").exists()
