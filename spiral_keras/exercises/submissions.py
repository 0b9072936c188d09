"""Finding each student's submission in a class directory, and the answer files in it."""

import dataclasses
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from spiral_keras.errors import UserError
from spiral_keras.exercises import TASKS
from spiral_keras.exercises.archives import (
    MAX_SOURCE_BYTES,
    MEBIBYTE,
    ArchiveError,
    ExtractionQuota,
    extract_sources,
)

FEEDBACK_SUFFIX = "-feedback"
MAX_ARCHIVE_DEPTH = 2  # A learning platform may wrap the student's archive in its own.
ARCHIVE_SUFFIX = re.compile(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", re.IGNORECASE)
# An installed or copied library has files that are named like tasks.
LIBRARY_DIRECTORIES = ("site-packages", "node_modules", "spiral_keras")


class AnswerFile(NamedTuple):
    """One copy of a task's file.

    Attributes:
        path: Its location on disk, which is temporary for a member of an archive.
        display_path: Its location relative to the class directory, for messages.
        content: Its bytes.
    """

    path: Path
    display_path: Path
    content: bytes


@dataclasses.dataclass
class Submission:
    """Everything that one student handed in.

    Attributes:
        student: The name of the directory, or of the archive without its suffix.
        answer_files: Every copy of each task's file, by task name.
        warnings: One message for each file or directory that could not be used.
    """

    student: str
    answer_files: dict[str, list[AnswerFile]] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def get_candidates(self, task_name: str) -> list[AnswerFile]:
        """Return the copies of a task's file, starting with the most complete.

        Completeness is estimated from the remaining `NotImplementedError` placeholders, which
        holds for the starters of any release. Ties go to the shallower path.
        """

        def get_sort_key(answer_file: AnswerFile) -> tuple[int, int, Path]:
            placeholder_count = answer_file.content.count(b"NotImplementedError")
            return placeholder_count, len(answer_file.display_path.parts), answer_file.display_path

        return sorted(self.answer_files.get(task_name, []), key=get_sort_key)

    def get_import_directories(self) -> list[Path]:
        """Return the directories of the most complete copies, so that answers can import them."""
        directories = [self.get_candidates(name)[0].path.parent for name in self.answer_files]
        return list(dict.fromkeys(directories))


def collect_submissions(
    class_directory: Path, extraction_directory: Path
) -> tuple[list[Submission], list[str]]:
    """Treat each directory and each archive in `class_directory` as one student's submission.

    A directory and an archive with the same name belong to the same student.

    Args:
        class_directory: The directory to search. It is not modified.
        extraction_directory: An existing temporary directory for the archives' contents.

    Returns:
        The submissions, sorted by student, and the names of the entries that belong to no student.

    Raises:
        UserError: If `class_directory` cannot be listed.
    """
    if class_directory.is_file():
        raise UserError(
            f"{class_directory} is a file; if it is an archive of the whole class, extract it"
        )
    try:
        entries = sorted(class_directory.iterdir())
    except OSError as error:
        raise UserError(
            f"cannot list the class directory {class_directory}: {error.strerror}"
        ) from error

    scanners: dict[str, _SubmissionScanner] = {}
    skipped_names = []
    for entry in entries:
        if _is_excluded(entry.name):
            continue
        is_directory = entry.is_dir()
        if is_directory and not entry.name.endswith(FEEDBACK_SUFFIX):
            student = entry.name
        elif ARCHIVE_SUFFIX.search(entry.name) and entry.is_file():
            student = ARCHIVE_SUFFIX.sub("", entry.name)
        else:
            skipped_names.append(entry.name)
            continue
        if student not in scanners:
            scanners[student] = _SubmissionScanner(Submission(student), extraction_directory)
        if is_directory:
            scanners[student].scan_directory(entry, Path(entry.name), archive_depth=0)
        else:
            scanners[student].scan_archive(entry, Path(entry.name), archive_depth=0)
    return [scanners[student].submission for student in sorted(scanners)], skipped_names


def _is_excluded(name: str) -> bool:
    """Whether `name` belongs to a tool, as `.git`, `__MACOSX` and `site-packages` do."""
    return name.startswith((".", "__")) or name in LIBRARY_DIRECTORIES


def _is_excluded_member(name: str) -> bool:
    """As `_is_excluded`, but retain the file that makes a student's directory a package."""
    return name != "__init__.py" and _is_excluded(name)


class _SubmissionScanner:
    """Adds the answer files in directories and archives to `submission`.

    In every method, `display_path` is the location relative to the class directory, and
    `archive_depth` is the number of archives that enclose it.
    """

    def __init__(self, submission: Submission, extraction_directory: Path) -> None:
        self.submission = submission
        self.extraction_directory = extraction_directory
        self.quota = ExtractionQuota()

    def scan_directory(self, root: Path, display_path: Path, archive_depth: int) -> None:
        def report_error(error: OSError) -> None:
            relative_path = Path(error.filename).relative_to(root)
            self.add_warning(display_path / relative_path, error.strerror)

        for directory, directory_names, file_names in root.walk(on_error=report_error):
            directory_names[:] = sorted(name for name in directory_names if not _is_excluded(name))
            for name in sorted(file_names):
                path = directory / name
                is_answer = path.suffix == ".py" and path.stem in TASKS
                if _is_excluded(name) or not (is_answer or ARCHIVE_SUFFIX.search(name)):
                    continue
                file_display_path = display_path / path.relative_to(root)
                if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
                    self.add_warning(file_display_path, "it links to a file outside the submission")
                elif not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises before 3.14.)
                    self.add_warning(file_display_path, "it is not a readable regular file")
                elif is_answer:
                    self.add_answer_file(path, file_display_path)
                else:
                    self.scan_archive(path, file_display_path, archive_depth)

    def scan_archive(self, path: Path, display_path: Path, archive_depth: int) -> None:
        if path.suffix.lower() != ".zip":
            self.add_warning(display_path, "only ZIP archives are supported; extract it first")
            return
        if archive_depth == MAX_ARCHIVE_DEPTH:
            self.add_warning(display_path, f"it is nested in {MAX_ARCHIVE_DEPTH} other archives")
            return
        output_directory = Path(tempfile.mkdtemp(dir=self.extraction_directory))
        try:
            warnings = extract_sources(path, output_directory, self.quota, _is_excluded_member)
        except ArchiveError as error:
            self.add_warning(display_path, str(error))
            return
        self.submission.warnings += [f"{display_path}: {warning}" for warning in warnings]
        self.scan_directory(output_directory, display_path, archive_depth + 1)

    def add_answer_file(self, path: Path, display_path: Path) -> None:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_SOURCE_BYTES + 1)
        except OSError as error:
            self.add_warning(display_path, error.strerror)
            return
        if len(content) > MAX_SOURCE_BYTES:
            self.add_warning(display_path, f"it is larger than {MAX_SOURCE_BYTES // MEBIBYTE} MiB")
            return
        copies = self.submission.answer_files.setdefault(path.stem, [])
        copies.append(AnswerFile(path, display_path, content))

    def add_warning(self, display_path: Path, cause: str | None) -> None:
        self.submission.warnings.append(f"{display_path} was skipped: {cause}")
