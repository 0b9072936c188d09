"""Train and decode with JoeyNMT's own trainer, data pipeline and search."""

import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joeynmt.batch import Batch
from joeynmt.config import BaseConfig, parse_global_args
from joeynmt.data import load_data
from joeynmt.helpers import set_seed
from joeynmt.model import Model
from joeynmt.prediction import predict, prepare
from joeynmt.training import TrainManager
from joeynmt.transformer_layers import MultiHeadedAttention, PositionwiseFeedForward

from . import jobs, timing
from .jobs import Job, Result


def create_config(job: Job) -> BaseConfig:
    """Copy the corpus under the names that JoeyNMT expects, and convert the hyperparameters."""
    work_directory = Path(job["work_directory"])
    for split in ("train", "valid"):
        for side in ("source", "target"):
            shutil.copyfile(job[f"{split}_{side}"], work_directory / f"{split}.{side}")
    (work_directory / "model").mkdir(exist_ok=True)
    subwords = {
        "level": "bpe",
        "voc_file": jobs.write_vocabulary(job),
        "tokenizer_cfg": {"model_file": job["tokenizer"]},
    }
    stack = {
        "type": "transformer",
        "num_layers": job["layers"],
        "num_heads": job["heads"],
        "hidden_size": job["width"],
        "ff_size": job["feed_forward"],
        "dropout": job["dropout"],
        "layer_norm": "pre",
        "embeddings": {"embedding_dim": job["width"], "scale": True},
    }
    settings = {
        "name": "benchmark",
        "model_dir": str(work_directory / "model"),
        "use_cuda": False,
        "data": {
            "train": str(work_directory / "train"),
            "dev": str(work_directory / "valid"),
            "src": {"lang": "source", **subwords},
            "trg": {"lang": "target", **subwords},
        },
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": stack,
            "decoder": stack,
        },
        "training": {
            "batch_type": "token",
            "batch_size": job["batch_tokens"],
            "normalization": "tokens",
            "adam_betas": [0.9, 0.98],
            "scheduling": "warmupinversesquareroot",
            "learning_rate": job["learning_rate"],
            "learning_rate_warmup": job["warmup_steps"],
            "learning_rate_min": 0.0,
            "label_smoothing": job["label_smoothing"],
            "epochs": job["epochs"],
            "validation_freq": 10**9,
        },
        "testing": {"beam_size": job["beam"], "beam_alpha": 1.0},
    }
    return parse_global_args(settings)


class TimedTrainManager(TrainManager):
    """JoeyNMT's trainer, which also records the end of each step."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.step_timer = timing.TrainingTimer()

    def _train_step(self, batch: Batch) -> tuple[float, int]:
        result = super()._train_step(batch)
        self.step_timer.record_step(int(batch.ntokens))
        return result


def train_model(job: Job, config: BaseConfig) -> tuple[Model, Result]:
    """Return the trained model and its training throughput."""
    set_seed(config.seed)
    model, train_data, valid_data, _ = prepare(config, rank=0, mode="train")
    for module in model.modules():  # Attention and activation dropout have no options of their own.
        if isinstance(module, MultiHeadedAttention):
            module.dropout.p = 0.0
        if isinstance(module, PositionwiseFeedForward):
            module.pwff_layer[2].p = 0.0

    def count_batches(batch_size: int) -> int:
        loader = train_data.make_iter(batch_size, "token", seed=config.seed, shuffle=True)
        return sum(1 for _ in loader.batch_sampler)

    settings = config.train._replace(batch_size=jobs.calibrate_batch_size(job, count_batches))
    trainer = TimedTrainManager(
        0, model, config.model_dir, config.device, autocast=config.autocast, train_args=settings
    )
    trainer.train_and_validate(train_data, valid_data)
    parameter_count = sum(weight.numel() for weight in model.parameters())
    return model, {"parameters": parameter_count, **trainer.step_timer.compute_throughput()}


def load_translator(model: Model, config: BaseConfig, batch_size: int) -> timing.TranslateFunction:
    """Wrap `model` in JoeyNMT's prediction pipeline."""
    *_, dataset = load_data(config.data, datasets=["stream"])
    settings = config.test._replace(batch_size=batch_size)

    def translate_lines(lines: list[str]) -> list[str]:
        # JoeyNMT batches lines in input order, so sorting them by length reduces its padding.
        lengths = [len(dataset.tokenizer["source"](line)) for line in lines]
        indices = sorted(range(len(lines)), key=lengths.__getitem__)
        dataset.reset_cache()
        for index in indices:
            dataset.set_item(lines[index])
        output = predict(model, dataset, config.device, 0, args=settings, autocast=config.autocast)
        translation_by_index = dict(zip(indices, output[2], strict=True))
        return [translation_by_index[index] for index in range(len(lines))]

    return translate_lines


def run_job(job: Job) -> Result:
    """Time training, and then decoding with the trained model."""
    config = create_config(job)
    model, training = train_model(job, config)
    decoding = timing.time_decoding(job, partial(load_translator, model, config))
    return {"version": version("joeynmt"), **training, **decoding}


if __name__ == "__main__":
    jobs.run_worker(run_job)
