"""Ours: word dropout on the decoder's input (after Bowman et al. 2016)."""

from typing import Any

import keras
from keras import ops

from spiral_keras.core.orders import Tensor
from spiral_keras.special_tokens import EOR, UNKNOWN


class WordDropout(keras.layers.Layer):
    """Replaces a fraction `rate` of the subwords in `target` [B, T] by [UNK] in training.

    A decoder that cannot rely on its previous tokens learns to rely on the source. The labels are
    not affected.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, target: Tensor, training: bool = False) -> Tensor:
        if not training:
            return target
        noise = keras.random.uniform(ops.shape(target), seed=self.seed_generator, dtype="float32")
        return ops.where((noise < self.rate) & (target > EOR), UNKNOWN, target)
