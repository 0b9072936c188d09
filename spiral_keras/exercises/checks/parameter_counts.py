"""Checks of the task `match_parameters`, against the library's networks."""

from typing import Any

from keras import layers
from numpy.random import Generator

from spiral_keras.core.bidet import BiDeT, UniDeT
from spiral_keras.exercises.checks.assertions import Answer, require, require_shape, require_value


def check_lstm_parameters(answer: Answer, rng: Generator) -> None:
    """Compare the count with that of a Keras LSTM cell."""
    input_size, units = rng.integers(3, 40, 2).tolist()
    cell = layers.LSTMCell(units)
    cell.build((None, input_size))
    expected = cell.count_params()
    known_errors = {
        "an LSTM has four sets of weights: three gates and the candidate state": expected / 4,
        "each of an LSTM's gates also has a bias": expected - 4 * units,
        "Keras gives each gate one bias, not two": expected + 4 * units,
        "each gate also has a recurrent kernel for the hidden state": expected - 4 * units**2,
    }
    description = f"the parameter count of an LSTM with {input_size} inputs and {units} units"
    require_value(answer.lstm_parameters(input_size, units), expected, description, known_errors)


def check_parameters(answer: Answer, rng: Generator) -> None:
    """Compare the counts with those of a UniDeT and a BiDeT."""
    sizes = rng.integers((31, 17, 3, 9), (60, 30, 8, 16)).tolist()
    source_size, target_size, width, units = sizes
    arguments: dict[str, Any] = {"source_vocabulary": source_size, "width": width, "units": units}
    configuration = (
        f"with {source_size} source tokens, {target_size} target tokens, width {width} and "
        f"{units} units"
    )

    expected = UniDeT(target_size, **arguments).count_params()
    lstm_size = 4 * units * (width + units + 1)
    known_errors = {
        "the encoder is bidirectional, so it has two LSTMs": expected - lstm_size,
        "the output projection has no bias here": expected + target_size,
        "each language has its own embedding table": expected - source_size * width,
    }
    description = f"UniDeT's parameter count {configuration}"
    require_value(answer.parameters(1, *sizes), expected, description, known_errors)

    expected = BiDeT(target_size, **arguments).count_params()
    known_errors = {
        "BiDeT's output projection reads two outputs, so it is twice as large as UniDeT's": (
            expected - units * target_size
        ),
        "BiDeT's two decoders share one embedding table": expected + target_size * width,
    }
    description = f"BiDeT's parameter count {configuration}"
    require_value(answer.parameters(2, *sizes), expected, description, known_errors)


def check_matching_hidden(answer: Answer, rng: Generator) -> None:
    """Require that neither adjacent size brings UniDeT closer to BiDeT's parameter count."""
    sizes = (9000, 7000, 128)  # The two vocabularies and the embedding width.
    for bidet_units in rng.integers(64, 300, 30).tolist():
        bidet_count = answer.parameters(2, *sizes, bidet_units)
        result = answer.matching_hidden(*sizes, bidet_units)
        units = require_shape(result, (), "the number of units").item()
        require(units == int(units), f"an LSTM cannot have {units} units")
        narrower_count, count, wider_count = (
            answer.parameters(1, *sizes, int(units) + offset) for offset in (-1, 0, 1)
        )
        require(
            narrower_count < count < wider_count,
            "this check uses `parameters`, whose result should increase with `hidden_size`",
        )
        difference = abs(count - bidet_count)
        summary = f"with {units} units UniDeT has {count:,} parameters and BiDeT {bidet_count:,}"
        require(
            abs(narrower_count - bidet_count) >= difference,
            f"{summary}: a narrower one comes closer",
        )
        require(
            abs(wider_count - bidet_count) >= difference, f"{summary}: a wider one comes closer"
        )


CHECKS = {
    "lstm_parameters": check_lstm_parameters,
    "parameters": check_parameters,
    "matching_hidden": check_matching_hidden,
}
