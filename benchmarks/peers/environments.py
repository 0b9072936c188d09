"""Installing each peer into a virtual environment, and running its worker there."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import TextIO

from .jobs import Job, Result

PYTHON = "python3.12"  # The latest version for which pyonmttok, which Eole imports, has a build.
# The arguments of each `pip install` call, by environment. The toolkits are installed without their
# declared dependencies, most of which are for speech, plots and web servers.
PIP_ARGUMENTS = {
    "eole": [
        "torch==2.13.0",
        "--no-deps eole==0.6.4 torch-optimi==0.3.3",
        "aiohttp==3.14.5 configargparse==1.10.2 ctranslate2==4.9.5 huggingface_hub==2.9.0"
        " numpy==2.4.6 protobuf==7.36.2 pyahocorasick==2.3.1 pydantic==2.14.4 pyonmttok==1.38.1"
        " pyyaml==6.0.5 rapidfuzz==4.0.1 requests==2.34.2 rich==15.0.0 sacrebleu==2.6.0"
        " safetensors==0.8.0 sentencepiece==0.2.2 six==1.17.0 tensorboard==2.22.0"
        " tokenizers==1.0.1",
    ],
    "joeynmt": [
        "torch==2.13.0",
        "--no-deps joeynmt==2.3.0",
        "importlib_metadata==10.2.0 matplotlib==3.11.2 numpy==2.4.6 pyyaml==6.0.5 sacrebleu==2.6.0"
        " sentencepiece==0.2.0 setuptools<80 subword-nmt==0.3.8 tensorboard==2.22.0",
    ],
}
ENVIRONMENT_BY_PEER = {"eole": "eole", "joeynmt": "joeynmt", "ctranslate2": "eole"}


def run_peer(name: str, job: Job, peers_directory: Path) -> Result:
    """Run a peer's worker on `job`. The peer is installed on first use.

    Args:
        name: A key of `ENVIRONMENT_BY_PEER`.
        job: The worker's input. Its output is logged to NAME.log in the job's work directory.
        peers_directory: The directory of the virtual environments.

    Raises:
        RuntimeError: If the installation or the worker fails.
    """
    work_directory = Path(job["work_directory"]).resolve() / name
    work_directory.mkdir(parents=True, exist_ok=True)
    job_path = work_directory / "job.json"
    result_path = work_directory / "result.json"
    job_path.write_text(json.dumps(job | {"work_directory": work_directory}, default=str), "utf-8")
    variables = os.environ | {
        "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
        "PYTHONUTF8": "1",
        "OMP_NUM_THREADS": str(job["threads"]),
        "MKL_NUM_THREADS": str(job["threads"]),
        # glibc must retain freed memory, or PyTorch maps its large tensors again at every step.
        "MALLOC_MMAP_THRESHOLD_": str(2**30),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    with work_directory.with_suffix(".log").open("w", encoding="utf-8") as log:
        python = install_environment(peers_directory.resolve() / ENVIRONMENT_BY_PEER[name], log)
        module = f"peers.{name}_worker"
        _run_command([python, "-P", "-m", module, job_path, result_path], log, variables)
    return json.loads(result_path.read_text("utf-8"))


def install_environment(directory: Path, log: TextIO) -> Path:
    """Create the environment named by `directory` unless it is current, and return its Python.

    The manifest is written last, so an interrupted installation is repeated.

    Raises:
        RuntimeError: If `PYTHON` is not on the PATH, or if pip fails.
    """
    python = directory / "bin" / "python"
    manifest_path = directory / "installed.txt"
    pip_calls = PIP_ARGUMENTS[directory.name]
    if manifest_path.exists() and manifest_path.read_text().splitlines() == pip_calls:
        return python
    if not shutil.which(PYTHON):
        raise RuntimeError(f"the peers require {PYTHON}, which is not on the PATH")
    _run_command([PYTHON, "-m", "venv", "--clear", directory], log)
    for arguments in pip_calls:
        _run_command([python, "-m", "pip", "install", *arguments.split()], log)
    manifest_path.write_text("\n".join(pip_calls))
    return python


def _run_command(
    command: list[str | Path], log: TextIO, variables: dict[str, str] | None = None
) -> None:
    if subprocess.run(command, stdout=log, stderr=log, env=variables).returncode:
        raise RuntimeError(f"`{' '.join(map(str, command))}` failed; see {log.name}")
