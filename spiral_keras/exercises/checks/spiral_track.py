"""Checks of the Keras parts of the spiral transformer."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras import ops
from numpy.random import Generator

from spiral_keras.core.orders import sample_spiral_order
from spiral_keras.exercises.checks.assertions import (
    Answer,
    is_close,
    require,
    require_shape,
    require_value,
)
from spiral_keras.exercises.checks.fit_recorder import InfiniteDatasetRecorder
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
from spiral_keras.special_tokens import EOL, EOR, LEFT, PAD, RIGHT, UNKNOWN

WIDTH = 6
VOCABULARY_SIZE = 11
FROM_LOGITS_HINT = "these are logits: pass `from_logits=True`"


def check_direction_embedding(answer: Answer, rng: Generator) -> None:
    """Require that the layer adds one learned vector for each direction."""
    embedded = sample_normal(rng, 2, 4, WIDTH)
    directions = np.array([rng.permutation(4) % 2] * 2, "int32")
    layer = answer.DirectionEmbedding(WIDTH)
    outputs = build_with_random_weights(layer, rng, embedded, directions)(embedded, directions)
    require(
        outputs.shape != (2, 4, 2 * WIDTH), "eq. 7 adds the two embeddings; you concatenate them"
    )
    offsets = require_shape(outputs, embedded.shape, "the result") - embedded
    require_parameter_count(
        layer, 2 * WIDTH, {"one vector is not enough: each direction needs its own": WIDTH}
    )
    left_offsets, right_offsets = offsets[directions == LEFT], offsets[directions == RIGHT]
    require(
        is_close(left_offsets, left_offsets[0]) and is_close(right_offsets, right_offsets[0]),
        "add the direction's embedding to the token's, and change nothing else",
    )
    require(
        not is_close(left_offsets[0], right_offsets[0]), "your decoder cannot tell left from right"
    )
    require_trainable(layer, embedded, directions)


def check_decoder_block(answer: Answer, rng: Generator) -> None:
    """Test the parameter count, both attention masks and the residual connections."""
    source_length = 3
    inputs = sample_normal(rng, 1, 4, WIDTH)
    encoded = sample_normal(rng, 1, 5, WIDTH)
    padding_mask = np.arange(5)[None] < source_length
    layer = answer.DecoderBlock(WIDTH, 2)
    call_layer = build_with_random_weights(layer, rng, inputs, encoded, padding_mask)
    outputs = require_shape(call_layer(inputs, encoded, padding_mask), inputs.shape, "the result")

    attention_size = 4 * WIDTH * (WIDTH + 1)
    norm_size = 2 * WIDTH
    feed_forward_size = WIDTH * (4 * WIDTH + 3)
    expected_size = 2 * attention_size + 3 * norm_size + feed_forward_size
    known_errors = {
        "self-attention and cross-attention each need a layer of their own": (
            expected_size - attention_size
        ),
        "each of the three sublayers needs its own normalization": expected_size - 2 * norm_size,
        "each head has the size `width // head_count`, not `width`": (
            expected_size + 2 * (attention_size - WIDTH)
        ),
    }
    require_parameter_count(layer, expected_size, known_errors)

    def call_broadcast(inputs: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        batch_size = max(len(inputs), len(encoded))
        arrays = (inputs, encoded, padding_mask)
        return call_layer(*(array.repeat(batch_size // len(array), axis=0) for array in arrays))

    target_dependencies = compute_dependency_mask(
        lambda batch: call_broadcast(batch, encoded), inputs
    ).any(axis=2)
    require(
        not np.triu(target_dependencies, 1).any(),
        "a step sees later steps, which contain its label: pass `use_causal_mask=True`",
    )
    require(
        (target_dependencies == np.tri(4)).all(),
        "each step should attend to itself and to all earlier steps",
    )
    source_dependencies = compute_dependency_mask(
        lambda batch: call_broadcast(inputs, batch), encoded
    ).any(axis=2)
    require(source_dependencies.any(), "your decoder ignores the source: attend to `encoded`")
    require(
        source_dependencies[:, :source_length].all(),
        "every step may attend to the whole source; the mask is True where attention is allowed",
    )
    require(
        not source_dependencies[:, source_length:].any(),
        "your decoder attends to the source's padding: use `padding_mask`",
    )
    # Layer normalization removes a constant offset, so only the residual path can preserve it.
    require(
        is_close(call_broadcast(inputs + 3, encoded), outputs + 3),
        "each sublayer reads norm(x), and its result is added to x itself, without normalization",
    )
    require_trainable(layer, inputs, encoded, padding_mask)


def pool_potentials(potentials: np.ndarray, padding_mask: np.ndarray) -> np.ndarray:
    """Eqs. 9 and 10: reduce `potentials` [B, S, V] to logits [B, V], ignoring padding."""
    masked_potentials = np.where(padding_mask[:, :, None], potentials, -1e9)
    attention = np.array(ops.softmax(masked_potentials, axis=1))
    return np.sum(attention * potentials, axis=1)


def check_start_head(answer: Answer, rng: Generator) -> None:
    """Compare with eqs. 8-10, evaluated with the student's weights."""
    encoded = sample_normal(rng, 2, 4, WIDTH)
    padding_mask = np.arange(4) < np.array([[4], [2]])
    layer = answer.StartHead(WIDTH, VOCABULARY_SIZE)
    call_layer = build_with_random_weights(layer, rng, encoded, padding_mask)
    actual = require_shape(call_layer(encoded, padding_mask), (2, VOCABULARY_SIZE), "the logits")
    expected_size = WIDTH * (WIDTH + 1 + VOCABULARY_SIZE)
    size_errors = {
        "eq. 8 has no bias after `outer`: `use_bias=False`": expected_size + VOCABULARY_SIZE,
        "eq. 8 adds a bias between its two matrices": expected_size - WIDTH,
    }
    require_parameter_count(layer, expected_size, size_errors)

    weights_by_shape = {weight.shape: weight for weight in layer.get_weights()}
    outer_kernel = weights_by_shape[WIDTH, VOCABULARY_SIZE]
    hidden = encoded @ weights_by_shape[WIDTH, WIDTH] + weights_by_shape[(WIDTH,)]
    potentials = hidden @ outer_kernel
    expected = pool_potentials(potentials, padding_mask)
    known_errors = {
        "your softmax runs over the vocabulary; in eq. 9 each target token has an attention "
        "distribution over the source positions": (
            np.sum(ops.softmax(potentials, axis=2) * potentials, axis=1)
        ),
        "eq. 10 weights the potentials by α; yours is their plain mean": potentials.mean(axis=1),
        "return the logits, before the sigmoid": ops.sigmoid(expected),
        "eq. 8 has no ReLU between its two matrices": (
            pool_potentials(hidden.clip(0) @ outer_kernel, padding_mask)
        ),
    }
    # Row 0 has no padding, so it separates errors in the equations from errors in the masking.
    for hint, incorrect_logits in known_errors.items():
        require(not is_close(actual[0], incorrect_logits[0]), hint)
    require(is_close(actual[0], expected[0]), "your logits are not Σ α · v: see eqs. 8-10")
    require(
        is_close(actual, expected),
        "your head attends to padding: before the softmax, set its potentials to -1e9",
    )
    require_trainable(layer, encoded, padding_mask)


def check_translation_loss(answer: Answer, rng: Generator) -> None:
    """Compare with the summed loss of the labels in generation order."""
    target = sample_targets(rng, [6, 2, 4, 5], VOCABULARY_SIZE)
    logits = 2 * sample_normal(rng, 4, 7, VOCABULARY_SIZE)
    noise = rng.random((4, 10), np.float32)
    order = np.array(sample_spiral_order(target, noise, np.array([3, 2, 4, 1])))
    generated = np.take_along_axis(target, order, axis=1)
    labels = generated[:, 1:]
    log_probs = np.array(ops.log_softmax(logits))

    def sum_losses(labels: np.ndarray, include_padding: bool = False) -> float:
        losses = -np.take_along_axis(log_probs, labels[:, :, None], axis=2)[:, :, 0]
        return float(losses.sum() if include_padding else losses[labels != PAD].sum())

    def compute_loss(logits: np.ndarray) -> np.ndarray:
        result = answer.translation_loss(*convert_to_tensors(target, order, logits))
        return require_shape(result, (), "the loss")

    require(is_close(compute_loss(logits), compute_loss(logits + 3)), FROM_LOGITS_HINT)
    expected = sum_losses(labels)
    known_errors = {
        "your labels go left to right; they should follow the order": sum_losses(target[:, 1:]),
        "your labels are the decoder's inputs: the first token is given, so drop that one": (
            sum_losses(generated[:, :-1])
        ),
        "the loss at padding positions must be 0": sum_losses(labels, include_padding=True),
        "return the sum; the library divides it by the token count": (
            expected / np.count_nonzero(labels)
        ),
    }
    require_value(compute_loss(logits), expected, "the loss of a random batch", known_errors, 1e-3)
    require_trainable(answer.translation_loss, target, order, logits)


def sum_binary_cross_entropy(labels: np.ndarray, logits: np.ndarray) -> float:
    """Return the sum over all elements, in a form that is stable for large `logits`."""
    return np.sum(np.logaddexp(0, logits) - labels * logits)


def check_start_loss(answer: Answer, rng: Generator) -> None:
    """Compare with the summed binary cross-entropy of token occurrence."""
    start_token_count = 5
    target = sample_targets(rng, [6, 2, 4], VOCABULARY_SIZE)
    logits = 2 * sample_normal(rng, 3, start_token_count)
    word_ids = np.arange(EOR + 1, VOCABULARY_SIZE, dtype="int32")
    start_token_ids = rng.permutation(word_ids)[:start_token_count]
    target[0, 1:3] = start_token_ids[0]  # One token occurs at least twice.
    occurrence_counts = np.sum(target[:, :, None] == start_token_ids, axis=1)
    labels = occurrence_counts > 0

    def call_answer(target: Any, logits: Any) -> Any:
        return answer.start_loss(*convert_to_tensors(target, logits, start_token_ids))

    actual = require_shape(call_answer(target, logits), (), "the loss")
    expected = sum_binary_cross_entropy(labels, logits)
    # Without `from_logits`, Keras clips its input to probabilities. That magnifies rounding errors.
    probabilities = logits.clip(1e-7, 1 - 1e-7).astype(float)
    clipped_loss = sum_binary_cross_entropy(labels, np.log(probabilities / (1 - probabilities)))
    require(is_close(actual, expected) or abs(actual - clipped_loss) > 2, FROM_LOGITS_HINT)
    known_errors = {
        "a token that occurs twice still has the label 1": (
            sum_binary_cross_entropy(occurrence_counts, logits)
        ),
        "return the sum over sentences and tokens; that is the mean": expected / labels.size,
        "you average over the tokens, as `keras.losses` does; `keras.ops` does not": (
            expected / start_token_count
        ),
        "absent tokens count too, or the head would predict 1 for every token": (
            np.logaddexp(0, -logits)[labels].sum()
        ),
    }
    require_value(actual, expected, "the loss of a random batch", known_errors, 1e-3)
    large_logits = 200 * logits
    require(
        is_close(call_answer(target, large_logits), sum_binary_cross_entropy(labels, large_logits)),
        "large logits overflow: use `ops.binary_crossentropy` with `from_logits=True`",
    )
    require_trainable(call_answer, target, logits)


def check_train(answer: Answer, rng: Generator) -> None:
    """Record a training run, and test its stages, optimizer and learning rates."""
    warmup_steps = int(rng.integers(3, 6))  # One tenth of the run, as is the second stage.
    step_count = 10 * warmup_steps
    network = InfiniteDatasetRecorder(step_count)
    steps = network.log.train_steps
    second_stage_request_steps = []

    def make_second_stage() -> tf.data.Dataset:
        second_stage_request_steps.append(len(steps))
        return tf.data.Dataset.from_tensors(2).repeat()

    first_stage = tf.data.Dataset.from_tensors(1).repeat()
    answer.get_callable("train")(network, first_stage, make_second_stage, step_count)

    require(
        second_stage_request_steps or not steps,
        "you leave out the second stage: train on `make_second_stage()` too",
    )
    learning_rates = network.get_learning_rates()
    expected_batch_ids = [1] * (step_count - warmup_steps) + [2] * warmup_steps
    require(
        [step.batch_id for step in steps] == expected_batch_ids,
        "the first stage takes nine tenths of the steps, and the second the last tenth",
    )
    require(
        second_stage_request_steps[-1] > 0,
        "you rank the start tokens with an untrained head: call `make_second_stage()` after the "
        "first stage",
    )
    require(
        steps[0].optimizer is steps[-1].optimizer,
        "a new optimizer resets its moment estimates and repeats the warmup: compile only once",
    )
    require(learning_rates[0] < 0.002, "warm up: the learning rate should rise from 0")
    require(
        is_close(learning_rates[warmup_steps], 0.005)
        and learning_rates.argmax() in (warmup_steps - 1, warmup_steps),
        "the learning rate should reach its peak of 0.005 after a tenth of the steps",
    )
    require(learning_rates[-1] > 0, "your learning rate reaches 0 before the second stage ends")
    require(
        learning_rates[-1] < 2e-4 and learning_rates[-1] < learning_rates[-2] / 1.9,
        "the learning rate should reach 0 at the end; `decay_steps` come after `warmup_steps`",
    )


class StepCase(NamedTuple):
    """One row of the batch in `check_spiral_step`. Keys and `expected` are (direction, token)."""

    high_logits: dict[tuple[int, int], int]
    expected: tuple[int, int]
    hint: str


def make_step_cases(word: int, other_word: int) -> list[StepCase]:
    """Return nine cases. Case 7 needs a closed left side, and case 8 a closed right side."""
    closed_side_hint = "a closed side takes no more tokens"
    return [
        StepCase(
            {(RIGHT, word): 9}, (RIGHT, word), "take the likeliest token at the last position"
        ),
        StepCase({(LEFT, word): 9}, (LEFT, word), "try both directions, and return the better one"),
        StepCase(
            {(LEFT, word): 9, (RIGHT, other_word): 11, (RIGHT, word): 11},
            (LEFT, word),
            "do not compare the logits of two predictions: apply `ops.log_softmax` to each side",
        ),
        StepCase({(LEFT, EOL): 9}, (LEFT, EOL), "your sentences cannot finish: [EOL] may go left"),
        StepCase(
            {(RIGHT, EOR): 9}, (RIGHT, EOR), "your sentences cannot finish: [EOR] may go right"
        ),
        StepCase(
            {(LEFT, EOR): 12, (RIGHT, EOL): 12, (LEFT, word): 9},
            (LEFT, word),
            "[EOL] goes only left, and [EOR] only right",
        ),
        StepCase(
            {(LEFT, PAD): 12, (RIGHT, UNKNOWN): 12, (RIGHT, word): 9},
            (RIGHT, word),
            "generate only a word or an end token, never [PAD] or [UNK]",
        ),
        StepCase({(LEFT, other_word): 12, (RIGHT, word): 6}, (RIGHT, word), closed_side_hint),
        StepCase({(RIGHT, other_word): 12, (LEFT, word): 6}, (LEFT, word), closed_side_hint),
    ]


def check_spiral_step(answer: Answer, rng: Generator) -> None:
    """Test one batch whose rows cover the rules for choosing a direction and a token."""
    batch_size, vocabulary_size = 10, 30
    tokens = rng.integers(EOR + 1, vocabulary_size, (batch_size, 3)).astype("int32")
    directions = np.tile(np.array([LEFT, RIGHT], "int32"), (batch_size, 1))
    tokens[7, 1] = EOL
    tokens[8, 1] = EOR
    directions[8] = RIGHT, LEFT
    tokens[9, 1:] = EOL, EOR  # The last row is finished.
    word, other_word = rng.permutation(np.arange(EOR + 1, vocabulary_size))[:2].tolist()
    cases = make_step_cases(word, other_word)
    logits = 0.1 * sample_normal(rng, batch_size, 2, 3, vocabulary_size)
    for row, case in enumerate(cases):
        for (direction, token), logit in case.high_logits.items():
            logits[row, direction, -1, token] = logit

    def predict(input_tokens: Any, input_directions: Any) -> tf.Tensor:
        require_shape(input_tokens, tokens.shape, "the tokens for `predict`")
        description = "the directions for `predict`, with the one to try,"
        input_directions = require_shape(input_directions, tokens.shape, description)
        require((input_directions[:, :-1] == directions).all(), "the direction to try comes last")
        next_directions = input_directions[:, -1].astype(int)
        return tf.convert_to_tensor(logits[range(batch_size), next_directions])

    result = answer.spiral_step(predict, *convert_to_tensors(tokens, directions))
    require(isinstance(result, tuple | list) and len(result) == 2, "return tokens and directions")
    new_tokens = get_appended_column(result[0], tokens, "`tokens`")
    new_directions = get_appended_column(result[1], directions, "`directions`")
    require(
        new_tokens[0] > EOR,
        "mask a token with a very low score, such as -1e9: a log-probability of 0 means certain",
    )
    for row, case in enumerate(cases):
        require((new_directions[row], new_tokens[row]) == case.expected, case.hint)
    require(new_tokens[-1] == PAD, "a sentence with both end tokens is finished, and gets [PAD]")


CHECKS = {
    "DirectionEmbedding": check_direction_embedding,
    "DecoderBlock": check_decoder_block,
    "StartHead": check_start_head,
    "translation_loss": check_translation_loss,
    "start_loss": check_start_loss,
    "train": check_train,
    "spiral_step": check_spiral_step,
}
