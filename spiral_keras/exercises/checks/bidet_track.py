"""Checks of the Keras parts of UniDeT and BiDeT."""

import numpy as np
import tensorflow as tf
from keras import layers, ops
from numpy.random import Generator

from spiral_keras.core.network import compute_token_losses
from spiral_keras.exercises.checks.assertions import (
    Answer,
    is_close,
    require,
    require_shape,
    require_value,
)
from spiral_keras.exercises.checks.fit_recorder import FitRecorder
from spiral_keras.exercises.checks.probes import (
    build_with_random_weights,
    compute_dependency_mask,
    convert_to_tensors,
    get_appended_column,
    require_parameter_count,
    require_trainable,
    sample_normal,
    sample_targets,
)
from spiral_keras.special_tokens import EOL, EOR, PAD, UNKNOWN

WIDTH = 3
UNITS = 4
LSTM_PARAMETER_COUNT = 4 * UNITS * (WIDTH + UNITS + 1)
IGNORED_STATE_HINT = "your decoder does not depend on the source: pass `initial_state=state`"


def compute_final_state(
    weights: list[np.ndarray], inputs: np.ndarray, state: list[np.ndarray] | None = None
) -> np.ndarray:
    """Run a reference LSTM with `weights` on `inputs` [B, T, D], starting from `state` or zeros.

    Returns:
        The final hidden state and cell state, [2, B, UNITS].
    """
    cell = layers.LSTMCell(UNITS)
    cell.build(inputs.shape)
    cell.set_weights(weights)
    state = state or cell.get_initial_state(len(inputs))
    for position in range(inputs.shape[1]):
        _, state = cell(inputs[:, position], list(convert_to_tensors(*state)))
    return np.array(state)


def repeat_state(state: list[np.ndarray], batch_size: int) -> list[np.ndarray]:
    """Repeat a hidden state and a cell state [1, UNITS] along the batch axis."""
    return [array.repeat(batch_size, axis=0) for array in state]


def check_encoder(answer: Answer, rng: Generator) -> None:
    """Test the size and the masking, and compare the state with two reference LSTMs."""
    embedded = sample_normal(rng, 3, 5, WIDTH)
    padding_mask = np.arange(5) < np.array([[5], [2], [4]])
    layer = answer.Encoder(UNITS)
    encode = build_with_random_weights(layer, rng, embedded, padding_mask)
    require_parameter_count(
        layer,
        2 * LSTM_PARAMETER_COUNT,
        {"your encoder is unidirectional; it needs two LSTMs": LSTM_PARAMETER_COUNT},
    )
    states = encode(embedded, padding_mask)
    require(
        states.shape != (2, 3, 2 * UNITS), "add the two directions' states; you concatenate them"
    )
    require_shape(states, (2, 3, UNITS), "[hidden, cell]")
    unpadded_states = encode(embedded[1:2, :2], padding_mask[1:2, :2])
    require(
        is_close(unpadded_states, states[:, 1:2]),
        "padding changes a sentence's state: call the LSTMs with `mask=padding_mask`",
    )

    # The first sentence has no padding. Either of the student's LSTMs may be the forward one.
    sentence, actual = embedded[:1], states[:, 0]
    first_weights, second_weights = layer.get_weights()[:3], layer.get_weights()[3:]
    first_forward = compute_final_state(first_weights, sentence)[:, 0]
    first_backward = compute_final_state(first_weights, sentence[:, ::-1])[:, 0]
    second_forward = compute_final_state(second_weights, sentence)[:, 0]
    second_backward = compute_final_state(second_weights, sentence[:, ::-1])[:, 0]
    expected = first_forward + second_backward
    known_errors = {
        "you return [cell, hidden]; an LSTM expects [hidden, cell]": expected[::-1],
        "both of your LSTMs read from left to right": first_forward + second_forward,
        "you use one direction's state only; add the other's": first_forward,
    }
    for hint, incorrect_state in known_errors.items():
        require(not is_close(actual, incorrect_state), hint)
    require(
        is_close(actual, expected) or is_close(actual, first_backward + second_forward),
        "add hidden to hidden and cell to cell: `Bidirectional` returns its output, then the "
        "forward hidden and cell states, then the backward hidden and cell states",
    )
    require_trainable(layer, embedded, padding_mask)


def check_decoder(answer: Answer, rng: Generator) -> None:
    """Test the shape and causality, and compare the last output with a reference LSTM."""
    embedded = sample_normal(rng, 1, 5, WIDTH)
    state = list(sample_normal(rng, 2, 1, UNITS))
    layer = answer.Decoder(UNITS)
    decode = build_with_random_weights(layer, rng, embedded, state)
    require_parameter_count(layer, LSTM_PARAMETER_COUNT)
    outputs = decode(embedded, state)
    require(outputs.shape != (1, UNITS), "you return the last output only: `return_sequences=True`")
    require(
        outputs.shape != (1, 5, UNITS), "nothing follows the last token, so drop it from the input"
    )
    require_shape(outputs, (1, 4, UNITS), "the outputs")
    zero_state = [np.zeros_like(array) for array in state]
    require(not is_close(outputs, decode(embedded, zero_state)), IGNORED_STATE_HINT)

    dependencies = compute_dependency_mask(
        lambda batch: decode(batch, repeat_state(state, len(batch))), embedded
    ).any(axis=2)
    require(
        not np.triu(dependencies, 1).any(),
        "an output depends on its own label: drop the last token, not the first",
    )
    expected_hidden, _ = compute_final_state(layer.get_weights(), embedded[:, :-1], state)
    require(
        is_close(outputs[:, -1], expected_hidden),
        "return the LSTM's outputs unchanged, with the initial state in the order [hidden, cell]",
    )
    require_trainable(layer, embedded, state)


def check_bidet_decoder(answer: Answer, rng: Generator) -> None:
    """Test which input positions each half of the output depends on."""
    length, padded_length = 4, 6
    embedded = sample_normal(rng, 1, padded_length, WIDTH)
    padding_mask = np.arange(padded_length)[None] < length
    state = list(sample_normal(rng, 2, 1, UNITS))
    layer = answer.BiDeTDecoder(UNITS)
    call_layer = build_with_random_weights(layer, rng, embedded, padding_mask, state)
    require_parameter_count(
        layer,
        2 * LSTM_PARAMETER_COUNT,
        {"you share one LSTM; each direction needs its own": LSTM_PARAMETER_COUNT},
    )

    def decode(batch: np.ndarray) -> np.ndarray:
        batch_mask = padding_mask.repeat(len(batch), axis=0)
        return call_layer(batch, batch_mask, repeat_state(state, len(batch)))

    shape = (1, padded_length, 2 * UNITS)
    outputs = require_shape(decode(embedded), shape, "the concatenated outputs")[0, :length]
    _require_aligned_decoders(compute_dependency_mask(decode, embedded)[:length])
    require(
        is_close(outputs[0, :UNITS], 0) and is_close(outputs[-1, UNITS:], 0),
        "where an LSTM has read no token, its half should be zeros",
    )

    zero_state = [np.zeros_like(array) for array in state]
    is_unchanged = np.isclose(outputs, call_layer(embedded, padding_mask, zero_state)[0, :length])
    require(
        not (is_unchanged[:, :UNITS].all() or is_unchanged[:, UNITS:].all()),
        f"{IGNORED_STATE_HINT} to both LSTMs",
    )
    mixed_mask = np.arange(padded_length) < np.array([[padded_length], [length]])
    batch_outputs = call_layer(embedded.repeat(2, axis=0), mixed_mask, repeat_state(state, 2))
    require(
        is_close(batch_outputs[1, :length], outputs),
        "a longer sentence in the batch changes the outputs: use each sentence's own length",
    )
    require_trainable(layer, embedded, padding_mask, state)


def _require_aligned_decoders(dependencies: np.ndarray) -> None:
    """`dependencies` [length, padded length, 2·UNITS] is True where an output reads an input."""
    length, padded_length, _ = dependencies.shape
    forward = dependencies[..., :UNITS].any(axis=2)
    backward = dependencies[..., UNITS:].any(axis=2)
    output_position, input_position = np.ogrid[:length, :padded_length]
    is_prefix = input_position < output_position
    is_suffix = (input_position > output_position) & (input_position < length)

    require(not (forward == is_suffix).all(), "the left-to-right half comes first")
    require(
        not backward[:, length:].any(),
        "your right-to-left LSTM reads padding: reverse each sentence within its own length",
    )
    require(not (backward == is_prefix).all(), "your second LSTM reads from left to right too")
    require(
        not (backward == is_suffix[::-1]).all(),
        "you left each right-to-left output at its step, where past the middle it has read the "
        "label; reverse the outputs too",
    )
    require(
        not (forward | backward).diagonal().any(),
        "you are off by one: the output at position t has read token t, which is its label",
    )
    require(
        (forward == is_prefix).all(),
        "at position t, the first half should depend on tokens 0 to t-1",
    )
    require(
        (backward == is_suffix).all(),
        "at position t, the second half should depend on all tokens after t",
    )


def check_cross_entropy(answer: Answer, rng: Generator) -> None:
    """Compare with the mean loss per non-padding token, also for large logits."""
    labels = sample_targets(rng, [5, 1, 2], vocabulary_size=9)[:, 1:]
    logits = 2 * sample_normal(rng, 3, 6, 9)
    padding_mask = labels != PAD
    token_count = padding_mask.sum()
    losses = np.array(compute_token_losses(labels, logits))  # Zero at padding.
    unmasked_losses = np.where(padding_mask, losses, -ops.log_softmax(logits)[..., PAD])
    expected = losses.sum() / token_count
    known_errors = {
        "you count padding as tokens, so the loss falls as the batches get more padding": (
            losses.mean()
        ),
        "you count padding as tokens, and train the model to predict it": unmasked_losses.mean(),
        "the loss at padding positions must be 0": unmasked_losses.sum() / token_count,
        "you average each sentence first, which gives a short sentence's tokens more weight; "
        "divide the batch's sum by its token count": (
            np.mean(losses.sum(axis=1) / padding_mask.sum(axis=1))
        ),
        "you leave out the end token, which the model must predict too": (
            losses[labels > EOR].mean()
        ),
        "a product with a boolean tensor is boolean: use `ops.cast` on your mask": (
            np.mean(losses[padding_mask] >= 1)
        ),
        "that is in bits; use the natural logarithm": expected / np.log(2),
        "that is the sum; divide it by the number of tokens": losses.sum(),
        "that is the log-probability; the loss is its negative": -expected,
    }

    def compute_loss(logits: np.ndarray) -> np.ndarray:
        result = answer.cross_entropy(*convert_to_tensors(labels, logits))
        return require_shape(result, (), "the loss")

    require(
        is_close(compute_loss(logits), compute_loss(logits + 3)),
        "logits are not probabilities: pass `from_logits=True`, or use `ops.log_softmax`",
    )
    require_value(compute_loss(logits), expected, "the loss of a random batch", known_errors, 1e-4)
    large_logits = 200 * logits
    expected = np.sum(compute_token_losses(labels, large_logits)) / token_count
    require(
        is_close(compute_loss(large_logits), expected),
        "large logits overflow: use `ops.log_softmax`, not the logarithm of a softmax",
    )
    require_trainable(answer.cross_entropy, labels, logits)


def check_train(answer: Answer, rng: Generator) -> None:
    """Record a training run, and test its batches, optimizer and learning rates."""
    batch_count, epoch_count = int(rng.integers(4, 7)), int(rng.integers(2, 4))
    validation_id = -1
    network = FitRecorder(batch_count * epoch_count)
    train_dataset = tf.data.Dataset.range(batch_count)
    validation_dataset = tf.data.Dataset.range(validation_id, 0)
    answer.get_callable("train")(network, train_dataset, validation_dataset, epoch_count)

    steps = network.log.train_steps
    require(len(steps) != batch_count, "you train for one epoch only: pass `epochs` to `fit`")
    require(
        all(step.batch_id != validation_id for step in steps),
        "never train on the validation dataset",
    )
    learning_rates = network.get_learning_rates()
    require(
        network.log.validation_batch_ids == [validation_id] * epoch_count,
        "pass the validation dataset to `fit` as `validation_data`",
    )
    require(steps[0].optimizer.global_clipnorm == 1, "clip the gradient: `global_clipnorm=1.0`")
    initial_rate, final_rate = learning_rates[0], learning_rates[-1]
    require(
        is_close(initial_rate, 0.01),
        f"the learning rate should start at 0.01, not {initial_rate:.2g}",
    )
    require(final_rate < initial_rate, "your learning rate never decays: pass a schedule to Adam")
    require(
        final_rate > 0,
        "your learning rate reaches 0 before training ends: a schedule counts steps, and each "
        "epoch has `len(train_dataset)` of them",
    )
    require(final_rate < 0.002, "your learning rate should decay to 0 at the end of training")


def check_greedy_step(answer: Answer, rng: Generator) -> None:
    """Test one batch in each direction, whose rows cover the rules for choosing a token."""
    vocabulary_size = 30
    for start_token, end_token in ((EOL, EOR), (EOR, EOL)):
        tokens = rng.integers(EOR + 1, vocabulary_size, (7, 3)).astype("int32")
        tokens[:, 0] = start_token
        tokens[5, 2] = end_token  # Row 5 has just finished.
        tokens[6, 1:] = end_token, PAD  # Row 6 finished one step earlier.
        logits = sample_normal(rng, 7, 3, vocabulary_size)
        logits[:, :, : EOR + 1] = -9
        best_words = logits[:, -1].argmax(axis=1)
        # In rows 1 to 4 a special token has the highest logit. Only the end token is allowed.
        logits[[1, 2, 3, 4], -1, [end_token, PAD, start_token, UNKNOWN]] = 9
        logits -= 20  # A token that is masked with 0 then has the highest logit.

        def predict(_: tf.Tensor, logits: np.ndarray = logits) -> tf.Tensor:
            return tf.convert_to_tensor(logits)

        result = answer.greedy_step(predict, tf.convert_to_tensor(tokens), end_token)
        actual = get_appended_column(result, tokens, "`tokens`")
        require(actual[0] > EOR, "mask a token with a very low logit, such as -1e9: 0 may be high")
        require(
            actual[0] == best_words[0],
            "take the highest logit at the last position: `logits[:, -1]`",
        )
        require(
            actual[1] == end_token,
            "your sentences cannot finish: allow `end_token`, which depends on the direction",
        )
        require(
            (actual[2:5] == best_words[2:5]).all(),
            "generate only a word or `end_token`, never [PAD] or [UNK]",
        )
        require(actual[5] == PAD, "you generate after `end_token`: a finished sentence gets [PAD]")
        require(actual[6] == PAD, "a sentence stays finished: search the whole row for `end_token`")


CHECKS = {
    "Encoder": check_encoder,
    "Decoder": check_decoder,
    "BiDeTDecoder": check_bidet_decoder,
    "cross_entropy": check_cross_entropy,
    "train": check_train,
    "greedy_step": check_greedy_step,
}
