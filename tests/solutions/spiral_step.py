from keras import ops

PAD, EOL, EOR = 0, 2, 3
LEFT, RIGHT = 0, 1


def spiral_step(predict, tokens, directions):
    scores, is_closed = [], []
    for side, end_token in ((LEFT, EOL), (RIGHT, EOR)):
        input_directions = ops.pad(directions, [[0, 0], [0, 1]], constant_values=side)
        log_probs = ops.log_softmax(predict(tokens, input_directions)[:, -1])
        vocabulary_size = log_probs.shape[1]
        token_ids = ops.arange(vocabulary_size)
        is_allowed = (token_ids > EOR) | (token_ids == end_token)
        is_closed.append(ops.any(tokens == end_token, axis=1, keepdims=True))
        scores.append(ops.where(is_allowed & ~is_closed[side], log_probs, -1e9))
    best_index = ops.argmax(ops.concatenate(scores, axis=1), axis=1)[:, None]
    next_direction = best_index // vocabulary_size
    next_token = best_index % vocabulary_size
    next_token = ops.where(is_closed[LEFT] & is_closed[RIGHT], PAD, next_token)
    tokens = ops.concatenate([tokens, next_token], axis=1)
    return tokens, ops.concatenate([directions, next_direction], axis=1)
