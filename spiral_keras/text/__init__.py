"""Text processing without tensors: normalization, sentences, placeholders, case and terms."""
