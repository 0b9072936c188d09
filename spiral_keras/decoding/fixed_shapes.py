"""Padding to a few shapes, for functions that XLA compiles once per shape."""

import math

import numpy as np

from spiral_keras.core.pipeline import round_up_to_bucket

MIN_ROW_COUNT = 4


def pad_rows(array: np.ndarray) -> np.ndarray:
    """Pad the first axis to a power of two by repeating the last row."""
    row_count = max(2 ** math.ceil(math.log2(len(array))), MIN_ROW_COUNT)
    return array[np.minimum(np.arange(row_count), len(array) - 1)]


def pad_lengths(array: np.ndarray) -> np.ndarray:
    """Pad every axis but the first with zeros, to its length bucket."""
    padding = [(0, round_up_to_bucket(size) - size) for size in array.shape[1:]]
    return np.pad(array, [(0, 0), *padding])
