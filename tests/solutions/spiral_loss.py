from keras import ops

PAD = 0


def translation_loss(target, order, logits):
    labels = ops.take_along_axis(target, order, axis=1)[:, 1:]
    losses = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    return ops.sum(ops.where(labels != PAD, losses, 0.0))


def start_loss(target, logits, start_token_ids):
    occurs = ops.cast(ops.any(target[:, :, None] == start_token_ids, axis=1), "float32")
    return ops.sum(ops.binary_crossentropy(occurs, logits, from_logits=True))
