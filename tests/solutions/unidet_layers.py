from keras import layers


class Encoder(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.lstm = layers.Bidirectional(layers.LSTM(units, return_state=True))

    def call(self, embedded, padding_mask):
        _, hidden, cell, backward_hidden, backward_cell = self.lstm(embedded, mask=padding_mask)
        return [hidden + backward_hidden, cell + backward_cell]


class Decoder(layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.lstm = layers.LSTM(units, return_sequences=True)

    def call(self, embedded, state):
        return self.lstm(embedded[:, :-1], initial_state=state)
