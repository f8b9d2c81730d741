"""`misstep.assign_credit` and `misstep.pairs`, against their commands."""

import json
import random
from pathlib import Path

import datasets
import pandas as pd
import pytest

import misstep as api
from misstep import MisstepError
from misstep.credit import Method
from misstep.credit.job import credit_rows

ROWS = [
    {"id": f"{a}-{said}", "problem": f"Double {a}.", "answer": str(2 * a)}
    | {"solution": f"{a} + {a} = {said}\n\nThe answer is {said}."}
    for off in (0, 1, 2)
    for a in (13, 24, 35)
    for said in [2 * a + off]
]


@pytest.fixture(autouse=True)
def scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.score_many(ROWS, output="s.jsonl")
    return lines(Path("s.jsonl").read_text("utf-8"))


def lines(text):
    return list(map(json.loads, text.splitlines()))


INPUTS = {
    "path": lambda rows: Path("s.jsonl"),
    "rows": iter,
    "results": lambda rows: api.score_many(ROWS),
    "job": lambda rows: api.score_many(ROWS, output="again.parquet"),
    "frame": pd.DataFrame,
    "dataset": datasets.Dataset.from_list,
}


@pytest.mark.parametrize("form", INPUTS)
def test_the_functions_give_the_commands_rows(misstep, scored, form):
    said = misstep("credit s.jsonl --method gae,gamma=0.9 --gate variance")
    result = api.assign_credit(INPUTS[form](scored), method="gae,gamma=0.9", gate="variance")
    assert result.rows == lines(said.stdout)
    assert repr(result) == said.stderr.strip()
    said = misstep("pairs s.jsonl --pairs-per-problem 2 --seed 3")
    result = api.pairs(INPUTS[form](scored), pairs_per_problem=2, seed=3)
    assert result.rows == lines(said.stdout) != []
    assert repr(result) == said.stderr.strip()


def test_results_count_and_feed_the_next_job(scored, caplog):
    bad = {"format_version": 1, "id": "x", "error": "in.jsonl:9: no solution", "input": {}}
    credited = api.assign_credit([*scored, bad], method="grpo")
    assert (credited.traces, credited.problems, credited.bad_rows) == (9, 3, 1)
    assert (credited.steps, credited.positive_steps, credited.negative_steps) == (18, 6, 12)
    assert json.loads(json.dumps(credited.to_dict()))["flat_problems"] == 0
    assert (credited.rows[-1], len(credited.to_frame())) == (bad, 10)
    pairs = api.pairs(credited, pairs_per_problem=1)
    assert caplog.messages == [bad["error"]] * 2
    assert (pairs.pairs, pairs.decided_by, pairs.bad_rows) == (3, {"correct": 3}, 1)
    assert pairs.to_dict()["left_out"] == {"pairs over `pairs_per_problem`": 3}


@pytest.mark.parametrize("name", ["c.jsonl", "c.jsonl.gz", "c.parquet"])
def test_an_output_holds_the_same_rows(name):
    assert api.assign_credit("s.jsonl", output=name).rows == api.assign_credit("s.jsonl").rows
    assert sorted(path.name for path in Path().iterdir()) == [name, "s.jsonl"]


def test_a_method_may_be_an_object_a_table_or_a_recipe():
    Path("r.toml").write_text('format_version = 1\n[credit]\nadvantage = "pure,temperature=1"')
    expected = api.assign_credit("s.jsonl", method="pure,temperature=1", reward="faults").rows
    for method in Method("pure,temperature=1"), {"advantage": "pure,temperature=1"}, Path("r.toml"):
        assert (
            api.assign_credit("s.jsonl", method=method, reward={"kind": "faults"}).rows == expected
        )


@pytest.mark.parametrize("seed", range(3))
def test_rows_keep_their_order_and_their_credit_in_any_order(scored, seed):
    expected = {row["id"]: row for row in credit_rows(scored, Method())}
    random.Random(seed).shuffle(scored)
    assert api.assign_credit(scored).rows == [expected[row["id"]] for row in scored]


@pytest.mark.parametrize(
    ("job", "settings", "message"),
    [
        ("assign_credit", {"method": "r3"}, "hub id with `policy`"),
        ("assign_credit", {"method": "grpo", "policy": "x"}, "leave out `policy`"),
        ("assign_credit", {"method": 3}, "a method is a name"),
        ("assign_credit", {"update": -1}, "`update` counts from 0"),
        ("assign_credit", {"resume": True}, "needs `output` with a file"),
        ("assign_credit", {"output": "s.jsonl"}, "`output` s.jsonl would write over"),
        ("assign_credit", {"rewards": ["outcome"]}, "is `reward` meant"),
        ("pairs", {"rank_by": "length"}, "unknown `rank_by` 'length'"),
        ("pairs", {"min_confidence": 0.5}, "go with rank_by='confidence'"),
        ("pairs", {"rank_by": "confidence", "confidence_column": "p"}, "`confidence_column` names"),
        ("pairs", {"output": "s.jsonl"}, "`output` s.jsonl would write over"),
    ],
)
def test_errors_name_keywords(job, settings, message):
    with pytest.raises(MisstepError, match=message) as caught:
        getattr(api, job)("s.jsonl", **settings)
    assert "--" not in str(caught.value)
