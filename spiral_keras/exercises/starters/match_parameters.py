"""Match UniDeT's parameter count to BiDeT's.

BiDeT has more parameters than UniDeT, so its gain might come from capacity alone. To control for
that, widen UniDeT until the counts match. Both models consist of:

- an embedding table for each language, with a vector of size `width` for each token;
- a bidirectional LSTM encoder, with `hidden_size` units in each direction;
- one LSTM decoder (UniDeT) or two (BiDeT), with `hidden_size` units, on the target embeddings;
- an output projection without a bias, from the decoders' concatenated outputs to the target
  vocabulary.

`source_size` and `target_size` are the sizes of the two vocabularies.
"""


def lstm_parameters(input_size: int, hidden_size: int) -> int:
    """Return the parameter count of one Keras LSTM, including its biases."""
    raise NotImplementedError


def parameters(
    decoder_count: int, source_size: int, target_size: int, width: int, hidden_size: int
) -> int:
    """Return the parameter count of UniDeT (`decoder_count` is 1) or of BiDeT (2)."""
    raise NotImplementedError


def matching_hidden(source_size: int, target_size: int, width: int, hidden_size: int) -> int:
    """Return the hidden size at which UniDeT's count is closest to BiDeT's with `hidden_size`."""
    raise NotImplementedError
