from keras import ops

PAD, EOL, EOR = 0, 2, 3


def greedy_step(predict, tokens, end_token):
    logits = predict(tokens)[:, -1]
    token_ids = ops.arange(logits.shape[1])
    is_allowed = (token_ids > EOR) | (token_ids == end_token)
    next_token = ops.argmax(ops.where(is_allowed, logits, -1e9), axis=1)
    is_finished = ops.any(tokens == end_token, axis=1)
    next_token = ops.where(is_finished, PAD, next_token)
    return ops.concatenate([tokens, next_token[:, None]], axis=1)
