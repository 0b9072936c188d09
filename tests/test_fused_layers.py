"""Each fused layer that `train` injects equals the core's plain computation."""

import numpy as np
import pytest
import tensorflow as tf
from networks import make_batch, random_network

from spiral_keras.core.start_head import pool_potentials
from spiral_keras.saving.weights import get_named_weights, get_weights, set_weights
from spiral_keras.settings import Settings
from spiral_keras.training.fused_layers import (
    DROPOUT_MASK_COUNT,
    FusedSoftmaxOutput,
    MaskTableDropout,
    create_training_components,
    pool_potentials_fused,
)


def compute_losses_and_gradients(network, batch):
    with tf.GradientTape() as tape:
        loss, cross_entropy = network.compute_summed_losses(batch, network(batch))
    gradients = tape.gradient(loss, get_named_weights(network))
    dense_gradients = {name: tf.convert_to_tensor(value) for name, value in gradients.items()}
    return {"loss": loss, "cross_entropy": cross_entropy, **dense_gradients}


def compute_pooling_and_gradient(pooling, potentials, mask, upstream):
    potentials = tf.constant(potentials)
    with tf.GradientTape() as tape:
        tape.watch(potentials)
        pooled = pooling(potentials, mask)
    gradient = tape.gradient(pooled, potentials, tf.cast(upstream, pooled.dtype))
    return pooled.numpy(), gradient.numpy()


@pytest.mark.parametrize(
    ("arch", "overrides"), [("spiral", {}), ("bidet", {}), ("unidet", {"tied": False})]
)
def test_training_network_has_the_plain_losses_and_gradients(arch, overrides):
    plain = random_network(arch, **overrides)
    components = create_training_components(Settings(arch))
    fused = random_network(arch, components=components, **overrides)
    assert isinstance(fused.output_layer, FusedSoftmaxOutput)
    if arch == "spiral":
        assert fused.start_head.pooling is pool_potentials_fused
    set_weights(fused, get_weights(plain))

    batch = make_batch([[4, 5], [6, 7, 8, 9]], [[7, 8, 9], [11]])
    actual = compute_losses_and_gradients(fused, batch)
    for name, expected in compute_losses_and_gradients(plain, batch).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
def test_fused_pooling_equals_plain_pooling_and_is_finite_on_padding_rows(dtype, tolerance):
    generator = np.random.default_rng(0)
    # Summed over 32 positions, `MASK_VALUE` is far outside the range of float16.
    potentials = generator.normal(size=(3, 32, 7)).astype(dtype)
    mask = np.arange(32) < np.array([[32], [5], [0]])
    # The loss ignores a row that is all padding, so its upstream gradient is 0.
    upstream = generator.normal(size=(3, 7)) * mask[:, :1]

    pooled, gradient = compute_pooling_and_gradient(
        pool_potentials_fused, potentials, mask, upstream
    )
    assert pooled.dtype == gradient.dtype == dtype
    assert np.isfinite(pooled).all()
    assert np.isfinite(gradient).all()
    expected_pooled, expected_gradient = compute_pooling_and_gradient(
        pool_potentials, potentials.astype("float32"), mask, upstream
    )
    np.testing.assert_allclose(pooled[:2], expected_pooled[:2], atol=tolerance)
    np.testing.assert_allclose(gradient, expected_gradient, atol=tolerance)


def test_mask_table_dropout_has_the_rate_and_the_mean_of_plain_dropout():
    dropout, ones = MaskTableDropout(0.25, seed=1), np.ones((40, 100, 16), "float32")
    first = np.asarray(dropout(ones, training=True))
    second = np.asarray(dropout(ones, training=True))
    assert len(np.unique(first.reshape(-1, 16), axis=0)) <= DROPOUT_MASK_COUNT
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(first.mean(axis=(0, 1)), 1, atol=0.04)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.01)
    np.testing.assert_array_equal(dropout(ones), ones)
