from keras import layers, ops


def reverse_sentences(x, padding_mask):
    lengths = ops.sum(ops.cast(padding_mask, "int32"), axis=1, keepdims=True)
    positions = ops.arange(ops.shape(x)[1])[None]
    order = ops.where(padding_mask, lengths - 1 - positions, positions)
    return ops.take_along_axis(x, order[:, :, None], axis=1)


def run_shifted(lstm, x, state):
    return ops.pad(lstm(x[:, :-1], initial_state=state), [[0, 0], [1, 0], [0, 0]])


class BiDeTDecoder(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.forward_lstm = layers.LSTM(units, return_sequences=True)
        self.backward_lstm = layers.LSTM(units, return_sequences=True)

    def call(self, embedded, padding_mask, state):
        forward = run_shifted(self.forward_lstm, embedded, state)
        backward = run_shifted(self.backward_lstm, reverse_sentences(embedded, padding_mask), state)
        aligned_backward = reverse_sentences(backward, padding_mask)
        return ops.concatenate([forward, aligned_backward], axis=-1)
