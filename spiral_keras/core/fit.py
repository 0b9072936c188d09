"""Training in two sampling stages (Cao et al., "Sampling Strategies"): two calls of `fit`.

The first nine tenths of a run sample start positions uniformly. In the last tenth each pair is
repeated k times, to start from each of the k target tokens that the start head ranks highest.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from spiral_keras.backend import compile_function
from spiral_keras.core.attention import MASK_VALUE
from spiral_keras.core.dataset import ParallelDataset
from spiral_keras.core.network import Seq2SeqModel
from spiral_keras.core.orders import Tensor
from spiral_keras.core.pipeline import BatchSampler


@dataclasses.dataclass
class TrainingSchedule:
    """The plan of a run and its progress. A callback may end it early by lowering `total_steps`.

    Attributes:
        total_steps: The number of optimizer steps in both stages.
        steps_per_epoch: The number of steps in one epoch of the first stage.
        learning_rate: The peak learning rate.
        warmup_steps: The number of steps over which the rate rises linearly.
        cooldown: Ours: the final fraction of the run, over which the rate falls linearly to 0.
        top_starts: The paper's k. With 0 there is no second stage.
        max_second_stage_fraction: Ours: the largest fraction of a short run for the second stage.
        steps_per_call: Keras's `steps_per_execution`. The rate changes, and a stage can end, only
            between two calls.
        step: The number of completed steps.
        second_stage_start: The step at which the second stage began, once it has.
        second_stage_examples: The repeated pairs of the second stage, once it has begun.
    """

    total_steps: int
    steps_per_epoch: int
    learning_rate: float
    warmup_steps: int = 0
    cooldown: float = 0.0
    top_starts: int = 0
    max_second_stage_fraction: float = 0.5
    steps_per_call: int = 1
    step: int = 0
    second_stage_start: int | None = None
    second_stage_examples: ParallelDataset | None = None

    @property
    def stage(self) -> int:
        return 1 if self.second_stage_start is None else 2

    @property
    def current_learning_rate(self) -> float:
        """The rate warms up for at most a quarter of the run, stays constant, and cools down."""
        warmup_steps = max(min(self.warmup_steps, self.total_steps // 4), 1)
        cooldown_steps = max(self.cooldown * self.total_steps, 1)
        warmup_factor = (self.step + 1) / warmup_steps
        cooldown_factor = (self.total_steps - self.step) / cooldown_steps
        return self.learning_rate * min(warmup_factor, 1, cooldown_factor)

    def count_second_stage_steps(self, total_steps: int) -> int:
        """Return a tenth of `total_steps`, but at least one epoch over the repeated pairs."""
        if not self.top_starts:
            return 0
        requested = max(math.ceil(total_steps / 10), self.top_starts * self.steps_per_epoch)
        allowed = min(math.ceil(self.max_second_stage_fraction * total_steps), total_steps - 1)
        return min(requested, allowed)

    @property
    def is_stage_finished(self) -> bool:
        if self.stage == 1:
            second_stage_steps = self.count_second_stage_steps(self.total_steps)
            if second_stage_steps:  # The first stage must not overshoot to the end of the run.
                second_stage_steps = max(second_stage_steps, self.steps_per_call)
            return self.step >= self.total_steps - second_stage_steps
        return self.step >= self.total_steps


def fit_in_stages(
    network: Seq2SeqModel,
    batches: BatchSampler,
    schedule: TrainingSchedule,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    stream_batches: Callable[[BatchSampler, int], Any] = BatchSampler.stream_batches,
) -> None:
    """Train a compiled network from the current step of `schedule` to its end.

    Args:
        network: The network. A second stage requires a start head.
        batches: The batches of the first stage.
        schedule: The plan, which is updated in place.
        callbacks: Further Keras callbacks. They see each stage as one epoch.
        stream_batches: Returns a sampler's batches from a step on. It may distribute them.
    """
    options = {
        "callbacks": [
            LearningRateScheduler(schedule),
            StepCounter(schedule),
            *callbacks,
            StageTerminator(schedule),
        ],
        "steps_per_epoch": 2**31 - 1,  # `StageTerminator` ends the Keras epoch.
        "shuffle": False,
        "verbose": 0,
    }
    if schedule.stage == 1:
        epochs = 0 if schedule.is_stage_finished else 1
        network.fit(stream_batches(batches, schedule.step), epochs=epochs, **options)
    if schedule.step >= schedule.total_steps:
        return

    if schedule.second_stage_examples is None or schedule.second_stage_start is None:
        # A very short run will not reach all the pairs, so it ranks only a fraction of them.
        remaining_epochs = (schedule.total_steps - schedule.step) / schedule.steps_per_epoch
        schedule.second_stage_examples = repeat_with_top_starts(
            network, batches, schedule.top_starts, remaining_epochs / schedule.top_starts
        )
        schedule.second_stage_start = schedule.step
    batches = dataclasses.replace(batches, examples=schedule.second_stage_examples)
    network.fit(stream_batches(batches, schedule.step - schedule.second_stage_start), **options)


class ScheduleCallback(keras.callbacks.Callback):
    """A callback that reads or updates a `TrainingSchedule`."""

    def __init__(self, schedule: TrainingSchedule) -> None:
        super().__init__()
        self.schedule = schedule


class LearningRateScheduler(ScheduleCallback):
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.model.optimizer.learning_rate = self.schedule.current_learning_rate


class StepCounter(ScheduleCallback):
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.schedule.step += self.schedule.steps_per_call


class StageTerminator(ScheduleCallback):
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.schedule.is_stage_finished:
            self.model.stop_training = True


def repeat_with_top_starts(
    network: Seq2SeqModel, batches: BatchSampler, top_starts: int, fraction: float = 1.0
) -> ParallelDataset:
    """Repeat each pair `top_starts` times, once for each of its highest-ranked start tokens.

    Args:
        network: A network with a start head.
        batches: The pairs to rank.
        top_starts: The paper's k.
        fraction: The fraction of the batches to use.
    """

    def score_target_tokens(source: Tensor, target: Tensor) -> Tensor:
        scores = network.compute_start_scores(network.encode(source))  # [B, V]
        return ops.take_along_axis(scores, target, axis=1)  # [B, T]

    score_batch = compile_function(network, score_target_tokens)
    batch_count = math.ceil(fraction * len(batches))
    indices, start_positions = [], []
    for example_indices, source, target in itertools.islice(batches.iterate_pairs(), batch_count):
        positions = select_top_positions(
            np.asarray(score_batch(source, target)), target, top_starts
        )
        indices.append(np.repeat(batches.examples.indices[example_indices], top_starts))
        start_positions.append(positions[: len(example_indices)].ravel())
    return batches.examples.select_pairs(np.concatenate(indices), np.concatenate(start_positions))


def select_top_positions(scores: np.ndarray, target: np.ndarray, count: int) -> np.ndarray:
    """Return the positions [B, count] of each target's highest-scoring distinct tokens.

    A sentence with fewer than `count` possible start tokens cycles through those that it has.
    """
    is_repeat = np.tril(target[:, :, None] == target[:, None, :], -1).any(axis=-1)
    is_eligible = (scores > MASK_VALUE) & ~is_repeat
    ranked_positions = np.argsort(-np.where(is_eligible, scores, MASK_VALUE), axis=1, kind="stable")
    eligible_counts = np.maximum(is_eligible.sum(axis=1, keepdims=True), 1)
    return np.take_along_axis(ranked_positions, np.arange(count) % eligible_counts, axis=1)
