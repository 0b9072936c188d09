def lstm_parameters(input_size, hidden_size):
    return 4 * hidden_size * (input_size + hidden_size + 1)


def parameters(decoder_count, source_size, target_size, width, hidden_size):
    embedding_count = (source_size + target_size) * width
    lstm_count = (2 + decoder_count) * lstm_parameters(width, hidden_size)
    projection_count = decoder_count * hidden_size * target_size
    return embedding_count + lstm_count + projection_count


def matching_hidden(source_size, target_size, width, hidden_size):
    bidet_count = parameters(2, source_size, target_size, width, hidden_size)

    def compute_distance(units):
        difference = parameters(1, source_size, target_size, width, units) - bidet_count
        return abs(difference)

    return min(range(hidden_size, 2 * hidden_size + 1), key=compute_distance)
