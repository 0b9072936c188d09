"""The migration of `.keras` files that release 0.2.0 saved. Importing this module enables it.

Such a file names its classes as "spiral_keras>Encoder" and stores each weight under an attribute
path. Those names resolve to subclasses whose layers are also reachable by their old paths. Keras
tries every path to a layer, and loads it from the one that the file has.
"""

import re
from typing import Any

import keras

from spiral_keras.core.bidet import BiDeT, BiDeTDecoder, UniDeT
from spiral_keras.core.network import Seq2SeqModel
from spiral_keras.core.spiral import DirectionEmbedding, Spiral, Transformer
from spiral_keras.core.start_head import StartHead
from spiral_keras.core.transformer import Encoder, MaskedDecoder
from spiral_keras.saving.migrations import FORMAT_3_LAYER_RENAMES, rename_path
from spiral_keras.saving.weights import iterate_named_layers

NETWORKS = (Spiral, Transformer, UniDeT, BiDeT)
LAYERS = (Encoder, MaskedDecoder, DirectionEmbedding, StartHead, BiDeTDecoder)


def add_old_paths(root: keras.Layer) -> None:
    """Give `root` and its public layers an attribute for the old path of each moved sublayer."""
    owners: list[keras.Layer] = [
        layer for _, layer in iterate_named_layers(root) if isinstance(layer, LAYERS)
    ]
    owners.append(root)
    attributes = [(owner, find_moved_layers(owner)) for owner in owners]
    for owner, moved_layers in attributes:
        vars(owner).update(moved_layers)


def find_moved_layers(owner: keras.Layer) -> dict[str, keras.Layer]:
    """Return the sublayers whose path has changed, by old path, such as "blocks/block_1/widen"."""
    inverse_renames = [(new, old) for old, new in FORMAT_3_LAYER_RENAMES]
    moved_layers = {}
    for path, layer in iterate_named_layers(owner):
        old_path = rename_path(path, inverse_renames)
        # Keras names a list's entries after their class, and `Model.layers` is such a list.
        old_path = re.sub(r"blocks\.(\d+)", r"blocks.block_\1", old_path)
        old_path = old_path.replace("block_0.", "block.").replace("neighbour", "layers.dense")
        if old_path != path:
            moved_layers[old_path.rstrip(".").replace(".", "/")] = layer
    return moved_layers


def register_migrating_subclass(base: type) -> None:
    """Register a subclass of `base` under the name that release 0.2.0 gave to `base`."""

    class MigratingLayer(base):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            if isinstance(self, Seq2SeqModel):  # A network builds its layers in its constructor.
                add_old_paths(self)

        def build_from_config(self, config: dict[str, Any]) -> None:
            super().build_from_config(config)
            if not isinstance(self, Seq2SeqModel):
                add_old_paths(self)

    MigratingLayer.__name__ = base.__name__  # In a Functional model, it is part of each path.
    keras.saving.register_keras_serializable("spiral_keras")(MigratingLayer)


for serializable_class in (*NETWORKS, *LAYERS):
    register_migrating_subclass(serializable_class)
