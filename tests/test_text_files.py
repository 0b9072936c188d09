"""Reading lines from plain files, gzipped files and pipes."""

import gzip
import io
import os

import pytest

from spiral_keras.data import text_files
from spiral_keras.data.text_files import read_lines
from spiral_keras.errors import UserError


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "content",
    ["a b\n\nü\n", "\ufeffa b\r\n\r\nü", "a b\r\rü\r", "a\u2028b\n\x0c\nü\n", "a\rb\n \nü\n"],
)
def test_lines_are_independent_of_line_endings_and_compression(tmp_path, content, suffix):
    path = tmp_path / f"text{suffix}"
    path.write_bytes(gzip.compress(content.encode()) if suffix else content.encode())
    assert list(read_lines(path)) == ["a b", "", "ü"]


def test_a_pipe_is_read_line_by_line_and_left_open():
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(read_descriptor, False)  # Reading ahead then fails rather than hangs.
    with (
        os.fdopen(read_descriptor, "rb") as pipe,
        os.fdopen(write_descriptor, "wb", buffering=0) as writer,
    ):
        lines = read_lines(pipe)
        for word in ("eins", "zwei"):
            writer.write(f"{word}\n".encode())
            assert next(lines) == word
        del lines
        assert not pipe.closed


@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1252", 5001), ("utf-16-le", 1), ("utf-16-be", 1)]
)
def test_a_legacy_encoding_requires_the_encoding_option(tmp_path, encoding, line):
    path = tmp_path / "old.de"
    path.write_bytes(("Hallo\n" * 5000 + "Tür\n").encode(encoding))
    with pytest.raises(UserError, match=rf"old\.de, line {line}: not UTF-8.*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, encoding))[-2:] == ["Hallo", "Tür"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_selects_utf_16(tmp_path, encoding):
    content = "\ufeffTür\r\n门\r\n".encode(encoding)
    for name, file_bytes in {"a.txt": content, "a.gz": gzip.compress(content)}.items():
        (tmp_path / name).write_bytes(file_bytes)
        assert list(read_lines(tmp_path / name)) == ["Tür", "门"]


def test_an_empty_input_has_no_lines():
    assert list(read_lines(io.BytesIO())) == []


def test_an_unknown_encoding_is_rejected():
    with pytest.raises(UserError, match="--encoding klingon is unknown"):
        list(read_lines(io.BytesIO(b"a"), "klingon"))


def test_a_line_over_the_length_limit_is_rejected():
    longest_line = b"a" * text_files.MAX_LINE_LENGTH
    assert len(next(read_lines(io.BytesIO(longest_line)))) == text_files.MAX_LINE_LENGTH
    with pytest.raises(UserError, match="line 2: over 1,000,000 characters"):
        list(read_lines(io.BytesIO(b"a\n" + longest_line + b"a\n")))


def test_unpacked_limit_is_checked_before_the_first_line(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"\n" * 1001))
    with pytest.raises(UserError, match="unpacks to more than the limit"):
        next(read_lines(tmp_path / "big.gz"))


def test_an_unreadable_file_is_reported_with_its_cause(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"Hallo\n" * 100)[:-10])
    for name, cause in [("cut.gz", "damaged"), ("missing", "No such file"), (".", "directory")]:
        with pytest.raises(UserError, match=f"cannot read .*{cause}"):
            list(read_lines(tmp_path / name))
