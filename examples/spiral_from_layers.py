"""A spiral translator from the public layers. Run it as `python -m examples.spiral_from_layers`."""

import keras
from keras import ops

import spiral_keras
from spiral_keras.core.dataset import pad_sequences
from spiral_keras.core.orders import Tensor, unroll
from spiral_keras.core.search import beam_search
from spiral_keras.data.corpus import read_corpus
from spiral_keras.layers import DirectionEmbedding, Encoder, MaskedDecoder, StartHead
from spiral_keras.special_tokens import EOR, PAD

keras.utils.set_random_seed(1)
train_set, test_set = read_corpus("toy"), read_corpus("toy:test", limit=20)  # Synthetic.
tokenizer = spiral_keras.Subwords.learn(train_set.sources + train_set.targets, 1000)
vocabulary_size = len(tokenizer.pieces)

source, token, direction = (keras.Input((None,), dtype="int32") for _ in range(3))
embedding = keras.layers.Embedding(vocabulary_size, 48, "he_normal", mask_zero=True)
encoded = Encoder(depth=1, heads=4, feed_forward=96)(embedding(source))  # [B, S, D]
embedded = DirectionEmbedding()(embedding(token), direction)  # Eq. 7: [B, T-1, D]
decoded = MaskedDecoder(depth=1, heads=4, feed_forward=96)(embedded, encoded)
logits = keras.layers.Dense(vocabulary_size)(decoded)  # [B, T-1, V]
start_logits = StartHead(vocabulary_size)(encoded)  # Eqs. 8-10: [B, V]
model = keras.Model([source, token, direction], [logits, start_logits])


def make_inputs_and_labels(batch: dict) -> tuple:
    """Return the teacher-forced inputs, and the labels of the decoder and of the start head."""
    inputs, labels = unroll(batch["target"], batch["order"])
    start_labels = ops.multi_hot(batch["target"], vocabulary_size)
    return (batch["source"], inputs.token, inputs.direction), (labels, start_labels)


def compute_logits(source: Tensor, target: Tensor, order: Tensor) -> Tensor:
    """Return the decoder's logits [B, T-1, V] for `target` in the generation order `order`."""
    inputs, _ = unroll(target, order)
    return model([source, inputs.token, inputs.direction])[0]


pairs = zip(train_set.sources, train_set.targets, strict=True)
dataset = spiral_keras.make_dataset(pairs, tokenizer, batch_tokens=600).map(make_inputs_and_labels)
learning_rate = keras.optimizers.schedules.CosineDecay(0.01, decay_steps=12 * len(dataset))
losses = [
    keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PAD),  # Eq. 6
    keras.losses.BinaryCrossentropy(from_logits=True),
]
model.compile(keras.optimizers.Adam(learning_rate, beta_2=0.98), losses, loss_weights=[1, 10])
model.fit(dataset, epochs=12, shuffle=False, verbose=2)

sources = pad_sequences([[*tokenizer.encode(text), EOR] for text in test_set.sources])
start_scores = ops.log_sigmoid(keras.Model(source, start_logits)(sources))
beam = beam_search(compute_logits, sources, start_scores, size=5, limit=20)
translations = [tokenizer.decode(token_ids) for token_ids in beam.target[:, 0].numpy().tolist()]
print(test_set.sources[0], translations[0], sep="\n")
print(f"BLEU {spiral_keras.score(translations, test_set.targets).bleu:.1f}")
