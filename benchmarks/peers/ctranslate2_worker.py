"""Convert our left-to-right weights to CTranslate2, and decode with them in float32."""

from functools import partial

import ctranslate2
import numpy as np
from ctranslate2.specs import LayerSpec, TransformerSpec

from . import jobs, timing
from .jobs import Job, Result

# These equal the constants of spiral_keras, which this environment cannot import.
MAX_RELATIVE_DISTANCE = 128
RIGHT = 1
PAD, UNK, EOL, EOR = range(4)

GREEDY_BATCH_SIZE = 64

Weights = dict[str, np.ndarray]


def set_stack_weights(spec: LayerSpec, weights: Weights, stack_name: str) -> None:
    """Copy the weights of our "encoder" or "decoder" into `spec`.

    Our kernels are [in, out] and CTranslate2's are [out, in]. Both fuse the query, key and value
    projections in the same order.
    """

    def set_kernels(linears: list[LayerSpec], prefix: str, names: list[str]) -> None:
        for linear, name in zip(linears, names, strict=True):
            linear.weight = weights[f"{prefix}.{name}.kernel"].T.copy()

    spec.layer_norm.gamma = weights[f"{stack_name}.norm.scale"]
    for index, layer in enumerate(spec.layer):
        block = f"{stack_name}.blocks.{index}"
        attention = layer.self_attention
        attention.layer_norm.gamma = weights[f"{block}.self_attention.norm.scale"]
        set_kernels(attention.linear, f"{block}.self_attention", ["qkv_dense", "output_dense"])
        attention.relative_attention_bias = weights[f"{stack_name}.position_bias.table.embeddings"]
        attention.relative_attention_max_distance = np.int32(MAX_RELATIVE_DISTANCE)

        layer.ffn.layer_norm.gamma = weights[f"{block}.feed_forward_norm.scale"]
        linears = [layer.ffn.linear_0, layer.ffn.linear_1]
        set_kernels(linears, block, ["intermediate_dense", "output_dense"])

        if stack_name == "decoder":
            layer.attention.layer_norm.gamma = weights[f"{block}.cross_attention.norm.scale"]
            names = ["query_dense", "key_value_dense", "output_dense"]
            set_kernels(layer.attention.linear, f"{block}.cross_attention", names)


def convert_model(job: Job) -> None:
    """Write the job's weights to its work directory as a CTranslate2 model."""
    weights = dict(np.load(job["weights"]))
    spec = TransformerSpec.from_config(
        job["layers"], job["heads"], relative_attention_bias=True, rms_norm=True
    )
    set_stack_weights(spec.encoder, weights, "encoder")
    set_stack_weights(spec.decoder, weights, "decoder")
    embeddings = weights["embedding.embeddings"]
    spec.encoder.embeddings[0].weight = embeddings
    spec.decoder.projection.weight = embeddings
    # The direction is constant, so it is folded into the table, which is later scaled by √D.
    direction = weights["direction_embedding.table.embeddings"][RIGHT]
    spec.decoder.embeddings.weight = embeddings + direction / embeddings.shape[1] ** 0.5

    tokenizer = jobs.load_tokenizer(job)
    pieces = tokenizer.id_to_piece(list(range(len(tokenizer))))
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    config = spec.config
    config.unk_token = pieces[UNK]
    config.bos_token = config.decoder_start_token = pieces[EOL]
    config.eos_token = pieces[EOR]
    config.add_source_eos = True
    config.layer_norm_epsilon = 1e-6
    spec.validate()
    spec.optimize()
    spec.save(job["work_directory"])


def load_translator(
    job: Job, beam_size: int, replica_count: int, batch_size: int
) -> timing.TranslateFunction:
    """Load `replica_count` copies of the model, which share the threads and decode concurrently."""
    tokenizer = jobs.load_tokenizer(job)
    translator = ctranslate2.Translator(
        job["work_directory"],
        compute_type="float32",
        inter_threads=replica_count,
        intra_threads=job["threads"] // replica_count,
    )

    def translate_lines(lines: list[str]) -> list[str]:
        sources = tokenizer.encode(lines, out_type=str)
        results = translator.translate_batch(
            sources,
            beam_size=beam_size,
            max_batch_size=batch_size,
            min_decoding_length=1,
            max_decoding_length=2 * max(map(len, sources)) + 10,
            suppress_sequences=[[piece] for piece in tokenizer.id_to_piece([PAD, EOL])],
            disable_unk=True,
        )
        return [tokenizer.decode(result.hypotheses[0]) for result in results]

    return translate_lines


def run_job(job: Job) -> Result:
    """Time beam search with one replica and with one per thread, and also decode greedily."""
    convert_model(job)
    results = [
        timing.time_decoding(job, partial(load_translator, job, job["beam"], replica_count))
        for replica_count in {1, job["threads"]}
    ]
    fastest = min(results, key=lambda result: result["decode_seconds"])
    translate_greedily = load_translator(job, 1, job["threads"], GREEDY_BATCH_SIZE)
    greedy_translations = translate_greedily(jobs.read_lines(job["test_source"]))
    return {"version": ctranslate2.__version__, **fastest, "greedy": greedy_translations}


if __name__ == "__main__":
    jobs.run_worker(run_job)
