"""Word dropout corrupts the decoder's input in training, and nothing else."""

import numpy as np
import pytest
from networks import make_batch, random_network

from spiral_keras.settings import Settings
from spiral_keras.special_tokens import EOR, UNKNOWN
from spiral_keras.training.fused_layers import create_training_components


def test_word_dropout_replaces_subwords_in_training_only(monkeypatch):
    components = create_training_components(Settings("l2r", hide=0.2))
    network = random_network("l2r", components=components, dropout=0)
    batch = make_batch([[4]] * 200, [[7, 8, 9, 10, 11]] * 199 + [[7]])
    decode, decoder_inputs = network.decode, []

    def record_and_decode(memory, target, order, training):
        decoder_inputs.append(np.asarray(target))
        return decode(memory, target, order, training)

    monkeypatch.setattr(network, "decode", record_and_decode)
    network(batch, training=True)
    network(batch, training=False)

    training_input, inference_input = decoder_inputs
    is_subword = batch["target"] > EOR
    is_replaced = training_input != batch["target"]
    assert is_replaced[is_subword].mean() == pytest.approx(0.2, abs=0.04)
    assert not is_replaced[~is_subword].any()
    assert (training_input[is_replaced] == UNKNOWN).all()
    np.testing.assert_array_equal(inference_input, batch["target"])
