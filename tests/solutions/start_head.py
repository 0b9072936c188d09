from keras import layers, ops


class StartHead(layers.Layer):
    def __init__(self, width, vocabulary_size):
        super().__init__()
        self.inner = layers.Dense(width)
        self.outer = layers.Dense(vocabulary_size, use_bias=False)

    def call(self, encoded, padding_mask):
        potentials = self.outer(self.inner(encoded))
        alpha = ops.softmax(ops.where(padding_mask[:, :, None], potentials, -1e9), axis=1)
        return ops.sum(alpha * potentials, axis=1)
