"""`solve` and `select`."""

import json
import random
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest

from misstep import MisstepError, ScorerInfo, Verdict, score_many, select, solve
from misstep.models.policies.function import FunctionPolicy

EXAMPLES = Path(__file__).parents[2] / "examples"
TOY = f"py:{EXAMPLES / 'toy.py'}:policy"
PROBLEMS = [{"id": f"p{n}", "problem": f"Double {n}.", "answer": str(2 * n)} for n in (12, 13, 14)]
POOLS = [
    {"id": row["id"], "problem": row["problem"], "answer": row["answer"], "solutions": solutions}
    for n, row in zip((12, 13, 14), PROBLEMS, strict=True)
    if (solutions := [f"{n} + {n} = {m}\n\n\\boxed{{{m}}}" for m in (2 * n + 1, 2 * n + 1, 2 * n)])
]
FORMS = [list, iter, pd.DataFrame, datasets.Dataset.from_list]


def doubling(problem, steps):
    if steps:
        return f"\\boxed{{{steps[-1].split()[-1]}}}"
    n = int(problem.split()[1].rstrip("."))
    return f"{n} + {n} = {2 * n + (random.random() < 0.5)}"


def rows_in(text):
    return [json.loads(line) for line in text.splitlines()]


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class Flaky:
    """A scorer whose model fails on one problem."""

    info = ScorerInfo("flaky")

    def __init__(self, fails_on=None):
        self.fails_on, self.seen = fails_on, set()

    def score(self, traces):
        self.seen |= {trace.problem for trace in traces}
        failed = Verdict(None, abstention="unreadable", failure="the server is down")
        return [[failed if t.problem == self.fails_on else 1.0] * len(t.steps) for t in traces]


def test_solve_gives_the_rows_and_the_summary_of_the_command(misstep):
    problems = EXAMPLES / "problems.jsonl"
    flags = ["--policy", TOY, "--limit", "6", "-n", "4", "--vs-majority", "-o", "-"]
    command = misstep(["search", str(problems), *flags])
    result = solve(problems, policy=TOY, limit=6, n=4, vs_majority=True)
    rows = rows_in(command.stdout)
    assert result.rows == rows
    assert command.stderr.endswith(f"{result!r}\n")
    assert result.answers == [row["answer"] for row in rows]
    assert result.accuracy == sum(row["correct"] for row in rows) / 6
    assert result.majority_accuracy == sum(row["majority"]["correct"] for row in rows) / 6
    assert result.gain_over_majority == pytest.approx(result.accuracy - result.majority_accuracy)
    assert result.gain_interval[0] <= result.gain_over_majority <= result.gain_interval[1]
    assert result.to_dict()["accuracy_interval"] == list(result.accuracy_interval)
    assert result.spent.generated_tokens >= 6 * result.tokens


def test_select_gives_the_json_and_the_rows_of_the_command(misstep):
    pools = EXAMPLES / "solutions.jsonl"
    result = select(pools)
    printed = json.loads(misstep(["select", str(pools), "--json"]).stdout)
    assert result.to_dict() == printed
    assert result.rows == rows_in(misstep(["select", str(pools), "-o", "-"]).stdout)
    assert result.accuracy == printed["accuracy"]
    assert (
        result.gain_over_majority["weighted"] == printed["gain_over_majority"]["weighted"]["gain"]
    )
    assert result.by_n == {2: printed["by_n"]["2"]}
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_input_gives_the_rows_of_a_file(form, tmp_path):
    from_file = solve(saved(tmp_path / "problems.jsonl", PROBLEMS), policy=doubling)
    assert solve(form(PROBLEMS), policy=doubling).rows == from_file.rows
    assert from_file.answers == ["24", "26", "28"]

    chosen = select(form(POOLS))
    assert chosen.to_dict() == select(saved(tmp_path / "pools.jsonl", POOLS)).to_dict()
    assert (chosen.accuracy["majority"], chosen.accuracy["weighted"]) == (0, 1)
    assert list(chosen.to_frame()["answer"]) == chosen.answers == ["24", "26", "28"]


def test_results_are_inputs_of_other_jobs(tmp_path):
    solved = solve(PROBLEMS, policy=doubling, output=tmp_path / "solved.jsonl")
    for result in solved, select(POOLS):
        assert [one.correct for one in score_many(result)] == [True] * 3
    assert select(score_many(POOLS)).accuracy == select(POOLS).accuracy


def test_without_references_there_are_answers_but_no_accuracy():
    solved = solve([{"problem": "Double 12."}], policy=doubling)
    assert (solved.answers, solved.accuracy, solved.gain_over_majority) == (["24"], None, None)
    chosen = select([{"problem": "Double 12.", "solutions": POOLS[0]["solutions"]}])
    assert (chosen.answers, chosen.accuracy) == (["24"], {})


def test_a_policy_object_is_used_as_it_is():
    as_object = solve(PROBLEMS, policy=FunctionPolicy(doubling, "doubling"))
    as_function = solve(PROBLEMS, policy=doubling)
    assert [row["tree"] for row in as_object] == [row["tree"] for row in as_function]
    assert as_function.rows[0]["searched_by"]["policy"] == "doubling"


def test_the_callers_random_generators_are_left_as_they_were():
    def next_numbers(between):
        random.seed(1)
        np.random.seed(1)
        between()
        return random.random(), np.random.random()

    assert next_numbers(lambda: solve(PROBLEMS, policy=doubling)) == next_numbers(lambda: None)


def test_unfinished_problems_name_the_keyword_to_raise():
    result = solve(PROBLEMS, policy=doubling, max_steps=1)
    assert (result.finished, result.unfinished) == (0, {"steps": 3})
    assert "Unfinished: 3 problems reached `max_steps`" in repr(result)


async def later(problem, steps):
    return "1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": None}, "`policy` is missing"),
        ({"policy": ["a"]}, r"`policy` must be a model's folder or name, or a function"),
        ({"policy": later}, "not an `async def`"),
        ({"policy_url": "http://127.0.0.1"}, "`policy_url` goes with a model"),
        ({"method": "revise", "width": 2}, "`width` goes with `method` beam or dvts or mcts"),
        ({"method": "majority", "vs_majority": True}, "`vs_majority` compares another `method`"),
        ({"n": 0}, "`n` must be from 1"),
        ({"weights": [1]}, "unknown setting `weights`"),
    ],
)
def test_errors_of_solve_name_keywords(settings, message):
    with pytest.raises(MisstepError, match=message):
        solve(PROBLEMS, **{"policy": doubling, **settings})


def test_errors_of_select_name_keywords():
    with pytest.raises(MisstepError, match="method='compare' needs a judge"):
        select(POOLS, method="compare")
    with pytest.raises(MisstepError, match="unknown `method` 'best'"):
        select(POOLS, method="best")


@pytest.mark.parametrize("text", ["What is 1.5 / 3?", "Add these. " * 200])
def test_a_text_is_not_taken_for_a_problem(text):
    with pytest.raises(MisstepError, match=r'put it in a row .* \[\{"problem"'):
        solve([text], policy=doubling)


def test_a_dry_run_calls_nothing():
    cost = solve(PROBLEMS, policy=lambda problem, steps: pytest.fail("called"), dry_run=True)
    assert cost.calls == 3 * 8 * 8


@pytest.mark.parametrize(
    "job",
    [
        lambda **more: solve(PROBLEMS, policy=doubling, **more),
        lambda **more: select(POOLS, **more),
    ],
)
def test_resuming_tries_again_only_where_the_scorer_failed(job, tmp_path):
    out, whole = tmp_path / "out.jsonl", job(scorer=Flaky()).rows
    assert job(scorer=Flaky(fails_on="Double 13."), output=out).rows != whole
    mended = Flaky()
    assert job(scorer=mended, output=out, resume=True).rows == whole
    assert mended.seen == {"Double 13."}
    assert list(tmp_path.iterdir()) == [out]


def test_workers_take_a_policy_from_a_script_with_no_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import misstep\n"
        "def policy(problem, steps):\n"
        "    return '\\\\boxed{%s}' % problem\n"
        "rows = [{'problem': str(n)} for n in range(4)]\n"
        "print(*misstep.solve(rows, policy=policy, method='majority', workers=2).answers)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout == "0 1 2 3\n", done.stderr
