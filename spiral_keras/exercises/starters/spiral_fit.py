"""Train in the spiral paper's two stages, with `compile` and `fit`.

- In the first nine tenths of the steps, the start positions are random. In the last tenth, they
  are those of the tokens that the start head ranks highest.
- Use one Adam optimizer for both stages. Its learning rate warms up from 0 to 0.005 over the first
  tenth of all steps, and then decays to 0 at the last step; see
  `keras.optimizers.schedules.CosineDecay`. The paper also uses warmup. These rates and the decay
  are our choice for a short run.
"""

from collections.abc import Callable

import keras
import tensorflow as tf


def train(
    network: keras.Model,
    first_stage: tf.data.Dataset,
    make_second_stage: Callable[[], tf.data.Dataset],
    step_count: int,
) -> None:
    """Compile `network`, and train it.

    Args:
        network: A model that computes its own labels and loss from a batch.
        first_stage: An infinite dataset of the first stage's batches.
        make_second_stage: Ranks the start tokens with the head's current weights, and returns an
            infinite dataset of the second stage's batches.
        step_count: The total number of steps. Each step consumes one batch.
    """
    raise NotImplementedError
