"""Ours: faster equivalents of three parts of the core, for the network that `train` fits.

They are passed to the network's constructor and have no weights, so a saved model has none of them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from spiral_keras.core.attention import MASK_VALUE
from spiral_keras.core.network import SoftmaxOutput
from spiral_keras.core.orders import Tensor
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import PAD
from spiral_keras.training.word_dropout import WordDropout

DROPOUT_MASK_COUNT = 2048


def create_training_components(settings: Settings) -> dict[str, Any]:
    """Return the constructor arguments that set a network up for training with `settings`."""
    components: dict[str, Any] = {
        "output_layer": FusedSoftmaxOutput(name="output"),
        "dropout_class": MaskTableDropout,
    }
    if settings.arch == "spiral":
        components["start_pooling"] = pool_potentials_fused
    if settings.hide:
        components["word_dropout"] = WordDropout(settings.hide)
    return components


class FactoredLogits(NamedTuple):
    """Logits, together with the two factors whose product they are."""

    logits: Tensor  # [B, T, V]
    features: Tensor  # [B, T, D]
    kernel: Tensor  # [D, V]


class FusedSoftmaxOutput(SoftmaxOutput):
    """Computes both cross-entropies with one pass over the large [B, T, V] tensor.

    Besides the softmax normalizer, they need only the label's logit and the mean logit. Each of
    those is one dot product with the features.
    """

    def call(self, features: Tensor, kernel: Tensor) -> FactoredLogits:
        return FactoredLogits(super().call(features, kernel), features, kernel)

    def compute_losses(
        self, labels: Tensor, logits: FactoredLogits, label_smoothing: float
    ) -> tuple[Tensor, Tensor]:
        all_logits, features, kernel = (ops.cast(x, "float32") for x in logits)
        embeddings = ops.transpose(kernel)  # [V, D]
        label_logit = ops.sum(features * ops.take(embeddings, labels, axis=0), axis=-1)  # [B, T]
        mean_logit = ops.sum(features * ops.mean(embeddings, axis=0), axis=-1)
        padding_mask = ops.cast(labels != PAD, "float32")
        cross_entropy = ops.sum(padding_mask * (compute_log_normalizer(all_logits) - label_logit))
        smoothing_term = ops.sum(padding_mask * (label_logit - mean_logit))
        return cross_entropy + label_smoothing * smoothing_term, cross_entropy


@ops.custom_gradient
def compute_log_normalizer(logits: Tensor) -> tuple[Tensor, Callable]:
    """Compute logsumexp over the last axis. Its gradient reuses the exponentials."""
    max_logit = ops.max(logits, axis=-1, keepdims=True)
    exponentials = ops.exp(logits - max_logit)
    total = ops.sum(exponentials, axis=-1)

    def compute_gradient(upstream: Tensor) -> Tensor:
        return exponentials * (upstream / total)[..., None]

    return ops.log(total) + max_logit[..., 0], compute_gradient


def pool_potentials_fused(potentials: Tensor, mask: Tensor) -> Tensor:
    """Compute the start head's eqs. 9 and 10 without the transposes of a middle-axis softmax."""
    bias = ops.cast(ops.where(mask, 0.0, MASK_VALUE), potentials.dtype)
    return _compute_softmax_mean(potentials + bias[:, :, None])


@ops.custom_gradient
def _compute_softmax_mean(potentials: Tensor) -> tuple[Tensor, Callable]:
    # The sums are of centered potentials. In a row that is all padding, the sum of the potentials
    # themselves would overflow float16.
    max_potential = ops.max(potentials, axis=1, keepdims=True)
    centered = potentials - max_potential
    weights = ops.exp(centered)
    weighted = weights * centered
    total = ops.sum(weights, axis=1)  # [B, V]
    centered_mean = ops.sum(weighted, axis=1) / total

    def compute_gradient(upstream: Tensor) -> Tensor:  # ∂ṽ/∂vₜ = αₜ (vₜ + 1 - ṽ)
        return (weighted + weights * (1 - centered_mean)[:, None]) * (upstream / total)[:, None]

    return centered_mean + max_potential[:, 0], compute_gradient


class MaskTableDropout(keras.layers.Dropout):
    """Dropout that samples one precomputed mask per token, instead of one number per unit."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        mask_indices = keras.random.randint(
            ops.shape(inputs)[:-1], 0, DROPOUT_MASK_COUNT, seed=self.seed_generator
        )
        masks = ops.cast(build_dropout_masks(self.rate, inputs.shape[-1]), inputs.dtype)
        return inputs * ops.take(masks, mask_indices, axis=0)


@functools.cache
def build_dropout_masks(rate: float, width: int) -> np.ndarray:
    """Return scaled masks [DROPOUT_MASK_COUNT, width]. Each unit is 0 in a fraction `rate`."""
    is_kept = np.arange(DROPOUT_MASK_COUNT) >= int(rate * DROPOUT_MASK_COUNT)
    columns = np.tile(is_kept / is_kept.mean(), (width, 1))
    return np.random.default_rng(0).permuted(columns, axis=1).T.astype("float32")
