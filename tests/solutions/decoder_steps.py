import numpy as np

LEFT, RIGHT = 0, 1


def unroll(target, order):
    generated = target[order]
    directions = np.where(order[1:] > order[0], RIGHT, LEFT)
    return generated[:-1], directions, generated[1:]
