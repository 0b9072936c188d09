import numpy as np

PAD, EOL, EOR = 0, 2, 3
LEFT, RIGHT = 0, 1


def beam_step(beam, log_probs, beam_size):
    best_scores = {}
    for (segment, score), hypothesis_log_probs in zip(beam, log_probs, strict=True):
        for (direction, token), log_prob in np.ndenumerate(hypothesis_log_probs):
            if direction == LEFT and segment[0] != EOL and token not in (PAD, EOR):
                extended = (token, *segment)
            elif direction == RIGHT and segment[-1] != EOR and token not in (PAD, EOL):
                extended = (*segment, token)
            else:
                continue
            best_scores[extended] = max(score + log_prob, best_scores.get(extended, -np.inf))
    return sorted(best_scores.items(), key=lambda hypothesis: -hypothesis[1])[:beam_size]
