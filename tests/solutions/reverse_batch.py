import numpy as np

PAD = 0


def reverse(target):
    reversed_target = target.copy()
    for row, length in enumerate(np.sum(target != PAD, axis=1)):
        reversed_target[row, :length] = target[row, :length][::-1]
    return reversed_target
