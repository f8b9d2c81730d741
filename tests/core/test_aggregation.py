import math

import pytest
from hypothesis import given, settings, strategies as st

from misstep import Abstention, Meaning, ScorerInfo, Verdict
from misstep.core.aggregation import AGGREGATES, Aggregation, choose_aggregation
from misstep.core.errors import UsageError
from misstep.core.scoring import choose_threshold


def verdicts(*scores):
    return [Verdict(score) for score in scores]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("min", 0.2),
        ("product", 0.08),
        ("last", 0.5),
        ("mean", 0.5),
        ("weighted", (1 * 0.8 + 3 * 0.2 + 4 * 0.5) / 8),
    ],
)
def test_worked_example_in_which_abstentions_keep_their_place(name, expected):
    assert Aggregation(name)(verdicts(0.8, None, 0.2, 0.5, None)) == pytest.approx(expected)


def test_own_weights_go_by_position():
    assert Aggregation("weighted", (3, 9, 1, 9))(verdicts(1.0, None, 0.0)) == 0.75
    assert Aggregation("weighted", (0, 1))(verdicts(1.0, None)) is None
    with pytest.raises(UsageError, match="3 steps but 2 weights"):
        Aggregation("weighted", (1, 1))(verdicts(1.0, 1.0, 1.0))


@pytest.mark.parametrize("name", AGGREGATES)
def test_what_does_not_count(name):
    aggregate = Aggregation(name)
    assert aggregate([Verdict(0.0, corrected_in=1), Verdict(0.9)]) == 0.9
    assert aggregate(verdicts(None, None)) is None
    assert aggregate([]) is None
    for unfinished in (Abstention.TOO_LONG, Abstention.TIMED_OUT):
        assert aggregate([Verdict(1.0), Verdict(None, abstention=unfinished)]) is None


@pytest.mark.parametrize(
    ("meaning", "bounds", "name", "threshold"),
    [
        (Meaning.VALIDITY, (0, 1), "min", 0.5),
        (Meaning.VALUE, (0, 10), "last", 5),
        (Meaning.PROGRESS, (-1, 3), "mean", 0),
        (Meaning.VALIDITY, (-math.inf, math.inf), "min", 0),
    ],
)
def test_defaults_follow_the_declaration(meaning, bounds, name, threshold):
    info = ScorerInfo("mine", meaning=meaning, range=bounds)
    assert (choose_aggregation(info).name, choose_threshold(info)) == (name, threshold)


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("max", None, "min, product, last, mean, weighted"),
        ("min", [1], "go with the aggregate 'weighted'"),
        (None, [1, -1], "not negative"),
        (None, [0, 0], "above 0"),
        (None, [math.nan], "finite"),
        (None, ["heavy"], "list of numbers"),
        ("product", None, "multiplies probabilities"),
    ],
)
def test_bad_settings(name, weights, message):
    info = ScorerInfo("mine", meaning=Meaning.PROGRESS, range=(-1, 1))
    with pytest.raises(UsageError, match=message):
        choose_aggregation(info, name, weights)


@pytest.mark.parametrize("threshold", [-0.1, 50, math.nan, "high"])
def test_threshold_must_be_in_range(threshold):
    with pytest.raises(UsageError, match="from 0 to 1"):
        choose_threshold(ScorerInfo("mine"), threshold)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.sampled_from(AGGREGATES), st.data())
def test_stays_in_range_and_a_worse_step_never_helps(scores, name, data):
    worse = list(scores)
    worse[data.draw(st.integers(0, len(scores) - 1))] = 0.0
    before, after = (Aggregation(name)(verdicts(*each)) for each in (scores, worse))
    assert 0 <= before <= max(scores)
    assert after <= before + 1e-12
