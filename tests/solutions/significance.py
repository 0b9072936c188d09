import numpy as np


def compute_gain(unidet, bidet, metric):
    return metric(bidet.sum(axis=0)) - metric(unidet.sum(axis=0))


def p_value(unidet, bidet, metric, resamples):
    observed_gain = abs(compute_gain(unidet, bidet, metric))
    gains = np.array([compute_gain(unidet[rows], bidet[rows], metric) for rows in resamples])
    extreme_count = np.sum(np.abs(gains - gains.mean()) >= observed_gain)
    return (extreme_count + 1) / (len(resamples) + 1)


def bidet_wins(unidet, bidet, metric, resamples):
    differing_count = (unidet != bidet).any(axis=1).sum()
    if differing_count < 30:
        return False
    is_better = compute_gain(unidet, bidet, metric) > 0
    is_significant = p_value(unidet, bidet, metric, resamples) < 0.05
    return is_better and is_significant
