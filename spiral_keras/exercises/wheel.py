"""Repacking the running package as a wheel.

An installed package has no project to build from, so the wheel is written directly.
"""

import base64
import hashlib
import io
import tomllib
import zipfile
from importlib import metadata
from typing import NamedTuple

from spiral_keras import __version__
from spiral_keras.errors import UserError
from spiral_keras.exercises import PACKAGE_DIRECTORY, TUTORIALS

PROJECT_NAME = "spiral-keras"
PACKAGED_TUTORIALS = "spiral_keras/exercises/tutorials"


class ProjectMetadata(NamedTuple):
    """The supported Python versions, the dependency specifiers and the license's text."""

    requires_python: str
    requirements: list[str]
    license_text: str


def read_project_metadata() -> ProjectMetadata:
    """Read the metadata from the checkout's files, or else from the installed distribution.

    Raises:
        UserError: If the package is neither in a checkout nor installed.
    """
    root = PACKAGE_DIRECTORY.parent
    pyproject_path = root / "pyproject.toml"
    if pyproject_path.is_file():
        project = tomllib.loads(pyproject_path.read_text("utf-8")).get("project", {})
        if project.get("name") == PROJECT_NAME:
            lines = (root / "requirements.txt").read_text("utf-8").splitlines()
            requirements = [line for line in lines if line[:1].isalnum()]
            license_text = (root / "LICENSE").read_text("utf-8")
            return ProjectMetadata(project["requires-python"], requirements, license_text)

    try:
        distribution = metadata.distribution(PROJECT_NAME)
    except metadata.PackageNotFoundError:
        raise UserError(
            f"cannot build the handout's wheel: {root} has no pyproject.toml, and {PROJECT_NAME} "
            "is not installed"
        ) from None
    # setuptools puts the upper bound first. This restores the order of pyproject.toml.
    bounds = sorted(distribution.metadata["Requires-Python"].split(","), reverse=True)
    requirements = [line for line in distribution.requires or () if "extra ==" not in line]
    license_text = distribution.read_text("licenses/LICENSE") or ""
    return ProjectMetadata(",".join(bounds), requirements, license_text)


def build_wheel(project: ProjectMetadata) -> bytes:
    """Return a wheel of the package and the tutorials, with the metadata `project`."""
    files = _read_package_files()
    metadata_lines = [
        "Metadata-Version: 2.1",
        f"Name: {PROJECT_NAME}",
        f"Version: {__version__}",
        f"Requires-Python: {project.requires_python}",
        *(f"Requires-Dist: {requirement}" for requirement in project.requirements),
    ]
    dist_info_files = {
        "METADATA": "\n".join(metadata_lines) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nspiral-keras = spiral_keras.commands:main\n",
        "licenses/LICENSE": project.license_text,
    }
    dist_info = f"spiral_keras-{__version__}.dist-info"
    for name, text in dist_info_files.items():
        files[f"{dist_info}/{name}"] = text.encode()
    record_lines = [_format_record_line(name, content) for name, content in files.items()]
    record_lines.append(f"{dist_info}/RECORD,,\n")
    files[f"{dist_info}/RECORD"] = "".join(record_lines).encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _read_package_files() -> dict[str, bytes]:
    """Return the content of each file, by its path in the wheel."""
    paths = {}
    for path in PACKAGE_DIRECTORY.rglob("*"):
        name = path.relative_to(PACKAGE_DIRECTORY.parent).as_posix()
        if path.is_file() and "__pycache__" not in path.parts:
            paths[name] = path
    for path in TUTORIALS.glob("*.py"):
        paths[f"{PACKAGED_TUTORIALS}/{path.name}"] = path
    return {name: paths[name].read_bytes() for name in sorted(paths)}


def _format_record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"
