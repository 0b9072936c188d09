"""The optimizers, and their mixed-precision variants."""

from typing import Any

import keras
from keras import ops

from spiral_keras.backend import is_tensorflow
from spiral_keras.settings import Settings

ADAM_BETA_2 = 0.98  # As in Vaswani et al. (2017), like ADAM_EPSILON.
ADAM_EPSILON = 1e-9
NEWTON_SCHULZ_STEPS = 5


def create_optimizer(settings: Settings, use_bfloat16: bool = False) -> keras.Optimizer:
    """Create the optimizer that `settings` names.

    Args:
        settings: Gives the optimizer, the learning rate and the weight decay.
        use_bfloat16: Whether Muon orthogonalizes its updates in bfloat16.
    """
    learning_rate = float(settings.learning_rate)
    weight_decay = settings.weight_decay or None
    if settings.optimizer == "muon":
        # Muon orthogonalizes the update of each matrix. Embeddings and vectors use Adam.
        muon_class = HalfMuon if use_bfloat16 else keras.optimizers.Muon
        optimizer = muon_class(
            learning_rate,
            weight_decay=weight_decay,
            adam_weight_decay=weight_decay,
            adam_beta_2=ADAM_BETA_2,
            adam_lr_ratio=1.0,
            exclude_layers=["classifier"],
            ns_steps=NEWTON_SCHULZ_STEPS,
        )
    else:
        optimizer = keras.optimizers.Adam(
            learning_rate, beta_2=ADAM_BETA_2, epsilon=ADAM_EPSILON, weight_decay=weight_decay
        )
    optimizer.exclude_from_weight_decay(var_names=["scale", "bias"])
    return optimizer


class HalfMuon(keras.optimizers.Muon):
    """Muon with its Newton-Schulz iteration in bfloat16, as in its authors' implementation."""

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Any:
        """Iterate X ← (a + b G + c G²) X, where G is the Gram matrix of X's shorter side."""
        is_tall = x.shape[0] > x.shape[1]
        x = ops.cast(x / (ops.norm(x) + 1e-7), "bfloat16")
        scaled_identity = self.muon_a * ops.eye(min(x.shape), dtype="bfloat16")
        for _ in range(steps):
            gram = ops.transpose(x) @ x if is_tall else x @ ops.transpose(x)
            polynomial = scaled_identity + self.muon_b * gram + self.muon_c * (gram @ gram)
            x = x @ polynomial if is_tall else polynomial @ x
        return ops.cast(x, "float32")


class SynchronizedLossScaleOptimizer(keras.optimizers.LossScaleOptimizer):
    """Dynamic loss scaling for float16 that skips a step if any replica's gradients overflow.

    Keras 3.16 checks only the first replica's gradients, and then sums those of all replicas.
    """

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        if is_tensorflow():
            import tensorflow as tf

            # Adding NaN to one gradient makes the finiteness check fail on every replica.
            zero_or_nan = tf.where(self.check_finite(grads), 0.0, float("nan"))
            zero_or_nan = tf.distribute.get_replica_context().all_reduce("SUM", zero_or_nan)
            grads = [tf.convert_to_tensor(grads[0]) + zero_or_nan, *grads[1:]]
        super().apply(grads, trainable_variables)
