"""The start token predictor (Cao et al., "Starting Token Prediction")."""

from collections.abc import Callable
from typing import Any, Self

import keras
from keras import layers, ops

from spiral_keras.core.attention import MASK_VALUE
from spiral_keras.core.network import KERAS_PACKAGE, Shape
from spiral_keras.core.orders import Tensor

Pooling = Callable[[Tensor, Tensor], Tensor]


def compute_alignment(potentials: Tensor, mask: Tensor = None) -> Tensor:
    """Eq. 9: normalize `potentials` [B, S, V] over the source positions where `mask` is True."""
    if mask is not None:
        potentials = ops.where(mask[:, :, None], potentials, MASK_VALUE)
    return ops.softmax(potentials, axis=1)


def pool_potentials(potentials: Tensor, mask: Tensor = None) -> Tensor:
    """Eq. 10: average `potentials` [B, S, V] over the source, weighted by the alignment."""
    return ops.sum(compute_alignment(potentials, mask) * potentials, axis=1)


@keras.saving.register_keras_serializable(KERAS_PACKAGE)
class StartHead(layers.Layer):
    """Figure 3: maps the encoded source h [B, S, D] to the logit [B, V] that each token occurs.

    vₜ  = W_V (W hₜ + b)        each source position's potential for each token      (eq. 8)
    αₜ  = exp vₜ / Σₜ exp vₜ    each token's attention over the source               (eq. 9)
    ṽ   = Σₜ αₜ vₜ                                                                   (eq. 10)

    Args:
        vocabulary: The vocabulary size V.
        embedding: A layer whose table is shared as W_V. Default: a table of the head's own.
        pooling: An equivalent of `pool_potentials`. A saved layer does not keep it.
    """

    def __init__(
        self,
        vocabulary: int,
        embedding: layers.Embedding | None = None,
        pooling: Pooling = pool_potentials,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary
        self.embedding = embedding
        self.pooling = pooling

    def build(self, encoded_shape: Shape) -> None:
        width = encoded_shape[-1]
        self.projection = layers.Dense(width, dtype=self.dtype_policy)
        self.projection.build(encoded_shape)
        self.token_table = self.embedding or layers.Embedding(self.vocabulary_size, width)
        self.token_table.build()
        # Ours: a bias that starts at the prior, under which almost every token is absent.
        initializer = keras.initializers.Constant(-6)
        self.bias = self.add_weight((self.vocabulary_size,), initializer, name="bias")

    def compute_potentials(self, encoded: Tensor, token_ids: Tensor = None) -> Tensor:
        """Eq. 8: return v [B, S, V], for all tokens or for `token_ids`."""
        table = self.token_table.embeddings
        if token_ids is not None:
            table = ops.take(table, token_ids, axis=0)
        return ops.matmul(self.projection(encoded), ops.transpose(table))

    def call(self, encoded: Tensor, mask: Tensor = None, token_ids: Tensor = None) -> Tensor:
        bias = self.bias if token_ids is None else ops.take(self.bias, token_ids)
        return self.pooling(self.compute_potentials(encoded, token_ids), mask) + bias

    def align(
        self, encoded: Tensor, mask: Tensor = None, token_ids: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """Return the logits [B, V] and the alignment α [B, S, V], for all or for `token_ids`."""
        alignment = compute_alignment(self.compute_potentials(encoded, token_ids), mask)
        return self.call(encoded, mask, token_ids), alignment

    def compute_mask(self, encoded: Tensor, mask: Tensor = None) -> None:
        return None  # The source axis is pooled away.

    def compute_output_shape(self, encoded_shape: Shape) -> Shape:
        return encoded_shape[0], self.vocabulary_size

    def get_config(self) -> dict[str, Any]:
        own_config = {"vocabulary": self.vocabulary_size, "embedding": self.embedding}
        return super().get_config() | own_config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
