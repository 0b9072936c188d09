"""Train and decode with Eole's own trainer, data pipeline and inference engine."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from eole.config.run import PredictConfig, TrainConfig
from eole.inference_engine import InferenceEnginePY
from eole.inputters.dynamic_iterator import build_dynamic_dataset_iter
from eole.models.model import get_model_class
from eole.models.model_saver import build_model_saver
from eole.modules.transformer_mlp import MLP
from eole.train_single import TrainingInitializer, configure_process
from eole.trainer import build_trainer
from eole.utils.logging import init_logger
from eole.utils.optimizers import Optimizer

from . import jobs, timing
from .jobs import Job, Result


def create_config(job: Job) -> TrainConfig:
    """Convert the job's hyperparameters to Eole's."""
    subwords = {"src_subword_model": job["tokenizer"], "tgt_subword_model": job["tokenizer"]}
    positions = job.get("positions", "SinusoidalInterleaved")
    schedule = job.get("schedule", "noam")
    # Noam's schedule peaks at learning_rate / sqrt(width * warmup_steps).
    scale = (job["width"] * job["warmup_steps"]) ** 0.5 if schedule == "noam" else 1
    return TrainConfig(
        seed=1,
        data={"corpus": {"path_src": job["train_source"], "path_tgt": job["train_target"]}},
        src_vocab=jobs.write_vocabulary(job),
        share_vocab=True,
        vocab_size_multiple=1,
        transforms=["sentencepiece"],
        transforms_configs={"sentencepiece": subwords},
        model={
            "architecture": "transformer",
            "layers": job["layers"],
            "hidden_size": job["width"],
            "transformer_ff": job["feed_forward"],
            "heads": job["heads"],
            "embeddings": {
                "word_vec_size": job["width"],
                "position_encoding_type": positions,
                "n_positions": 16 if positions == "Relative" else None,
            },
            # Eole cannot reload a rotary model whose rope_config has only default values.
            "rope_config": {"rotary_theta": 1000} if positions == "Rotary" else None,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
        },
        training={
            "model_path": str(Path(job["work_directory"]) / "model"),
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
            "num_workers": 0,  # A loader process would compete with training for the cores.
            "bucket_size": len(jobs.read_lines(job["train_source"])),  # One bucket per epoch.
            "batch_type": "tokens",
            "normalization": "tokens",
            "optim": job.get("optimizer", "adam"),
            "weight_decay": job.get("weight_decay", 0.0),
            "adam_beta2": 0.98,
            "decay_method": schedule,
            "learning_rate": job["learning_rate"] * scale,
            "warmup_steps": job["warmup_steps"],
            "max_grad_norm": 0,
            "param_init_method": "xavier_uniform",
            "dropout": [job["dropout"]],
            "attention_dropout": [0.0],
            "label_smoothing": job["label_smoothing"],
            "log_attention_entropy": False,
        },
    )


def train_model(job: Job) -> Result:
    """Run the steps of `eole train` with a timer on the batches, and save the final model."""
    context = TrainingInitializer(create_config(job)).initialize()
    config, vocabularies, transforms = context.config, context.vocabs, context.transforms
    configure_process(config, -1)

    def iterate_batches(batch_size: int, epoch_count: int) -> Iterator[tuple[dict, int]]:
        config.training.batch_size = batch_size
        infinite_batches = build_dynamic_dataset_iter(config, transforms, vocabularies)
        return takewhile(lambda batch_and_epoch: batch_and_epoch[1] < epoch_count, infinite_batches)

    def count_batches(batch_size: int) -> int:
        return sum(1 for _ in iterate_batches(batch_size, 1))

    batch_size = jobs.calibrate_batch_size(job, count_batches)
    config.training.train_steps = job["epochs"] * count_batches(batch_size)
    model = get_model_class(config.model).for_training(
        config.model, vocabularies, config.training, metadata=None, device_id=-1
    )
    for module in model.modules():
        if isinstance(module, MLP):
            module.dropout_1.p = 0.0  # The activation dropout has no option of its own.
    optimizer = Optimizer.from_config(model, config, metadata=None)
    saver = build_model_saver(config, model, vocabularies, optimizer, -1, transforms)
    trainer = build_trainer(config, -1, model, vocabularies, optimizer, model_saver=saver)
    timer = timing.TrainingTimer()

    def iterate_timed_batches() -> Iterator[tuple[dict, int]]:
        for batch, epoch in iterate_batches(batch_size, job["epochs"]):
            yield batch, epoch
            is_label = batch["tgt"][:, 1:].ne(trainer.train_loss.padding_idx)
            timer.record_step(int(is_label.sum()))

    trainer.train(iterate_timed_batches(), train_steps=0, save_checkpoint_steps=0)
    parameter_count = sum(weight.numel() for weight in model.parameters())
    return {"parameters": parameter_count, **timer.compute_throughput()}


def load_translator(job: Job, batch_size: int) -> timing.TranslateFunction:
    """Load the trained model into Eole's inference engine."""
    config = PredictConfig(
        model_path=str(Path(job["work_directory"]) / "model"),
        src=job["test_source"],
        beam_size=job["beam"],
        batch_size=batch_size,
        compute_dtype="fp32",
        self_attn_backend="pytorch",
    )
    engine = InferenceEnginePY(config)

    def translate_lines(lines: list[str]) -> list[str]:
        n_best_lists = engine.infer_list(lines)[2]
        return [n_best[0] for n_best in n_best_lists]

    return translate_lines


def run_job(job: Job) -> Result:
    """Time training, and then decoding with the trained model."""
    init_logger()
    training = train_model(job)
    decoding = timing.time_decoding(job, partial(load_translator, job))
    return {"version": version("eole"), **training, **decoding}


if __name__ == "__main__":
    jobs.run_worker(run_job)
