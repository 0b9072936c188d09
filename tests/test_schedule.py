"""Schedules, presets and settings, tested without a network."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from spiral_keras import Settings, UserError
from spiral_keras.core.attention import MASK_VALUE
from spiral_keras.core.fit import select_top_positions
from spiral_keras.data.corpus import Corpus
from spiral_keras.settings import SETTING_FIELDS
from spiral_keras.training import stopwatch
from spiral_keras.training.presets import choose_settings
from spiral_keras.training.state import (
    TrainingState,
    apply_time_limit,
    choose_steps_per_call,
    create_schedule,
    is_validation_due,
    record_validation,
)


def simulate_run(settings, steps_per_epoch, get_loss=lambda step: 1 / step, steps_per_second=1.0):
    """Follow a schedule as a run does. Return it, the final state and the learning rates."""
    schedule = create_schedule(settings, steps_per_epoch)
    state = TrainingState()
    learning_rates = []
    while schedule.step < schedule.total_steps:
        if schedule.stage == 1 and schedule.is_stage_finished:
            schedule.second_stage_start = schedule.step
        learning_rates.append(schedule.current_learning_rate)
        schedule.step += 1
        state.seconds += 1 / steps_per_second
        apply_time_limit(schedule, state, settings)
        if is_validation_due(schedule, settings):
            record_validation(schedule, state, settings, get_loss(schedule.step))
    return schedule, state, learning_rates


@pytest.mark.parametrize(
    ("overrides", "steps_per_epoch", "expected_start"),
    [
        ({}, 10, 900),
        ({}, 400, 900),
        ({"reading_share": 0}, 50, 850),
        ({"reading_share": 0, "top_starts": 1}, 50, 900),
        ({"reading_share": 0}, 400, 500),
        ({"top_starts": "off"}, 10, None),
        ({"arch": "l2r"}, 10, None),
    ],
)
def test_the_second_stage_is_the_last_tenth_and_in_the_paper_at_least_one_epoch(
    overrides, steps_per_epoch, expected_start
):
    settings = Settings(max_steps=1000).replace(**overrides)
    schedule, _, rates = simulate_run(settings, steps_per_epoch)
    assert (schedule.step, schedule.second_stage_start) == (1000, expected_start)
    assert rates[0] < rates[100] < rates[300] == Settings.learning_rate > rates[800] > rates[-1] > 0


def test_early_stopping_still_leads_to_the_second_stage():
    def get_loss(step):
        return abs(step - 600)

    settings = Settings(max_steps=5000, validate_every=100, patience=3)
    schedule, _, _ = simulate_run(settings, 10, get_loss)
    assert (schedule.second_stage_start, schedule.step) == (900, 1001)
    schedule, state, _ = simulate_run(settings.replace(arch="l2r"), 10, get_loss)
    assert (schedule.second_stage_start, schedule.step, state.best_loss) == (None, 900, 0)


@given(st.floats(0.001, 2), st.integers(1, 300), st.floats(0.5, 20))
def test_a_time_limit_is_met_and_still_leads_to_the_second_stage(
    minutes, steps_per_epoch, steps_per_second
):
    settings = Settings(max_steps=10**6, minutes=minutes)
    schedule, state, rates = simulate_run(
        settings, steps_per_epoch, steps_per_second=steps_per_second
    )
    assert 0 < schedule.second_stage_start < schedule.step
    assert state.seconds == pytest.approx(60 * minutes, abs=2.01 / steps_per_second)
    assert min(rates) > 0


def test_top_starts_are_distinct_tokens_of_the_target():
    target = np.array([[2, 7, 8, 7, 9, 3], [2, 7, 3, 0, 0, 0], [2, 5, 3, 0, 0, 0]])
    scores = np.array([MASK_VALUE] * 7 + [-1, -3, -2])[target]
    assert select_top_positions(scores, target, 3).tolist() == [[1, 4, 2], [1, 1, 1], [0, 0, 0]]


def choose_for_size(pair_count, preset=None, gpu_count=0, **overrides):
    sources = ["Ein Satz."] * pair_count
    targets = ["A sentence of some length."] * pair_count
    corpus = Corpus("test", ("de", "en"), sources, targets)
    return choose_settings(preset, corpus, gpu_count, overrides)


def test_the_spiral_paper_preset_has_the_papers_values():
    expected = {
        "layers": 6, "width": 512, "heads": 8, "feed_forward": 2048, "vocabulary": 10_000,
        "learning_rate": 9e-5, "warmup_steps": 1000, "dropout": 0.3, "max_steps": 800_000,
        "optimizer": "adam", "stop_words": "nltk", "beam": 5, "top_starts": 3,
        "neighbours": False, "reading_share": 0, "rescore": False, "merge": False,
        "fit_length": False,
    }  # fmt: skip
    assert expected.items() <= vars(choose_for_size(9, "paper")).items()


def test_the_bidet_paper_preset_has_the_papers_values_and_can_be_overridden():
    expected = {"width": 256, "lstm_width": 256, "words": True, "sample": 100_000, "epochs": 1}
    settings = choose_for_size(9, "paper", arch="bidet", beam=4)
    assert (expected | {"beam": 4}).items() <= vars(settings).items()


def test_only_the_bidet_paper_preset_has_label_leakage():
    assert choose_for_size(9, "paper", arch="bidet").has_label_leakage
    assert not choose_for_size(9, "paper", arch="unidet").has_label_leakage
    assert not choose_for_size(9, arch="bidet").has_label_leakage


def test_the_stopwatch_counts_a_slow_step_but_not_a_suspension(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    timer = stopwatch.Stopwatch(seconds=10)
    for gap in [0.25] * 400 + [3600] + [0.25] * 3:  # A step of 100 s, then a suspension.
        clock.seconds += gap
        timer.read_seconds()
    assert timer.read_seconds() == 111


@pytest.mark.parametrize("limit", [{"minutes": 5}, {"epochs": 30}, {"max_steps": 2800}])
def test_a_short_run_gets_less_dropout(limit):
    assert choose_for_size(16_500).dropout == 0.2
    assert choose_for_size(16_500, **limit).dropout == 0.1


def test_the_default_preset_scales_with_the_corpus_and_the_hardware():
    small = choose_for_size(1000)
    large = choose_for_size(500_000)
    assert small.width < large.width
    assert small.epochs > large.epochs
    assert choose_for_size(1000, gpu_count=1).batch_tokens > small.batch_tokens


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"drop_out": 0.1}, "did you mean dropout"),
        ({"dropout": "much"}, "must be a number"),
        ({"dropout": "nan"}, "must be from"),
        ({"layers": 1.5}, "must be an integer"),
        ({"average": "maybe"}, "true or false"),
        ({"heads": 3}, "multiple of heads"),
        ({"wiring": "same-step"}, "is for --arch bidet"),
    ],
)
def test_an_invalid_setting_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        Settings().replace(**overrides)


def test_the_docs_list_every_setting_with_its_default_and_description():
    lines = (ROOT / "docs" / "settings.md").read_text("utf-8").splitlines()
    for name, field in SETTING_FIELDS.items():
        prefix = f"| `{name}` | {str(field.default).lower()} |"
        description = field.metadata["description"]
        assert any(line.startswith(prefix) and description in line for line in lines), name


@pytest.mark.parametrize(
    ("max_steps", "planned_steps", "gpu_count", "expected"),
    [(0, 9001, 0, 1), (0, 9001, 1, 20), (0, 300, 1, 6), (0, 7, 1, 1), (1005, 1005, 1, 15)],
)
def test_only_a_gpu_runs_several_steps_per_call(max_steps, planned_steps, gpu_count, expected):
    settings = Settings(max_steps=max_steps)
    assert choose_steps_per_call(settings, planned_steps, gpu_count) == expected


@given(st.integers(2, 3000), st.integers(5, 200))
def test_several_steps_per_call_keep_the_length_the_second_stage_and_the_validations(
    max_steps, interval
):
    settings = Settings(max_steps=max_steps, validate_every=interval)
    steps_per_call = choose_steps_per_call(settings, max_steps, gpu_count=1)
    schedule = create_schedule(settings, 50, steps_per_call)
    validated_steps = [0]
    while schedule.step < schedule.total_steps:
        if schedule.stage == 1 and schedule.is_stage_finished:
            schedule.second_stage_start = schedule.step
        assert schedule.current_learning_rate > 0
        schedule.step += steps_per_call
        if is_validation_due(schedule, settings):
            validated_steps.append(schedule.step)
    assert (schedule.step, schedule.stage, validated_steps[-1]) == (max_steps, 2, max_steps)
    assert max(np.diff(validated_steps)) < interval + steps_per_call
