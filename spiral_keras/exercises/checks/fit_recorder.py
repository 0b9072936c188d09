"""A test double for the network that a student's `train` function compiles and fits."""

import dataclasses
from typing import Any, NamedTuple

import keras
import numpy as np

from spiral_keras.exercises.checks.assertions import require


class TrainStep(NamedTuple):
    """What one training step received."""

    batch_id: int
    learning_rate: float
    optimizer: Any


@dataclasses.dataclass
class FitLog:
    """The recorded steps. It is a separate object because Keras would track a model's lists."""

    train_steps: list[TrainStep] = dataclasses.field(default_factory=list)
    validation_batch_ids: list[int] = dataclasses.field(default_factory=list)


class FitRecorder(keras.Model):
    """A model without weights that records each step of `fit`. Its batches are integer ids.

    Args:
        expected_step_count: The number of training steps that the student is asked to take.
    """

    def __init__(self, expected_step_count: int) -> None:
        super().__init__()
        self.expected_step_count = expected_step_count
        self.log = FitLog()
        self.built = True

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, **kwargs: Any) -> None:
        require(loss is None, "the network has its own loss, so `compile` needs only an optimizer")
        super().compile(optimizer, run_eagerly=True, jit_compile=False)
        require(isinstance(self.optimizer, keras.optimizers.Adam), "use the Adam optimizer")

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        require(self.compiled, "`compile` the network before you `fit` it")
        return super().fit(*args, **kwargs | {"verbose": 0})

    def train_step(self, batch: Any) -> dict[str, float]:
        require(
            len(self.log.train_steps) <= 2 * self.expected_step_count,
            f"you train for far more than the requested {self.expected_step_count} steps; on an "
            "infinite dataset, `fit` needs `steps_per_epoch`",
        )
        learning_rate = float(self.optimizer.learning_rate)
        self.log.train_steps.append(TrainStep(_get_batch_id(batch), learning_rate, self.optimizer))
        self.optimizer.iterations.assign_add(1)
        return {"loss": 1.0, "cross_entropy": 1.0}

    def test_step(self, batch: Any) -> dict[str, float]:
        self.log.validation_batch_ids.append(_get_batch_id(batch))
        return {"loss": 1.0, "cross_entropy": 1.0}

    def get_learning_rates(self) -> np.ndarray:
        """Return each step's learning rate, or raise `CheckFailure` if the step count is wrong."""
        steps = self.log.train_steps
        require(steps, "you never call `fit`")
        require(
            len(steps) == self.expected_step_count,
            f"you take {len(steps)} steps, and should take {self.expected_step_count}",
        )
        return np.array([step.learning_rate for step in steps])


class InfiniteDatasetRecorder(FitRecorder):
    """A `FitRecorder` for infinite datasets, which rejects a `fit` call that would never end."""

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        require(not callable(x), "the second stage's argument is a function: call it for a dataset")
        require(
            kwargs.get("steps_per_epoch") or x.cardinality() > 0,
            "this dataset is infinite, so `fit` needs `steps_per_epoch`",
        )
        return super().fit(x, *args, **kwargs)


def _get_batch_id(batch: Any) -> int:
    return int(keras.tree.flatten(batch)[0])
