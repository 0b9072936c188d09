"""No run may destroy a model, or another program's files."""

import json
import shutil

import pytest
from conftest import MODELS
from training_helpers import InterruptBeforeTraining, RecordingListener, train_toy_model

import spiral_keras
from spiral_keras import UserError
from spiral_keras.saving.config import ModelConfig
from spiral_keras.training import output_directory
from spiral_keras.training.output_directory import (
    STAGING_DIRECTORY,
    check_output_directory,
    find_default_directory,
    find_matching_run,
    lock_directory,
)
from spiral_keras.training.train import read_resumable_inputs


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def interrupted_overwrite(tmp_path_factory):
    """A UniDeT model that an l2r run was overwriting when it was interrupted at step 15."""
    directory = shutil.copytree(MODELS / "unidet", tmp_path_factory.mktemp("run") / "model")
    (directory / "tensorboard").mkdir()
    (directory / "tensorboard" / "events.out.tfevents.old").write_bytes(b"")
    with pytest.raises(KeyboardInterrupt):
        train_toy_model(directory, overwrite=True, listener=RecordingListener(15))
    return directory


@pytest.fixture
def directory(interrupted_overwrite, tmp_path):
    return shutil.copytree(interrupted_overwrite, tmp_path / "model")


def test_a_model_is_not_replaced_without_overwrite_or_by_a_failed_run(tiny_model):
    directory = tiny_model("unidet")
    with pytest.raises(UserError, match="already holds a model"):
        train_toy_model(directory)
    with pytest.raises(UserError, match="max_length"):
        train_toy_model(directory, overwrite=True, max_length=4)
    assert read_files(directory) == read_files(MODELS / "unidet")


def test_an_interrupted_overwrite_keeps_the_old_model(directory):
    assert read_files(directory) == read_files(MODELS / "unidet")
    assert spiral_keras.load(directory / STAGING_DIRECTORY).config.settings.arch == "l2r"


def test_an_overwrite_resumes_even_if_it_is_interrupted_while_replacing(directory, monkeypatch):
    def interrupt_copy(source, destination):
        raise KeyboardInterrupt

    listener = RecordingListener()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        copy_file = output_directory._copy_file
        actions = iter([copy_file, interrupt_copy])
        patch.setattr(output_directory, "_copy_file", lambda *paths: next(actions)(*paths))
        train_toy_model(directory, overwrite=True, listener=listener)
    assert f"Resuming {directory / STAGING_DIRECTORY} from step 10" in listener.text
    staged_weights = (directory / STAGING_DIRECTORY / "weights.npz").read_bytes()
    with pytest.raises(UserError, match="no config"):  # A mixture of two models never loads.
        spiral_keras.load(directory)

    model = train_toy_model(directory, overwrite=True, listener=listener)
    assert "from step 30" in listener.text
    assert model.directory == directory
    config = spiral_keras.load(directory).config
    assert config.finished and config.settings.arch == "l2r"
    assert (directory / "weights.npz").read_bytes() == staged_weights
    assert (directory / "expected.json").exists()  # It is not one of the model's files.
    assert not (directory / STAGING_DIRECTORY).exists()
    assert not (directory / "checkpoint.npz").exists()
    event_steps = sorted(int(path.suffix[1:]) for path in (directory / "tensorboard").iterdir())
    assert event_steps == [10, 20, 30]


def test_a_different_run_restarts_the_staged_run_and_keeps_the_old_model(directory):
    with pytest.raises(KeyboardInterrupt):
        train_toy_model(directory, overwrite=True, seed=2, listener=InterruptBeforeTraining())
    assert read_files(directory) == read_files(MODELS / "unidet")
    assert not (directory / STAGING_DIRECTORY / "checkpoint.npz").exists()
    assert ModelConfig.read(directory / STAGING_DIRECTORY).settings.seed == 2


def test_an_unfinished_run_is_kept_until_its_replacement_is_complete(directory):
    run_directory = directory / STAGING_DIRECTORY
    files = read_files(run_directory)
    with pytest.raises(UserError, match=r"dropout was 0\.1, is 0\.3"):
        train_toy_model(run_directory, dropout=0.3)
    with pytest.raises(KeyboardInterrupt):
        train_toy_model(
            run_directory, dropout=0.3, overwrite=True, listener=InterruptBeforeTraining()
        )
    assert read_files(run_directory) == files


def test_a_damaged_checkpoint_is_restarted_only_with_overwrite(directory):
    run_directory = directory / STAGING_DIRECTORY
    config = ModelConfig.read(run_directory)
    assert find_matching_run(run_directory, config.settings, "other data", overwrite=True) is None
    assert read_resumable_inputs(run_directory, config, overwrite=True) is not None

    checkpoint = run_directory / "checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    with pytest.raises(UserError, match=r"damaged.*add --overwrite"):
        train_toy_model(run_directory)
    assert read_resumable_inputs(run_directory, config, overwrite=True) is None


@pytest.mark.parametrize("name", ["config.json", "history.csv"])
def test_another_programs_files_are_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=r"choose another --out$"):
        train_toy_model(tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


def test_the_lock_excludes_a_second_run_and_leaves_no_file(tmp_path):
    with lock_directory(tmp_path), pytest.raises(UserError, match="another process"):
        train_toy_model(tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_default_directory_is_new_unless_it_holds_the_same_run(
    tiny_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    directory = tiny_model("l2r").rename(tmp_path / "runs" / "toy")
    config = ModelConfig.read(directory)
    assert find_default_directory("toy", config.settings, config.fingerprint).name == "toy-2"
    content = json.loads((directory / "config.json").read_text("utf-8"))
    (directory / "config.json").write_text(json.dumps(content | {"finished": False}))
    assert find_default_directory("toy", config.settings, config.fingerprint).name == "toy"
    assert find_default_directory("toy", config.settings, "other data").name == "toy-2"


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "\x7f not JSON",
        lambda text: text.replace('"l2r"', '"gpt"'),
    ],
)
def test_overwrite_may_replace_a_damaged_config(tiny_model, damage):
    path = tiny_model("l2r") / "config.json"
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    with pytest.raises(UserError, match="add --overwrite"):
        check_output_directory(path.parent, overwrite=False)
    assert check_output_directory(path.parent, overwrite=True) is None


@pytest.mark.parametrize("text", ['{"model_type": "llama"}', "[]", '// Mine\n{"port": 1}'])
def test_another_programs_config_does_not_count_as_damaged(tmp_path, text):
    for name in ("config.json", "weights.npz", "tokenizer.model"):
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=r"choose another --out$"):
        check_output_directory(tmp_path, overwrite=True)
