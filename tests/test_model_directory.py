"""Loading a model directory: earlier formats, damaged files and untrusted content."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from conftest import MODELS

import spiral_keras
from spiral_keras import UserError
from spiral_keras.files import write_atomically
from spiral_keras.saving.config import FORMAT_VERSION, ModelConfig
from spiral_keras.saving.weights import get_weights

FORMAT_1_MODELS = ["spiral", "l2r", "r2l", "unidet", "bidet", "bidet-words"]
FORMAT_2_MODELS = [f"{name}.format-2" for name in [*FORMAT_1_MODELS, "both-ways"]]

# The attribute path of each layer or weight, then its name in format 2 and in format 1. A row that
# ends in a dot is a prefix. {stack} is "encoder" or "decoder", and {index} is 0 or 1.
WEIGHT_NAME_TABLE = """
embedding.embeddings embedding.embeddings embedding.table
source_embedding.embeddings source_embedding.embeddings source_embedding.table
{stack}.position_bias.table.embeddings {stack}.positions.table.embeddings {stack}.positions.table
{stack}.norm. {stack}.norm. {stack}.norm.
{block}.self_attention.norm. {block}.attention.norm. {stack}.attention.0.norm.
{block}.self_attention.qkv_dense. {block}.attention.project. {stack}.attention.0.query_key_value.
{block}.self_attention.output_dense. {block}.attention.join. {stack}.attention.0.join.
{cross}.norm. {cross}.norm. decoder.cross_attention.0.norm.
{cross}.query_dense. {cross}.project. decoder.cross_attention.0.query.
{cross}.key_value_dense. {cross}.project_source. decoder.cross_attention.0.key_value.
{cross}.output_dense. {cross}.join. decoder.cross_attention.0.join.
{block}.feed_forward_norm. {block}.norm. {stack}.feed_forward.0.norm.
{block}.intermediate_dense. {block}.widen. {stack}.feed_forward.0.widen.
{block}.output_dense. {block}.narrow. {stack}.feed_forward.0.narrow.
direction_embedding.table.embeddings direction.table.embeddings direction.table
adjacent_projection. neighbour. neighbour.
start_head.projection.kernel head.inner.kernel head.inner.kernel
start_head.projection.bias head.inner.bias head.inner_bias
start_head.bias head.bias head.bias
encoder.forward_layer. encoder.forward_layer. encoder.lstm.forward_layer.
encoder.backward_layer. encoder.backward_layer. encoder.lstm.backward_layer.
bridges.{index}. bridges.{index}. decoders.{index}.mix.
decoder.lstms.{index}. decoder.lstms.{index}. decoders.{index}.lstm.
decoder.cell. decoder.cell. decoders.0.lstm.cell.
output_projection.kernel classifier.kernel halves
"""


def get_stored_name(attribute_path, version):
    """Look a weight up in `WEIGHT_NAME_TABLE`, which is independent of the migrations."""
    for index, stack in enumerate(["encoder", "decoder"]):
        table = WEIGHT_NAME_TABLE.format(
            index=index,
            stack=stack,
            block=f"{stack}.blocks.0",
            cross="decoder.blocks.0.cross_attention",
        )
        for line in table.strip().splitlines():
            prefix, format_2_prefix, format_1_prefix = line.split()
            if attribute_path.startswith(prefix):
                stored_prefix = format_1_prefix if version == 1 else format_2_prefix
                return stored_prefix + attribute_path.removeprefix(prefix)
    raise KeyError(attribute_path)


def get_attribute(network, attribute_path):
    value = network
    for name in attribute_path.split("."):
        value = value[int(name)] if name.isdecimal() else getattr(value, name)
    return value


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def update_config(directory, settings=None, **fields):
    """Set `settings` and top-level `fields` in config.json. A field that is None is deleted."""
    config = read_json(directory / "config.json") | fields
    config["settings"] |= settings or {}
    config = {name: value for name, value in config.items() if value is not None}
    (directory / "config.json").write_text(json.dumps(config))


def update_weight(directory, name, array):
    """Replace an array in weights.npz, or delete it if `array` is None."""
    arrays = dict(np.load(directory / "weights.npz"))
    del arrays[name]
    if array is not None:
        arrays[name] = array
    np.savez(directory / "weights.npz", **arrays)


def replace_with_symlink(directory, name):
    path = directory / name
    path.symlink_to(path.rename(directory.parent / "link-target"))


def truncate_file(directory, name):
    content = (directory / name).read_bytes()
    (directory / name).write_bytes(content[: len(content) // 2])


@pytest.mark.parametrize(
    "name",
    # Other tests have traced the searches of the format 1 models. Those of format 2 cost more.
    [*FORMAT_1_MODELS, *(pytest.param(name, marks=pytest.mark.slow) for name in FORMAT_2_MODELS)],
)
def test_saved_model_reproduces_its_recorded_translations(translator, name):
    expected = read_json(MODELS / name / "expected.json")
    # For a spiral model, format 1's release recorded the better result of these two searches.
    searches = ["ensemble", "spiral"] if name == "spiral" else [None]
    results = [translator(name).translate_all(list(expected), search=search) for search in searches]
    for index, (source, text) in enumerate(expected.items()):
        assert text in [translations[index].text for translations in results], source


def test_every_saved_model_is_tested():
    names = {path.parent.name for path in MODELS.glob("*/config.json")}
    assert names == {*FORMAT_1_MODELS, *FORMAT_2_MODELS}


@pytest.mark.parametrize("name", [*FORMAT_1_MODELS, *FORMAT_2_MODELS])
def test_each_stored_array_is_loaded_into_its_own_weight(translator, name):
    version = read_json(MODELS / name / "config.json")["version"]
    assert version == (1 if name in FORMAT_1_MODELS else 2)
    stored = dict(np.load(MODELS / name / "weights.npz"))
    # Format 1 has an LSTM network's output projection in one part per decoder.
    parts = []
    for key in sorted(key for key in stored if key.startswith("halves.")):
        parts.append(stored.pop(key).T if key.endswith(".table") else stored.pop(key))
    if parts:
        stored["halves"] = np.concatenate(parts)

    network = translator(name).network
    for path in get_weights(network):
        expected = stored.pop(get_stored_name(path, version))
        np.testing.assert_array_equal(get_attribute(network, path), expected, err_msg=path)
    assert not stored


@pytest.mark.parametrize("name", ["spiral", "bidet-words"])
def test_current_format_round_trips(name, tmp_path):
    original = spiral_keras.load(MODELS / name).artifacts
    original.save_config_and_tokenizers(tmp_path)
    original.save_weights(tmp_path)
    assert read_json(tmp_path / "config.json")["version"] == FORMAT_VERSION
    loaded = spiral_keras.load(tmp_path)
    assert loaded.config == original.config
    np.testing.assert_equal(get_weights(loaded.network), get_weights(original.network))


def test_format_2_model_that_rewrites_numbers_decodes_a_letterless_source(tiny_model):
    directory, source = tiny_model("l2r.format-2"), "2024-05-03"
    assert ModelConfig.read(directory).copies_letterless == [True, True]
    assert spiral_keras.load(directory).translate(source).text == source

    update_config(directory, {"keep_literals": False})
    model = spiral_keras.load(directory)
    assert model.config.copies_letterless == [False, False]
    best = model.translate(source).candidates[0]
    assert best.origin == "l2r"
    assert best.text != source


def test_format_2_model_of_a_paper_preset_still_copies_a_letterless_source(tiny_model):
    directory = tiny_model("l2r.format-2")
    update_config(directory, {"keep_literals": False, "tied": False, "neighbours": False})
    assert ModelConfig.read(directory).copies_letterless == [True, True]


DAMAGE_BY_MESSAGE = {
    "its format, 99, is newer than": partial(update_config, version=99),
    "this release, which does not know 'magic'": partial(update_config, settings={"magic": 1}),
    "did not write it": lambda directory: (directory / "config.json").write_text("{}"),
    "config.json is damaged: JSON": partial(truncate_file, name="config.json"),
    "config.json is damaged: Type": partial(update_config, languages=None),
    "length_ratio is out of range": partial(update_config, length_ratio=-1),
    "arch must be one of": partial(update_config, settings={"arch": "os.system"}),
    "too few parameters": partial(update_config, settings={"width": 4096, "layers": 48}),
    r"of shape \(32, 8\)": partial(update_config, settings={"feed_forward": 8}),
    "weights.npz is damaged": partial(truncate_file, name="weights.npz"),
    "weights.npz is missing": lambda directory: (directory / "weights.npz").unlink(),
    "start_head.bias is missing": partial(update_weight, name="head.bias", array=None),
    "must be finite": partial(update_weight, name="encoder.norm.scale", array=np.full(32, np.nan)),
    "tokenizer.model is damaged": partial(truncate_file, name="tokenizer.model"),
    "weights.npz is a link": partial(replace_with_symlink, name="weights.npz"),
    "tokenizer.model is a link": partial(replace_with_symlink, name="tokenizer.model"),
    "config.json is a link": partial(replace_with_symlink, name="config.json"),
}


@pytest.mark.parametrize("message", DAMAGE_BY_MESSAGE)
def test_damaged_directory_is_reported(tiny_model, message):
    directory = tiny_model("spiral")
    DAMAGE_BY_MESSAGE[message](directory)
    with pytest.raises(UserError, match=message):
        spiral_keras.load(directory)


@pytest.mark.parametrize("replaces_whole_file", [True, False])
def test_loading_runs_no_pickled_code(tiny_model, tmp_path, replaces_whole_file):
    marker_path = tmp_path / "marker"

    class CreatesMarkerWhenUnpickled:
        def __reduce__(self):
            return marker_path.touch, ()

    directory = tiny_model("spiral")
    if replaces_whole_file:
        (directory / "weights.npz").write_bytes(pickle.dumps(CreatesMarkerWhenUnpickled()))
    else:
        update_weight(directory, "head.bias", np.array([CreatesMarkerWhenUnpickled()]))
    with pytest.raises(UserError, match="damaged"):
        spiral_keras.load(directory)
    assert not marker_path.exists()


def test_failed_atomic_write_leaves_only_the_original_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("original")
    with pytest.raises(UserError, match="No space"), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert [child.read_text() for child in tmp_path.iterdir()] == ["original"]
