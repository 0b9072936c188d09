"""Migrations from the earlier formats of a model directory. They never modify the directory."""

import re
from collections.abc import Iterable
from typing import Any

# Format 1 to 2.
DELETED_SETTINGS = ("start_samples", "joined_weight")
# The added settings, with the values under which a format 1 model was trained.
ADDED_SETTINGS = dict.fromkeys(("hide", "copying", "recasing", "fragments", "joining"), 0.0)
# Regular expressions for weight names. Every rule that matches is applied, in this order.
FORMAT_2_WEIGHT_RENAMES = (
    (r"^(encoder|decoder)\.((?:cross_)?attention)\.(\d+)\.", r"\1.blocks.\3.\2."),
    (r"^(encoder|decoder)\.feed_forward\.(\d+)\.", r"\1.blocks.\2."),
    (r"\.(query_key_value|query)\.", ".project."),
    (r"\.key_value\.", ".project_source."),
    (r"embedding\.table$", "embedding.embeddings"),
    (r"(positions|direction)\.table$", r"\1.table.embeddings"),
    (r"^head\.inner_bias$", "head.inner.bias"),
    (r"^encoder\.lstm\.", "encoder."),
    (r"^decoders\.(\d)\.mix\.", r"bridges.\1."),
    (r"^decoders\.(\d)\.lstm\.", r"decoder.lstms.\1."),
)

# Format 2 to 3.
RENAMED_CONFIG_FIELDS = {"unwritten": "excluded_tokens", "spellings": "truecasing_exceptions"}
# Parts of attribute paths, as (old, new). "#" stands for the index of a block. `.keras` files
# need the inverse, so these are not regular expressions.
FORMAT_3_LAYER_RENAMES = (
    ("#.attention.norm", "#.self_attention.norm"),
    ("#.attention.project", "#.self_attention.qkv_dense"),
    ("#.attention.join", "#.self_attention.output_dense"),
    ("cross_attention.project", "cross_attention.query_dense"),
    ("cross_attention.project_source", "cross_attention.key_value_dense"),
    ("cross_attention.join", "cross_attention.output_dense"),
    ("#.norm", "#.feed_forward_norm"),
    ("#.widen", "#.intermediate_dense"),
    ("#.narrow", "#.output_dense"),
    ("positions", "position_bias"),
    ("direction", "direction_embedding"),
    ("neighbour", "adjacent_projection"),
    ("head", "start_head"),
    ("inner", "projection"),
    ("outer", "token_table"),
    ("classifier", "output_projection"),
)


def migrate_config_fields(content: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the top-level fields of a config.json of format `version` under today's names."""
    if version > 2:
        return content
    migrated = {RENAMED_CONFIG_FIELDS.get(name, name): value for name, value in content.items()}
    settings = content["settings"]
    # Outside the papers' presets, `train` disabled this setting for a corpus that rewrites numbers.
    if _has_additions(settings) and not settings.get("keep_literals", True):
        migrated["copies_letterless"] = [False, False]
    return migrated


def migrate_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the settings of a config.json of format `version` as today's settings."""
    if version > 1:
        return settings
    retained = {name: value for name, value in settings.items() if name not in DELETED_SETTINGS}
    # These two need no training, so they are enabled unless the model has a paper's preset.
    text_handling = dict.fromkeys(("keep_literals", "restore_case"), _has_additions(settings))
    return ADDED_SETTINGS | text_handling | retained


def migrate_weights(arrays: dict[str, Any], arch: str) -> dict[str, Any]:
    """Return the arrays of a weights.npz of any format under today's names.

    The format is recognized from the names, so a config.json that was rewritten does no harm.
    """
    if "embedding.table" in arrays:
        arrays = _migrate_format_1_weights(arrays, arch)
    return {rename_path(name, FORMAT_3_LAYER_RENAMES): array for name, array in arrays.items()}


def rename_path(path: str, renames: Iterable[tuple[str, str]]) -> str:
    """Apply each (old, new) rename to the whole components of a dotted attribute path."""
    for old, new in renames:
        pattern = re.escape(old).replace(r"\#", r"(\d+)")
        path = re.sub(rf"(?<!\w){pattern}(?!\w)", new.replace("#", r"\1"), path)
    return path


def _has_additions(settings: dict[str, Any]) -> bool:
    """Return False for a model that was trained with one of the papers' presets."""
    return settings.get("tied", True) or settings.get("neighbours", True)


def _migrate_format_1_weights(arrays: dict[str, Any], arch: str) -> dict[str, Any]:
    import numpy as np

    migrated = {}
    projection_parts = []  # The LSTMs' output projection was stored in one part per decoder.
    for name, array in sorted(arrays.items()):
        if name.startswith("halves."):
            projection_parts.append(array.T if name.endswith(".table") else array)
            continue
        for pattern, replacement in FORMAT_2_WEIGHT_RENAMES:
            name = re.sub(pattern, replacement, name)
        if arch == "unidet":
            name = name.replace("lstms.0.", "")
        migrated[name] = array
    if projection_parts:
        migrated["classifier.kernel"] = np.concatenate(projection_parts)
    return migrated
