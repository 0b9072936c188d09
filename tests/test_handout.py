"""The handout is complete in a checkout without symbolic links, and in a wheel built from one."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from spiral_keras import UserError
from spiral_keras.exercises import handout

ROOT = Path(__file__).parents[1]
NOTEBOOK_NAMES = {f"{path.stem}.ipynb" for path in (ROOT / "tutorials").glob("[0-9][0-9]_*.py")}
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
MODIFIED_PYTHON_RANGE = ">=3.9,<3.99"


def copy_as_git_without_symlinks(source, destination):
    """With `core.symlinks=false`, Git writes a link as a text file that contains its target."""
    shutil.copytree(
        source, destination, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in list(destination.rglob("*")):
        if path.is_symlink():
            link_target = str(path.readlink())
            path.unlink()
            path.write_text(link_target)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project, with another `requires-python`."""
    directory = tmp_path / "checkout"
    for name in ("spiral_keras", "tutorials"):
        copy_as_git_without_symlinks(ROOT / name, directory / name)
    for name in ("requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, directory)
    pyproject = (ROOT / "pyproject.toml").read_text("utf-8")
    pyproject = pyproject.replace(PYPROJECT["project"]["requires-python"], MODIFIED_PYTHON_RANGE)
    (directory / "pyproject.toml").write_text(pyproject, "utf-8")
    return directory


def assert_complete_handout(import_directory, output_directory):
    output_directory.mkdir()
    command = [sys.executable, "-c", "from spiral_keras.commands import main; main()"]
    environment = os.environ | {"PYTHONPATH": str(import_directory)}
    subprocess.run(
        [*command, "exercise", "handout", "."], cwd=output_directory, env=environment, check=True
    )
    assert {path.name for path in output_directory.glob("*.ipynb")} == NOTEBOOK_NAMES != set()
    assert MODIFIED_PYTHON_RANGE in (output_directory / "README.md").read_text("utf-8")
    with zipfile.ZipFile(output_directory / handout.WHEEL) as wheel:
        assert "spiral_keras/exercises/tutorials/common.py" in wheel.namelist()
        (metadata_name,) = [name for name in wheel.namelist() if name.endswith("/METADATA")]
        assert f"Requires-Python: {MODIFIED_PYTHON_RANGE}\n" in wheel.read(metadata_name).decode()


def test_handout_from_a_checkout_without_symlinks(checkout, tmp_path):
    assert_complete_handout(checkout, tmp_path / "handout")


@pytest.mark.slow
def test_handout_from_a_wheel_of_a_checkout_without_symlinks(checkout, tmp_path):
    build_script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build_script], cwd=checkout, check=True)
    with zipfile.ZipFile(checkout / "dist" / handout.WHEEL) as wheel:
        wheel.extractall(tmp_path / "site")
    assert_complete_handout(tmp_path / "site", tmp_path / "handout")


def test_pyproject_lists_every_package():
    expected = {"spiral_keras.exercises.tutorials"}
    for path in (ROOT / "spiral_keras").rglob("*.py"):
        expected.add(".".join(path.parent.relative_to(ROOT).parts))
    assert expected == set(PYPROJECT["tool"]["setuptools"]["packages"])


def test_missing_tutorials_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(handout, "TUTORIALS", tmp_path)
    with pytest.raises(UserError, match="contains no tutorials"):
        handout.build_handout()
