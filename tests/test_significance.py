"""The paired bootstrap, the t-test over seeds and the verdicts, without a model."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics import CHRF

from spiral_keras.evaluation.analysis import run_paired_bootstrap
from spiral_keras.evaluation.groups import SeedGroups, group_by_seed
from spiral_keras.evaluation.metrics import make_bleu
from spiral_keras.evaluation.references import to_reference_streams
from spiral_keras.evaluation.significance import Bootstrap, compute_t_test_p_value
from spiral_keras.evaluation.sufficient_statistics import BleuStatistics, ChrfStatistics

TEXTS = st.lists(st.sampled_from(["a", "b", "ab", "cat", "é."]), max_size=8).map(" ".join)


def generate_noisy_systems(error_rates, sentence_count=60):
    """Return one system per word error rate, and their references."""
    generator = np.random.default_rng(0)
    word_ids = generator.integers(0, 50, (sentence_count, 12))
    corpora = []
    for error_rate in (0, *error_rates):
        noisy_ids = np.where(generator.random(word_ids.shape) < error_rate, 99, word_ids)
        corpora.append([" ".join(f"w{word_id}" for word_id in row) for row in noisy_ids])
    return corpora[1:], corpora[0]


def create_groups(error_rates, members, sentence_count=60):
    bootstrap = Bootstrap.run(*generate_noisy_systems(error_rates, sentence_count), make_bleu())
    return SeedGroups(list("abcdef"[: len(error_rates)]), members, {"bleu": bootstrap})


@given(st.lists(st.tuples(TEXTS, st.lists(TEXTS, min_size=1, max_size=3)), min_size=1, max_size=6))
@example([("a b cat é. ab", ["a b cat", "b cat é. ab a"]), ("cat cat b", ["a"]), ("", ["b"])])
def test_summed_counts_give_sacrebleus_corpus_scores(rows):
    translations = [translation for translation, _ in rows]
    streams = to_reference_streams([references for _, references in rows])
    bleu = make_bleu()
    for statistics, metric in [(BleuStatistics(bleu), bleu), (ChrfStatistics(), CHRF())]:
        counts = np.sum([statistics.count_ngrams(*row) for row in rows], axis=0).tolist()
        expected = metric.corpus_score(translations, streams).score
        assert statistics.compute_score(counts) == pytest.approx(expected)


def test_identical_outputs_are_not_significant_but_a_large_difference_is():
    [noisy], references = generate_noisy_systems([0.2])
    results = run_paired_bootstrap([noisy, noisy, references], references, make_bleu())
    assert list(results) == ["bleu", "chrf"]
    for baseline, identical, better in results.values():
        assert (baseline.p_value, identical.p_value) == (None, 1)
        assert better.p_value < 0.01
        assert baseline.interval > 0


def test_the_false_positive_rate_is_five_percent():
    bootstrap = Bootstrap.run(*generate_noisy_systems([0.2] * 150, 100), make_bleu())
    p_values = [
        bootstrap.compute_p_value([first], [second])
        for first in range(0, 150, 3)
        for second in range(first)
    ]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.075
    assert bootstrap.compute_p_value([0], [1]) == bootstrap.compute_p_value([1], [0])


@pytest.mark.parametrize("sentence_count", [1, 5, 29])
def test_a_small_test_set_has_no_p_value(sentence_count):
    groups = create_groups([0.9, 0], [[0], [1]], sentence_count)
    assert groups.compute_p_value(0, 1) is None
    assert groups.find_winner() is None
    assert "significant" not in groups.format_verdict(1)


def test_few_differences_in_a_large_test_set_have_no_p_value():
    _, references = generate_noisy_systems([], 200)
    systems = [["x"] * 8 + references[8:], references]
    assert run_paired_bootstrap(systems, references, make_bleu())["bleu"][1].p_value is None


def test_only_distinct_seeds_of_one_configuration_form_a_group():
    assert group_by_seed(["x", "y", "x", "y"], [1, 1, 2, 2]) == [[0, 2], [1, 3]]
    assert group_by_seed(["x", "x"], [1, 1]) == [[0], [1]]


def test_a_winner_must_exceed_the_seed_variance():
    members = [[0, 2], [1, 3]]
    low_variance = create_groups([0.4, 0.1, 0.4, 0.1], members)
    assert low_variance.format_conclusion() == "The winner is b (2 seeds)."

    high_variance = create_groups([0.4, 0.1, 0.12, 0.1], members)
    bootstrap = high_variance.bootstraps["bleu"]
    assert bootstrap.compute_p_value(*members) < 0.01
    assert high_variance.find_winner() is None
    low_score, high_score = bootstrap.scores[members[0]]
    assert high_variance.compute_mean_score(0) == pytest.approx((low_score + high_score) / 2)
    expected_deviation = (high_score - low_score) / 2**0.5
    assert high_variance.compute_standard_deviation(0) == pytest.approx(expected_deviation)


@pytest.mark.parametrize(
    ("first_scores", "second_scores", "standard_error", "critical_value"),
    [([-1, 1], [0], 3**0.5, 12.706), ([-1, 0, 1], [-1, 0, 1], (2 / 3) ** 0.5, 2.776)],
)
def test_the_t_test_matches_tabulated_critical_values(
    first_scores, second_scores, standard_error, critical_value
):
    shifted_scores = np.array(second_scores) + critical_value * standard_error
    p_value = compute_t_test_p_value(np.array(first_scores), shifted_scores)
    assert p_value == pytest.approx(0.05, abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_the_t_test_accepts_zero_variance():
    scores = np.array([30.0, 30.0])
    assert compute_t_test_p_value(scores, scores) == 1
    assert compute_t_test_p_value(scores, scores + 1) == 0
