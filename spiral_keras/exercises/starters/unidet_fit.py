"""Train UniDeT, and later BiDeT, with `compile` and `fit`.

- Use Adam. Decay its learning rate from 0.01 to 0 over the whole run, for example with
  `keras.optimizers.schedules.CosineDecay`. The decay is our choice, not the paper's.
- An LSTM's gradient can explode, so clip it: `global_clipnorm=1.0`.
- Compute the validation loss after each epoch.
"""

import keras
import tensorflow as tf


def train(
    network: keras.Model,
    train_dataset: tf.data.Dataset,
    validation_dataset: tf.data.Dataset,
    epoch_count: int,
) -> None:
    """Compile `network`, and train it.

    Args:
        network: A model that takes its labels from the batch, and calls your `cross_entropy`.
        train_dataset: One epoch of `len(train_dataset)` batches. Each batch is one step.
        validation_dataset: The batches for the validation loss.
        epoch_count: The number of epochs.
    """
    raise NotImplementedError
