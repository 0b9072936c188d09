"""The checkpoint: one file from which an interrupted run resumes exactly.

Keras's `BackupAndRestore` restores neither the data position nor the early stopping state.
"""

import json
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from spiral_keras.core.dataset import ParallelDataset
from spiral_keras.core.fit import TrainingSchedule
from spiral_keras.core.network import Seq2SeqModel
from spiral_keras.errors import UserError
from spiral_keras.saving.config import CHECKPOINT_FILE, get_regular_file
from spiral_keras.saving.weights import get_named_weights, read_arrays, write_arrays
from spiral_keras.training.state import TrainingState

type Weights = dict[str, np.ndarray]


class Checkpoint(NamedTuple):
    """The content of a checkpoint, other than the networks' and the optimizer's variables."""

    schedule: TrainingSchedule
    state: TrainingState
    best_weights: Weights


def save_checkpoint(
    directory: Path,
    checkpoint: Checkpoint,
    training_network: Seq2SeqModel,
    averaged_network: Seq2SeqModel,
) -> None:
    """Write `checkpoint` and the variables of both networks and the optimizer atomically."""
    metadata = {
        "schedule": vars(checkpoint.schedule) | {"second_stage_examples": None},
        "state": vars(checkpoint.state),
    }
    arrays = {"metadata": np.array(json.dumps(metadata))}
    for name, variable in _get_variables(training_network, averaged_network).items():
        arrays[name] = keras.ops.convert_to_numpy(variable)
    for name, weight in checkpoint.best_weights.items():
        arrays[f"best {name}"] = weight
    stage_two_dataset = checkpoint.schedule.second_stage_examples
    if stage_two_dataset is not None and stage_two_dataset.start_positions is not None:
        arrays["indices"] = stage_two_dataset.indices
        arrays["start_positions"] = stage_two_dataset.start_positions
    write_arrays(directory / CHECKPOINT_FILE, arrays)


def load_checkpoint(
    directory: Path,
    dataset: ParallelDataset,
    training_network: Seq2SeqModel,
    averaged_network: Seq2SeqModel,
) -> Checkpoint:
    """Restore the variables of both networks and the optimizer, and return the remaining state.

    Args:
        directory: The run directory.
        dataset: The training pairs, from which stage 2's dataset is rebuilt.
        training_network: The compiled network that `fit` updates.
        averaged_network: The network that holds the moving average.

    Raises:
        UserError: If the checkpoint is damaged, or is from another run or release.
    """
    arrays = read_arrays(get_regular_file(directory, CHECKPOINT_FILE))
    try:
        metadata = json.loads(str(arrays["metadata"]))
        schedule = TrainingSchedule(**metadata["schedule"])
        state = TrainingState(**metadata["state"])
        for name, variable in _get_variables(training_network, averaged_network).items():
            variable.assign(arrays[name])
        if schedule.stage == 2:
            schedule.second_stage_examples = dataset.select_pairs(
                arrays["indices"], arrays["start_positions"]
            )
        best_weights = {
            name: arrays[f"best {name}"] for name in get_named_weights(averaged_network)
        }
    except (KeyError, ValueError, TypeError):
        raise UserError(
            f"{directory / CHECKPOINT_FILE} does not match this run or this release; delete it "
            f"to start again, or continue from its weights with --from {directory} and another "
            "--out"
        ) from None
    return Checkpoint(schedule, state, best_weights)


def _get_variables(
    training_network: Seq2SeqModel, averaged_network: Seq2SeqModel
) -> dict[str, keras.Variable]:
    """Return the weights, the random state, the optimizer state and the moving average."""
    variables = [
        *training_network.variables,
        *training_network.optimizer.variables,
        *averaged_network.weights,
    ]
    return {f"variable {index}": variable for index, variable in enumerate(variables)}
