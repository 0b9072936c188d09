"""Training networks that each lack one of the fused components, for optimizations.py."""

from collections.abc import Callable
from functools import partial
from typing import Any

import spiral_keras
from spiral_keras.data.corpus import Corpus
from spiral_keras.decoding.translator import Translator
from spiral_keras.saving.weights import get_weights, set_weights
from spiral_keras.training.fused_layers import create_training_components
from spiral_keras.training.optimizers import create_optimizer

# Without one of these constructor arguments, a network uses the core's plain computation.
ARGUMENT_BY_OPTIMIZATION = {
    "fused cross-entropy": "output_layer",
    "fused start head pooling": "start_pooling",
    "mask table dropout": "dropout_class",
}


def create_training_workloads(
    translator: Translator, corpus: Corpus
) -> dict[str, Callable[[], object]]:
    """Return functions that train a copy of the network for one epoch of `corpus`.

    The keys are "baseline" and the name of each omitted optimization that the network can have.
    """
    settings = translator.config.settings
    pairs = zip(corpus.sources, corpus.targets, strict=True)
    dataset = spiral_keras.make_dataset(pairs, translator, batch_tokens=settings.batch_tokens)
    dataset = dataset.cache()  # Every network and every round gets the same batches.

    def create_workload(components: dict[str, Any]) -> Callable[[], object]:
        network = translator.artifacts.create_network(**components)
        set_weights(network, get_weights(translator.network))
        network.compile(create_optimizer(settings), jit_compile=False)
        return partial(network.fit, dataset, shuffle=False, verbose=0)

    workloads = {"baseline": create_workload(create_training_components(settings))}
    for name, argument in ARGUMENT_BY_OPTIMIZATION.items():
        components = create_training_components(settings)
        if argument in components:
            del components[argument]
            workloads[name] = create_workload(components)
    return workloads
