from keras import ops

PAD = 0


def cross_entropy(labels, logits):
    losses = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    weights = ops.cast(labels != PAD, "float32")
    return ops.sum(losses * weights) / ops.sum(weights)
