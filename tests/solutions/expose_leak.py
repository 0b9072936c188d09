import numpy as np


def noise_floor(length, vocabulary_size):
    return length * np.log(vocabulary_size) / (length + 1)


def guess(forward_inputs, backward_inputs, length, vocabulary_size):
    label_index = length - 1 - len(forward_inputs)  # In right-to-left order.
    if label_index < len(backward_inputs):
        return np.eye(vocabulary_size)[backward_inputs[label_index]]
    return np.full(vocabulary_size, 1 / vocabulary_size)
