"""The training time that our left-to-right model needs to reach a tuned Eole's validation BLEU.

Both toolkits train the default shape with the same tokenizer. Each trial is a complete run with its
own learning rate schedule, and only its training steps are timed.
"""

from collections.abc import Callable

import click

from benchmarks.peers.jobs import Job, Result

# Maps hyperparameters to a result that has the keys "bleu" and "train_seconds".
TrainFunction = Callable[[Job], Result]

EOLE_INITIAL_SETTINGS: Job = {
    "layers": 2,
    "batch_tokens": 1500,
    "dropout": 0.2,
    "warmup_steps": 200,
    "schedule": "cosine",
    "epochs": 12,
}
# A coordinate search: each group is tried with the best values of the groups before it.
EOLE_SEARCH_SPACE: list[list[Job]] = [
    [{"positions": name} for name in ("SinusoidalInterleaved", "Relative", "Rotary", "Alibi")],
    [{"optimizer": "adamw", "weight_decay": 0.1}, {"optimizer": "adafactor"}],
    [{"learning_rate": 0.002}, {"learning_rate": 0.008}],
]
EOLE_EPOCH_COUNTS = (25, 50, 100, 150)
OUR_EPOCH_COUNTS = (5, 7, 10, 14, 20, 28, 40, 56, 80, 110, 150)


class TrialRunner:
    """Trains one toolkit with different settings, and logs each trial."""

    def __init__(self, name: str, train_model: TrainFunction) -> None:
        self.name = name
        self.train_model = train_model
        self.trials: list[Result] = []

    def run_trial(self, settings: Job) -> Result:
        """Return the `settings`, with the "bleu" and the "train_seconds" that they give."""
        result = self.train_model(settings)
        trial = {"settings": settings} | {key: result[key] for key in ("bleu", "train_seconds")}
        self.trials.append(trial)
        click.echo(f"{self.name}: {trial}", err=True)
        return trial


def tune_eole(runner: TrialRunner) -> Result:
    """Choose hyperparameters on short runs, then add epochs while BLEU improves."""
    best: Result = {"settings": EOLE_INITIAL_SETTINGS, "bleu": -1}
    for alternatives in EOLE_SEARCH_SPACE:
        trials = [runner.run_trial(best["settings"] | overrides) for overrides in alternatives]
        best = max(best, *trials, key=lambda trial: trial["bleu"])
    for epoch_count in EOLE_EPOCH_COUNTS:
        trial = runner.run_trial(best["settings"] | {"epochs": epoch_count})
        if trial["bleu"] <= best["bleu"]:
            break
        best = trial
    return best


def find_shortest_trial(runner: TrialRunner, target_bleu: float) -> Result | None:
    """Return the first trial of `OUR_EPOCH_COUNTS` that reaches `target_bleu`, if any does."""
    for epoch_count in OUR_EPOCH_COUNTS:
        trial = runner.run_trial({"epochs": epoch_count})
        if trial["bleu"] >= target_bleu:
            return trial
    return None


def compare_time_to_bleu(train_eole: TrainFunction, train_ours: TrainFunction) -> Result:
    """Return Eole's best trial, our shortest that equals its BLEU, and the ratio of their times.

    The ratio is 0 if none of our trials reaches that BLEU.
    """
    eole_runner = TrialRunner("eole", train_eole)
    our_runner = TrialRunner("ours", train_ours)
    eole_trial = tune_eole(eole_runner)
    our_trial = find_shortest_trial(our_runner, eole_trial["bleu"])
    return {
        "ratio": eole_trial["train_seconds"] / our_trial["train_seconds"] if our_trial else 0.0,
        "eole": eole_trial,
        "ours": our_trial,
        "trials": {"eole": eole_runner.trials, "ours": our_runner.trials},
    }
