"""The command line as a whole: startup, input and output streams, and error messages."""

import gzip
import json
import shlex
import subprocess
import sys
import threading

import pytest
from conftest import MODELS, ROOT, SMALL, command_line, run_cli, set_options

from spiral_keras.data.toy import generate_toy_corpus

SOURCES, TARGETS = generate_toy_corpus("test")
TRANSLATE_SPIRAL = ("translate", "--model", MODELS / "spiral")
TRANSLATE_L2R = ("translate", "--model", MODELS / "l2r")
TRAINING_LOG_PREFIXES = (
    "Read", "  de:", "  en:", "Device: ", "Training", "Step", "Stage 2", "Choosing", "Tokeni",
    "Learning",
)  # fmt: skip
SUBPROCESS_TIMEOUT_SECONDS = 300


def test_importing_the_commands_loads_no_numerical_library():
    code = (
        "import sys, spiral_keras.commands; "
        "print({'tensorflow', 'numpy', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


@pytest.mark.slow
def test_train_prints_a_translate_command_that_works(tmp_path):
    (tmp_path / "mine.de").write_text("\n".join(f"[bold]{text}" for text in SOURCES), "utf-8")
    (tmp_path / "mine.en.gz").write_bytes(gzip.compress("\n".join(TARGETS).encode()))
    training = run_cli(
        "train", "--data=mine", "--pair=de-en", "--max-steps=8", *set_options(SMALL), cwd=tmp_path
    )
    assert training.returncode == 0, training.stderr
    assert f"de: [bold]{SOURCES[0]}" in training.stderr  # Not interpreted as terminal markup.
    for line in training.stderr.splitlines():  # TensorFlow's own log must not appear.
        assert line.startswith(TRAINING_LOG_PREFIXES), training.stderr

    suggested_command = shlex.split(training.stdout.splitlines()[-1])
    translation = subprocess.run(suggested_command, capture_output=True, text=True, cwd=tmp_path)
    assert translation.stderr.startswith("Device: ")
    assert translation.stderr.count("\n") == 1
    assert "[EOL]" in translation.stdout.splitlines()[1]


@pytest.mark.slow
def test_each_line_of_stdin_produces_one_output_line(translator):
    lines = [
        SOURCES[0],
        "",
        SOURCES[1].replace(" ", "\u2028", 1),
        " \t",
        SOURCES[2].replace(" ", "\f"),
    ]
    process = run_cli(*TRANSLATE_L2R, input="\ufeff" + "\r\n".join(lines), encoding="utf-8")
    translations = translator("l2r").translate_all(SOURCES[:3])
    assert process.stdout == "\n\n".join(translation.text for translation in translations) + "\n"


def test_translate_reads_input_and_constraint_files_and_writes_json(cli, tmp_path):
    (tmp_path / "in").write_text(f"{SOURCES[0]}\n\n{SOURCES[1]}\n", "cp1252")
    (tmp_path / "starts").write_text("großartig\n\n\n", "cp1252")
    file_options = ("--input=in", "--starts=starts", "--output=out", "--encoding=cp1252")
    exit_code, stdout, _ = cli(*TRANSLATE_SPIRAL, *file_options, "--json", "--n-best=2", "--trace")
    assert (exit_code, stdout) == (0, "")

    output_lines = (tmp_path / "out").read_text("utf-8").splitlines()
    constrained, blank, unconstrained = map(json.loads, output_lines)
    assert blank["translation"] == ""
    assert unconstrained["source"] == SOURCES[1]
    candidates = constrained["candidates"]
    assert ["großartig" in candidate["text"] for candidate in candidates] == [True, True]
    assert candidates[0]["steps"][0]["side"] == "start"


def test_n_best_output_is_numbered_and_an_overlong_sentence_is_noted(cli):
    paragraph = " ".join(SOURCES[:40])
    long_sentence = paragraph.replace(".", ",")
    exit_code, stdout, stderr = cli(*TRANSLATE_L2R, paragraph, long_sentence, "3)", "--n-best=2")
    assert exit_code == 0
    assert [line.split("\t")[0] for line in stdout.splitlines()] == ["1", "1", "2", "2", "3"]
    assert stdout.endswith("3\t0.0000\t3)\n")
    [_, note] = stderr.splitlines()
    assert note.startswith("Line 2 is too long")


def test_json_traces_describe_split_and_copied_lines(cli):
    _, stdout, _ = cli(*TRANSLATE_L2R, " ".join(SOURCES[:2]), "1 + 1", "--json", "--trace")
    split_line, copied_line = map(json.loads, stdout.splitlines())
    assert (split_line["sentences"], split_line["parts"]) == (SOURCES[:2], 1)
    [candidate] = split_line["candidates"]
    assert (candidate["search"], candidate["trace"].count("[EOR]")) == ("l2r+l2r", 2)
    assert copied_line["translation"] == "1 + 1"
    [candidate] = copied_line["candidates"]
    assert (candidate["search"], candidate["trace"]) == ("copy", "1 + 1")


def test_a_word_that_names_a_directory_is_translated(cli, tmp_path, translator):
    (tmp_path / "Buch").mkdir()
    exit_code, stdout, _ = cli(*TRANSLATE_L2R, "Buch")
    assert (exit_code, stdout) == (0, translator("l2r").translate("Buch").text + "\n")


@pytest.mark.slow
def test_piped_input_is_answered_line_by_line_until_sigterm(translator):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_line(*TRANSLATE_L2R), encoding="utf-8", **pipes) as process:
        watchdog = threading.Timer(SUBPROCESS_TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            for line in (SOURCES[0], "", "17", " ".join(SOURCES[1:3])):
                print(line, file=process.stdin, flush=True)
                assert process.stdout.readline() == translator("l2r").translate(line).text + "\n"
            process.terminate()
            assert process.wait() == 130, process.stderr.read()
        finally:
            watchdog.cancel()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("train", "--data=nowhere"), "nowhere"),
        (("train", "--data=uneven", "--pair=de-en"), "uneven"),
        (("train", "--arch=gpt"), "--arch"),
        (("train", "--set=dropout"), "NAME=VALUE"),
        (("train", "--set=out=x"), "no setting"),
        (("train", "--out", MODELS / "l2r"), "already holds a model"),
        (("train", "--out=uneven.de"), "is a file"),
        (("train", "--from=nowhere"), "not a model directory"),
        (("translate", "--bogus"), "No such option"),
        (("translate", "Hallo", "--model=nowhere"), "does not exist"),
        ((*TRANSLATE_L2R, "Hallo", "--search=r2l"), "no search r2l"),
        ((*TRANSLATE_L2R, "uneven.de", "--output=uneven.en"), "--input uneven.de"),
        ((*TRANSLATE_L2R, "Hallo", "./uneven.de"), "--input ./uneven.de"),
        (("inspect", "uneven.de", "--output=a.html"), "uneven.de is a file"),
        ((*TRANSLATE_L2R, "--input=nowhere"), "nowhere"),
        ((*TRANSLATE_L2R, "--input=latin"), "line 2: not UTF-8"),
        ((*TRANSLATE_L2R, "--input=uneven.de", "--output=./uneven.de"), "would destroy"),
        ((*TRANSLATE_L2R, "Hallo", "--output", MODELS / "l2r" / "weights.npz"), "would destroy"),
        ((*TRANSLATE_L2R, "Hallo", "--output=nowhere/out"), "cannot write"),
        ((*TRANSLATE_L2R, "Hallo", "--beam=0", "--output=uneven.en"), "beam"),
        ((*TRANSLATE_SPIRAL, "--input=uneven.de", "--starts=uneven.en"), "uneven.en ends after 1"),
        (("evaluate", "--model", MODELS / "l2r"), "--data"),
        (("compare", MODELS / "l2r", "--data=toy"), "two or more"),
        (("compare", "--demo", "--data=toy"), "--demo cannot be combined"),
        (("compare", "--demo", "--report=uneven.en"), "must end in .html"),
        (("serve", *["--model=x"] * 5), "at most 4 models"),
        (("serve", "--host= "), "--host is blank"),
    ],
)
def test_a_user_error_prints_one_line_and_changes_no_file(
    cli, tmp_path, arguments, expected_message
):
    files = {"uneven.de": b"eins\nzwei\n", "uneven.en": b"one\n", "latin": b"gut\ngr\xfcn\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    exit_code, stdout, stderr = cli(*arguments)
    [error_line] = [line for line in stderr.splitlines() if not line.startswith("Device")]
    assert exit_code != 0
    assert stdout == ""
    assert error_line.startswith("Error: ")
    assert expected_message in error_line
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
