"""`.keras` files: those that release 0.2.0 saved, and today's.

The files in tests/models/keras-0.2.0 are tiny networks with random weights. That release wrote them
with `model.save`, and expected.json has its outputs for `BATCH`.
"""

import json

import keras
import numpy as np
import pytest
from conftest import MODELS

import spiral_keras.layers  # noqa: F401
from spiral_keras.core.bidet import BiDeT
from spiral_keras.core.spiral import Spiral

RELEASED_FILES = MODELS / "keras-0.2.0"
BATCH = {
    "source": np.array([[4, 5, 6, 3]], "int32"),
    "target": np.array([[2, 7, 8, 9, 3]], "int32"),
    "order": np.array([[2, 1, 3, 4, 0]], "int32"),
}


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("name", ["spiral", "transformer", "unidet", "bidet", "functional"])
def test_a_released_file_gives_the_same_outputs_and_can_be_saved_again(name, tmp_path):
    expected = json.loads((RELEASED_FILES / "expected.json").read_text())[name]
    # The Functional model is built from the public layers, and takes directions as "order".
    batch = BATCH | {"order": BATCH["order"] % 2} if name == "functional" else BATCH
    released = keras.saving.load_model(RELEASED_FILES / f"{name}.keras")
    released.save(tmp_path / "again.keras")
    for model in (released, keras.saving.load_model(tmp_path / "again.keras")):
        outputs = model(batch)
        assert outputs.keys() == expected.keys()
        for key, values in expected.items():
            np.testing.assert_allclose(np.ravel(outputs[key]), values, atol=1e-4)


def test_a_released_file_keeps_its_optimizer_state():
    network = keras.saving.load_model(RELEASED_FILES / "spiral.keras")
    assert isinstance(network, Spiral)
    assert int(network.optimizer.iterations.numpy()) == 1
    assert any(np.any(variable.numpy()) for variable in network.optimizer.variables[2:])


@pytest.mark.parametrize(
    "create_network",
    [
        lambda: Spiral(10, [4], 0.5, width=4, depth=1, heads=2, feed_forward=4, neighbours=True),
        lambda: BiDeT(10, "honest", source_vocabulary=10, width=4, units=3, bridge=True),
    ],
)
def test_a_new_network_is_restored_with_its_config_and_outputs(create_network, tmp_path):
    network = create_network()
    network.save(tmp_path / "new.keras")
    restored = keras.saving.load_model(tmp_path / "new.keras")
    assert type(restored) is type(network)
    assert restored.get_config() == network.get_config()
    for key, values in network(BATCH).items():
        np.testing.assert_allclose(restored(BATCH)[key], values, atol=1e-6)
