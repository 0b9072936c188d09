"""Small random networks and batches, for the tests of the networks and of the search."""

import keras
import numpy as np

from spiral_keras.architectures import build_network
from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.orders import make_left_to_right_order
from spiral_keras.settings import Settings
from spiral_keras.special_tokens import EOL, EOR

NETWORK_SIZES = {"width": 16, "layers": 2, "heads": 2, "feed_forward": 16, "lstm_width": 12}


def random_network(arch, vocabulary_size=12, seed=0, components=None, **overrides):
    """Build a network from `seed`. `components` go to its class, `overrides` to `Settings`."""
    keras.utils.set_random_seed(seed)
    settings = Settings(arch=arch, **NETWORK_SIZES | overrides)
    return build_network(settings, vocabulary_size, vocabulary_size, **components or {})


def make_batch(sources, targets, orders=None):
    """Add the end tokens and the padding. The default `orders` are left to right."""
    target = pad_sequences([[EOL, *tokens, EOR] for tokens in targets])
    order = np.array(make_left_to_right_order(target), "int32")
    for row, positions in enumerate(orders or []):
        order[row, : len(positions)] = positions
    source = pad_sequences([[*tokens, EOR] for tokens in sources])
    return {"source": source, "target": target, "order": order}


def compute_logits(network, batch):
    """Return the teacher-forced logits [B, T-1, V] as a NumPy array."""
    return np.asarray(network(batch)["logits"])


def summed_loss(network, batch):
    """Return the training loss, summed over the batch."""
    return float(network.compute_summed_losses(batch, network(batch))[0])
