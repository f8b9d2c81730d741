import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.stats import (
    RESAMPLES,
    Estimate,
    Ranking,
    accuracy,
    bootstrap,
    fit_logistic,
    harmonic_f1,
    logistic,
    mean_of,
    percentile_interval,
    resample_groups,
)


def auroc(scores, good, weights=None):
    ranking = Ranking(np.array(scores, dtype=float), np.array(good, dtype=bool))
    return ranking.auroc(np.array(weights or [1] * len(scores), dtype=float))


@pytest.mark.parametrize(
    ("error", "clean", "f1"),
    [(0.5, 1, 2 / 3), (0.2, 0.8, 0.32), (0, 1, 0), (0, 0, 0), (None, 1, None), (1, None, None)],
)
def test_f1_is_the_harmonic_mean(error, clean, f1):
    assert harmonic_f1(error, clean) == pytest.approx(f1)


def test_accuracy_is_weighted_and_undefined_without_weight():
    hits = np.array([1.0, 0.0, 1.0])
    assert accuracy(hits, np.array([3.0, 1.0, 0.0])) == 0.75
    assert accuracy(hits, np.zeros(3)) is None


def test_auroc_counts_a_tie_as_half():
    # Of six pairs, 0.9 wins two, 0.5 wins one and ties one, and 0.3 wins one.
    assert auroc([0.9, 0.5, 0.3, 0.5, 0.1], [1, 1, 1, 0, 0]) == 4.5 / 6


@pytest.mark.parametrize("good", [[], [1, 1], [0]])
def test_auroc_needs_both_classes(good):
    assert auroc([0.5] * len(good), good) is None


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(0, 3)), min_size=1))
def test_weighted_auroc_equals_counting_pairs(items):
    repeated = [(score, good) for score, good, weight in items for _ in range(weight)]
    wins = [(a > b) + (a == b) / 2 for a, x in repeated if x for b, y in repeated if not y]
    expected = sum(wins) / len(wins) if wins else None
    assert auroc(*zip(*items, strict=True)) == pytest.approx(expected)


def test_resamples_are_seeded_and_keep_their_size():
    first, again, other = (np.array(list(resample_groups(7, seed=seed))) for seed in (1, 1, 2))
    assert first.shape == (RESAMPLES, 7)
    assert (first.sum(axis=1) == 7).all()
    assert (first == again).all()
    assert (first != other).any()


def test_interval_of_a_proportion_is_near_the_normal_one():
    hits = np.arange(400) % 2.0
    interval = percentile_interval(accuracy(hits, drawn) for drawn in resample_groups(400, seed=0))
    assert interval == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.008)


def test_the_metrics_of_one_bootstrap_are_paired():
    hits = np.arange(400) % 2.0
    low, high, none = bootstrap(
        lambda times: [accuracy(hits, times), accuracy(hits + 0.25, times), None], 400, seed=0
    )
    assert (low.value, high.value, none.value, none.interval_json) == (0.5, 0.75, None, None)
    assert low.interval_json == pytest.approx([0.451, 0.549], abs=0.008)
    assert (high - low).interval == pytest.approx((0.25, 0.25))
    assert mean_of([low, high]).interval == pytest.approx(np.add(low.interval, 0.125))
    assert high - none == mean_of([low, none]) == mean_of([]) == Estimate(None)


def test_a_difference_is_undefined_on_the_resamples_where_either_side_is():
    gap = Estimate(3.0, (4.0, None, 2.0)) - Estimate(1.0, (1.0, 1.0, None))
    assert gap == Estimate(2.0, (3.0, None, None))


def test_interval_skips_undefined_draws():
    assert percentile_interval([None, *range(201)]) == pytest.approx((5, 195))
    assert percentile_interval([None]) is None


def test_logistic_fit_recovers_the_log_odds():
    group = np.repeat([0.0, 1.0], 10_000)
    outcome = np.where(group == 1, np.arange(20_000) % 4 > 0, np.arange(20_000) % 5 == 0)
    weights = fit_logistic(np.column_stack([np.ones(20_000), group]), outcome)
    assert weights == pytest.approx([math.log(1 / 4), math.log(12)], abs=0.01)


def test_logistic_fit_stays_finite_with_one_class():
    [chance] = logistic(fit_logistic(np.ones((50, 1)), np.zeros(50, dtype=bool)))
    assert 0 < chance < 0.1
