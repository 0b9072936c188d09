"""Aligned files, the options of `read_corpus`, and validation splits."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spiral_keras.commands.options import check_output_path
from spiral_keras.data.corpus import Corpus, has_validation_split, hold_out, read_corpus
from spiral_keras.data.glossary_files import read_glossary
from spiral_keras.errors import UserError
from spiral_keras.saving.config import ModelConfig


@pytest.fixture
def write_aligned_files(tmp_path):
    def write_files(german, english):
        (tmp_path / "train.de").write_bytes(german.encode())
        (tmp_path / "train.en.gz").write_bytes(gzip.compress(english.encode()))
        return tmp_path / "train"

    return write_files


def test_order_and_duplicates_are_preserved_and_empty_sides_are_counted(write_aligned_files):
    prefix = write_aligned_files("b\n\na\n\nc\nb\n", "B\nlost\nA\n\n\nB\n\n")
    expected = Corpus(
        str(prefix), ("de", "en"), ["b", "a", "b"], ["B", "A", "B"], {"with an empty side": 2}
    )
    assert read_corpus(prefix) == expected
    assert read_corpus(str(prefix), pair="en-de", limit=2).sources == ["B", "A"]


def test_unicode_line_separators_do_not_misalign_the_files(write_aligned_files):
    corpus = read_corpus(
        write_aligned_files('\ufeffa\u2028b\r\nc\x0cd\r\n"e\tf\rg', "A\nB\nC\n\n\n")
    )
    assert (corpus.sources, corpus.targets) == (["a b", "c d", '"e f g'], ["A", "B", "C"])


@pytest.mark.parametrize("limit", [None, 1])
def test_unequal_line_counts_are_rejected(write_aligned_files, limit):
    with pytest.raises(UserError, match=r"train\.de has 3 lines but .*train\.en\.gz has 2"):
        read_corpus(write_aligned_files("a\nb\nc\n", "A\nB\n"), limit=limit)


def test_a_trailing_blank_line_does_not_hide_a_missing_line(write_aligned_files):
    with pytest.raises(UserError, match=r"has 3 lines but .* has 2"):
        read_corpus(write_aligned_files("eins\nzwei\ndrei\n", "one\nthree\n \n"))


@pytest.mark.parametrize("suffixes", [("en.0", "en.1"), ("en1", "en2")])
def test_numbered_files_are_references_unless_an_unnumbered_file_exists(tmp_path, suffixes):
    texts = ["Sofa\n\nAuto\nZug\n", "sofa\nlost\ncar\ntrain\n", "couch\ngone\n\nrail\n"]
    for suffix, text in zip(("de", *suffixes), texts, strict=True):
        (tmp_path / f"test.{suffix}").write_text(text)
    corpus = read_corpus(tmp_path / "test", limit=2)
    assert (corpus.targets, corpus.more_references) == (["sofa", "car"], [["couch", ""]])
    (tmp_path / f"test.{suffixes[1]}").write_text("couch\n")
    with pytest.raises(UserError, match=r"has 4 lines but .* has 1"):
        read_corpus(tmp_path / "test")
    (tmp_path / "test.en").write_text(texts[1])
    assert read_corpus(tmp_path / "test").more_references == []


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ("the li@@ on sleeps", "subwords"),
        ("▁the ▁li on ▁sleeps", "subwords"),
        ("the li ##on sleeps", "subwords"),
        ("4 977 31 2", "token ids"),
        ("[4, 977, 2]", "token ids"),
    ],
)
def test_preprocessed_text_is_rejected_but_one_such_line_is_accepted(
    write_aligned_files, line, form
):
    with pytest.raises(UserError, match=f"already .*{form}.*raw text"):
        read_corpus(write_aligned_files("Löwe\n" * 20, f"{line}\n" * 20))
    assert len(read_corpus(write_aligned_files("Löwe\n" * 20, f"{line}\n" + "lion\n" * 19))) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pair": "de"}, "--pair takes two"),
        ({"pair": "de-de"}, "--pair takes two different"),
        ({"pair": "fr-en"}, r"there is no .*train\.fr,"),
        ({"columns": "1,2,3"}, "--columns takes two"),
        ({"limit": 0}, "--limit must be at least 1"),
        ({}, "has 1 lines but .* has 0"),
    ],
)
def test_invalid_options_are_rejected(write_aligned_files, options, message):
    with pytest.raises(UserError, match=message):
        read_corpus(write_aligned_files("a\n", "\n"), **options)


@pytest.mark.parametrize(
    "open_path",
    [
        read_corpus,
        ModelConfig.read,
        lambda path: read_glossary(path, ["de", "en"]),
        lambda path: check_output_path(path, []),
    ],
)
def test_an_inaccessible_path_is_not_reported_as_missing(open_path):
    with pytest.raises(UserError, match="name too long"):
        open_path(Path("a" * 5000))


def test_a_suffix_or_an_argument_selects_the_split_of_a_builtin_dataset():
    test = read_corpus("toy:test")
    assert test == read_corpus("toy", split="test") == read_corpus("toy:test", split="valid")
    assert len(test) == 300 and "synthetic" in test.name
    assert read_corpus("toy:test", pair="en-de").targets == test.sources
    with pytest.raises(UserError, match="no split 'dev'"):
        read_corpus("toy:dev")


def test_has_validation_split():
    assert all(map(has_validation_split, ["toy", "multi30k:train", "de-en.tgz"]))
    assert not any(map(has_validation_split, ["toy:valid", "data/train", "./toy", "pairs.csv"]))


def make_numbered_corpus(sources):
    targets = [str(number) for number in range(len(sources))]
    return Corpus(
        "numbers", ("de", "en"), sources, targets, {}, [[f"{number}!" for number in targets]]
    )


@settings(derandomize=True)
@given(st.lists(st.sampled_from("abcdef"), max_size=60), st.integers(0, 99))
def test_hold_out_loses_no_pair_and_shares_no_source(letters, seed):
    corpus = make_numbered_corpus([*letters, "a", "b"])
    train, valid = hold_out(corpus, seed)
    assert len(train) > 0 and len(valid) > 0
    assert not set(train.sources) & set(valid.sources)
    assert sorted(train.targets + valid.targets, key=int) == corpus.targets
    for part in (train, valid):
        assert part.sources == [corpus.sources[int(number)] for number in part.targets]
        assert part.more_references == [[f"{number}!" for number in part.targets]]


@pytest.mark.parametrize(("size", "expected_size"), [(2, 1), (400, 20), (30_000, 1000)])
def test_hold_out_size(size, expected_size):
    assert (
        len(hold_out(make_numbered_corpus([str(number) for number in range(size)]), 0)[1])
        == expected_size
    )


def test_hold_out_depends_only_on_its_seed():
    corpus = read_corpus("toy")
    assert hold_out(corpus, 1) == hold_out(corpus, 1) != hold_out(corpus, 2)


def test_hold_out_needs_two_sources():
    with pytest.raises(UserError, match="--valid"):
        hold_out(make_numbered_corpus(["a", "a"]), 0)


def test_reading_a_corpus_imports_no_large_library():
    script = (
        "import sys; from spiral_keras.data.corpus import read_corpus; read_corpus('toy'); "
        "print(*{'keras', 'numpy', 'tensorflow', 'pooch', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
