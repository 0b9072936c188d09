"""Optimizations of the beam search. They give the same results as the core's plain code."""

from collections.abc import Callable

from keras import ops, tree

from spiral_keras.core.network import Cache
from spiral_keras.core.orders import Tensor
from spiral_keras.core.search import Beam, BeamSearch, SearchState, gather_beams

BLOCK_SIZE = 32
COMPACTION_INTERVAL = 4


def select_top_k_blockwise(
    row_scores: Tensor, token_log_probs: Tensor, k: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute `select_top_k`, for a V that is a multiple of 2·BLOCK_SIZE and k of at most 2R.

    A maximum is much faster than a sort. So split V into blocks, and sort only the k blocks with
    the highest maxima: no other block can contain one of the k best.
    """
    batch_size, row_count = ops.shape(row_scores)
    blocks_per_row = token_log_probs.shape[-1] // BLOCK_SIZE
    blocks = ops.reshape(token_log_probs, (batch_size, row_count * blocks_per_row, BLOCK_SIZE))
    block_offsets = ops.repeat(row_scores, blocks_per_row, axis=1)
    _, best_blocks = ops.top_k(ops.max(blocks, axis=-1) + block_offsets, k)  # [B, k]

    blocks, block_offsets = gather_beams((blocks, block_offsets), best_blocks)
    scores = ops.reshape(blocks + block_offsets[:, :, None], (batch_size, -1))
    best_scores, index = ops.top_k(scores, k)
    block = gather_beams(best_blocks, index // BLOCK_SIZE)
    return best_scores, block * BLOCK_SIZE + index % BLOCK_SIZE


def run_with_shrinking_batch(
    search: BeamSearch,
    state: SearchState,
    compact_cache: Callable[[Cache], Cache],
) -> Beam:
    """Compute `search.run(state)`, removing each sentence from the batch as soon as it is done.

    Every `COMPACTION_INTERVAL` steps it also applies `compact_cache`, the network's method.
    The shapes change, so this requires TensorFlow without XLA.
    """
    import tensorflow as tf

    def has_sentences(
        state: SearchState, step_index: Tensor, rows: Tensor, results: Beam
    ) -> Tensor:
        return tf.size(rows) > 0

    def take_step(state: SearchState, step_index: Tensor, rows: Tensor, results: Beam) -> tuple:
        """`rows` are the remaining sentences' indices in the original batch and in `results`."""
        state = search.advance(state, step_index)
        cache = state.cache
        is_due = (step_index + 1) % COMPACTION_INTERVAL == 0
        state = state._replace(cache=tf.cond(is_due, lambda: compact_cache(cache), lambda: cache))
        is_unfinished = search.is_unfinished(state)

        def store_results(stored: Tensor, latest: Tensor) -> Tensor:
            return tf.tensor_scatter_nd_update(stored, rows[:, None], latest)

        def remove_finished() -> tuple:
            remaining = tf.where(is_unfinished)[:, 0]
            smaller = tree.map_structure(lambda x: tf.gather(x, remaining), (state, rows))
            return *smaller, tree.map_structure(store_results, results, state.finished)

        state, rows, results = tf.cond(
            tf.reduce_all(is_unfinished), lambda: (state, rows, results), remove_finished
        )
        return state, step_index + 1, rows, results

    all_rows = tf.range(tf.shape(state.max_length)[0])
    *_, results = tf.while_loop(has_sentences, take_step, (state, 0, all_rows, state.finished))
    return results
