"""The token ids and directions that the data pipeline, the networks and the search share."""

# [EOL] ends a sentence on the left and [EOR] on the right. In left-to-right decoding they are the
# usual BOS and EOS tokens.
PAD, UNKNOWN, EOL, EOR = 0, 1, 2, 3
SPECIAL_PIECES = ("[PAD]", "[UNK]", "[EOL]", "[EOR]")
OPPOSITE_END = {EOL: EOR, EOR: EOL}

LEFT, RIGHT = 0, 1  # The side of a partial sentence on which the next token is generated.
