"""The handout: notebooks, starters, a guide and the library as a wheel."""

import jupytext
from nbformat.v4 import new_code_cell

from spiral_keras import __version__
from spiral_keras.errors import UserError
from spiral_keras.exercises import PACKAGE_DIRECTORY, TUTORIALS
from spiral_keras.exercises.starters import read_starters
from spiral_keras.exercises.wheel import build_wheel, read_project_metadata

WHEEL = f"spiral_keras-{__version__}-py3-none-any.whl"
FIRST_CELL = f'''\
# Installs the library if it is missing. On a hosted service, first upload the handout's .whl file.
import importlib.util
import subprocess
import sys
from pathlib import Path

if not importlib.util.find_spec("spiral_keras"):
    wheel_path = Path("{WHEEL}").absolute()
    if not wheel_path.is_file():
        raise SystemExit(f"Put {{wheel_path.name}} in {{wheel_path.parent}}, and rerun this cell.")
    command = [sys.executable, "-m", "pip", "install", "--quiet", wheel_path]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    importlib.invalidate_caches()

from spiral_keras.exercises import TUTORIALS

sys.path.append(str(TUTORIALS))  # The tutorials import `common` from this directory.'''


def build_handout() -> dict[str, bytes]:
    """Build the handout in memory.

    Returns:
        The content of each file, by its path relative to the handout directory.

    Raises:
        UserError: If the tutorials or the package's metadata are missing.
    """
    tutorial_paths = sorted(TUTORIALS.glob("[0-9][0-9]_*.py"))
    if not tutorial_paths:
        raise UserError(
            f"cannot build the notebooks: {TUTORIALS} contains no tutorials; restore that "
            "directory of the checkout, or reinstall spiral-keras"
        )
    project = read_project_metadata()
    template = (PACKAGE_DIRECTORY / "exercises" / "guide.md").read_text("utf-8")
    guide = template.format(wheel=WHEEL, requires_python=project.requires_python)
    files = {"README.md": guide.encode(), WHEEL: build_wheel(project)}
    for path in tutorial_paths:
        files[f"{path.stem}.ipynb"] = convert_to_notebook(path.read_text("utf-8"))
    for file_name, content in read_starters().items():
        files[f"work/{file_name}"] = content
    return files


def convert_to_notebook(script: str) -> bytes:
    """Convert a script with `# %%` cells to a notebook that begins with `FIRST_CELL`."""
    notebook = jupytext.reads(script, "py:percent")
    notebook.cells.insert(0, new_code_cell(FIRST_CELL))
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
    }
    return jupytext.writes(notebook, "ipynb").encode()
