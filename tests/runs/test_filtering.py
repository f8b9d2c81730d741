from itertools import permutations

import pytest

from misstep import MisstepError
from misstep.scorers.jobs.config import FilterConfig
from misstep.scorers.jobs.filter import FilterCounts, filter_rows


def row(name, score, *, fault=None, slip=None, coverage=1.0, problem="p", **more):
    return {
        "id": name,
        "problem": problem,
        "score": score,
        "first_error": fault if slip is None else slip,
        "first_uncorrected_error": fault,
        "coverage": coverage,
        "steps": [],
        **more,
    }


ROWS = [
    row("good", 0.9, correct=True),
    row("mended", 0.6, slip=0, coverage=0.5, correct=False),
    row("unscored", None, coverage=0.0, correct=None),
    row("faulty", 0.95, fault=1, correct=True),
    row("padded", None, coverage=0.0, steps=[{"abstention": "too_long"}]),
    {"id": "bad", "error": "in.jsonl:5: not JSON"},
]


def kept(rows, **conditions):
    config = FilterConfig(scored="-", **conditions)
    return [r["id"] for r in filter_rows(rows, config, FilterCounts())]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, "good mended unscored"),
        ({"count_corrected": True}, "good unscored"),
        ({"faulty": True}, "faulty"),
        ({"faulty": True, "count_corrected": True}, "mended faulty"),
        ({"correct": True}, "good faulty"),
        ({"correct": False}, "mended"),
        ({"correct": True, "faulty": False}, "good"),
        ({"min_score": 0}, "good mended faulty"),
        ({"min_score": 0.6, "max_score": 0.9}, "good mended"),
        ({"min_coverage": 0.5}, "good mended faulty"),
        ({"best": True, "correct": False}, "mended"),
    ],
)
def test_conditions(conditions, expected):
    assert kept(ROWS, **conditions) == expected.split()


@pytest.mark.parametrize("start", range(5))
def test_the_best_row_wins_in_any_order(start):
    for rows in permutations(ROWS[start:]):
        assert kept(rows, best=True) == [ROWS[start]["id"]]


def test_best_keeps_input_order_and_the_earlier_of_a_tie():
    rows = [row(1, 0.6), row(2, 0.7, problem="q"), row(3, 0.8), row(4, 0.8)]
    assert kept(rows, best=True) == [2, 3]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"correct": True}, "reference answer"),
        ({"min_coverage": 50}, "0 to 1"),
        ({"min_score": float("nan")}, "numbers"),
        ({"min_score": 1, "max_score": 0}, "is above"),
    ],
)
def test_conditions_that_nothing_could_meet_are_refused(conditions, message):
    with pytest.raises(MisstepError, match=message):
        kept([row(1, 1.0)], **conditions)
