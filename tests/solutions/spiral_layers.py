from keras import layers


class DirectionEmbedding(layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.table = layers.Embedding(2, width)

    def call(self, embedded, direction):
        return embedded + self.table(direction)


class DecoderBlock(layers.Layer):
    def __init__(self, width, head_count):
        super().__init__()
        self.norms = [layers.LayerNormalization() for _ in range(3)]
        self.self_attention = layers.MultiHeadAttention(head_count, width // head_count)
        self.cross_attention = layers.MultiHeadAttention(head_count, width // head_count)
        self.intermediate_dense = layers.Dense(2 * width, "relu")
        self.output_dense = layers.Dense(width)

    def call(self, x, encoded, padding_mask):
        normalized = self.norms[0](x)
        x = x + self.self_attention(normalized, normalized, use_causal_mask=True)
        normalized = self.norms[1](x)
        x = x + self.cross_attention(normalized, encoded, attention_mask=padding_mask[:, None])
        normalized = self.norms[2](x)
        return x + self.output_dense(self.intermediate_dense(normalized))
