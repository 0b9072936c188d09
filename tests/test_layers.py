"""The public layers of `spiral_keras.layers`, in other Keras models and against the equations."""

import keras
import numpy as np
import pytest

from spiral_keras.core.attention import RelativePositionBias
from spiral_keras.layers import BiDeTDecoder, DirectionEmbedding, Encoder, MaskedDecoder, StartHead

LAYER_CASES = ["direction", "head", "tied head", "encoder", "decoder", "bidet", "bidet with state"]
UNPADDED_INPUTS = [np.int32([[4, 5]]), np.int32([[2, 7, 8, 3]])]
PADDED_INPUTS = [np.pad(token_ids, ((0, 0), (0, 3))) for token_ids in UNPADDED_INPUTS]


def sample_normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


@keras.saving.register_keras_serializable("tests")
class SingleLayerModel(keras.Model):
    """Embeds a source and a target with Keras masks, and applies the layer of a `case`."""

    def __init__(self, case, **kwargs):
        super().__init__(**kwargs)
        self.case = case
        self.embedding = keras.layers.Embedding(9, 4, mask_zero=True)
        constructors = {
            "direction": DirectionEmbedding,
            "head": lambda: StartHead(9),
            "tied head": lambda: StartHead(9, self.embedding),
            "encoder": lambda: Encoder(1, 2, 8, 0.1),
            "decoder": lambda: MaskedDecoder(1, 2, 8, 0.1),
            "bidet": lambda: BiDeTDecoder(3),
            "bidet with state": lambda: BiDeTDecoder(4, "same-position"),
        }
        self.layer = constructors[case]()

    def get_config(self):
        return {"case": self.case}

    def call(self, inputs):
        source_ids, target_ids = inputs
        source, target = self.embedding(source_ids), self.embedding(target_ids)
        match self.case:
            case "direction":
                return self.layer(target, target_ids % 2)
            case "head" | "tied head":
                return self.layer(source)
            case "decoder":
                return self.layer(target, source)
            case "bidet with state":
                return self.layer(target, [source[:, 0], source[:, 1]])
            case _:
                return self.layer(target)


def create_functional_model(case):
    inputs = [keras.Input((None,), dtype="int32") for _ in UNPADDED_INPUTS]
    return keras.Model(inputs, SingleLayerModel(case).call(inputs))


@pytest.mark.parametrize("case", LAYER_CASES)
@pytest.mark.parametrize("create_model", [create_functional_model, SingleLayerModel])
def test_layer_ignores_padding_and_is_saved_with_its_model(create_model, case, tmp_path):
    model = create_model(case)
    unpadded_output = np.asarray(model(UNPADDED_INPUTS))
    output = np.asarray(model(PADDED_INPUTS))
    np.testing.assert_allclose(output[:, : unpadded_output.shape[1]], unpadded_output, atol=1e-5)

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(PADDED_INPUTS), output, atol=1e-6)
    assert loaded.count_params() == model.count_params()
    assert not model.non_trainable_weights


@pytest.mark.parametrize("case", LAYER_CASES)
def test_layer_propagates_its_shape_and_mask_and_is_trainable(case):
    model = create_functional_model(case)
    output_shape = model(PADDED_INPUTS).shape
    assert model.output.shape[-1] == output_shape[-1]
    if "head" not in case:
        assert model.output._keras_mask is not None

    model.compile("sgd", "mse", run_eagerly=True)  # Two eager steps are faster than one trace.
    labels = np.ones(output_shape, "float32")
    initial_loss = model.test_on_batch(PADDED_INPUTS, labels)
    history = model.fit(PADDED_INPUTS, labels, epochs=2, verbose=0)
    assert np.isfinite(history.history["loss"]).all()
    assert model.evaluate(PADDED_INPUTS, labels, verbose=0) != initial_loss


def test_decoder_applies_a_causal_mask_by_default():
    decoder, x, encoded = MaskedDecoder(2, 2, 8), sample_normal(1, 5, 4), sample_normal(1, 3, 4)
    modified = x.copy()
    modified[:, 3] += 1
    differences = np.abs(decoder(x, encoded) - decoder(modified, encoded)).max(axis=(0, 2))
    assert (differences > 1e-6).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("wiring", ["same-step", "same-position"])
def test_bidet_decoder_concatenates_two_lstms(wiring):
    decoder, x, length = BiDeTDecoder(3, wiring), sample_normal(1, 6, 4), 4
    actual = np.asarray(decoder(x, mask=np.arange(6)[None] < length))[0, :length]

    def run_shifted(lstm, inputs):
        return np.vstack([np.zeros((1, 3)), lstm(inputs)[0, :-1]])

    forward = run_shifted(decoder.lstms[0], x[:, :length])
    backward = run_shifted(decoder.lstms[1], x[:, :length][:, ::-1])
    if wiring == "same-position":
        backward = backward[::-1]
    np.testing.assert_allclose(actual, np.hstack([forward, backward]), atol=1e-6)


def test_start_head_computes_equations_8_to_10():
    head, encoded, lengths = StartHead(7), sample_normal(2, 5, 4), [5, 3]
    head.build(encoded.shape)
    head.set_weights([sample_normal(*weight.shape) for weight in head.weights])
    mask = np.arange(5) < np.array(lengths)[:, None]
    logits, alignment = map(np.asarray, head.align(encoded, mask))

    kernel, projection_bias = head.projection.get_weights()
    table = np.asarray(head.token_table.embeddings)
    for row, length in enumerate(lengths):
        potentials = (encoded[row, :length] @ kernel + projection_bias) @ table.T
        attention = np.exp(potentials) / np.exp(potentials).sum(axis=0)
        expected_logits = (attention * potentials).sum(axis=0) + np.asarray(head.bias)
        np.testing.assert_allclose(logits[row], expected_logits, atol=1e-4)
        np.testing.assert_allclose(alignment[row, :length], attention, atol=1e-5)
    selected_logits, _ = head.align(encoded, mask, np.array([5, 2]))
    np.testing.assert_allclose(selected_logits, logits[:, [5, 2]], atol=1e-5)


def test_direction_embedding_computes_equation_7():
    layer, x = DirectionEmbedding(), sample_normal(1, 2, 4)
    actual = layer(x, np.array([[1, 0]]))
    np.testing.assert_allclose(actual, x + np.asarray(layer.table.embeddings)[::-1], atol=1e-6)


def test_small_offsets_have_their_own_buckets_and_large_offsets_share():
    layer = RelativePositionBias(2, bidirectional=True)
    offsets = np.array([0, -1, -7, -8, -11, -12, -128, 1, 128])
    buckets = layer.bucket_by_offset[offsets + layer.MAX_DISTANCE]
    assert buckets.tolist() == [0, 1, 7, 8, 8, 9, 15, 17, 31]
