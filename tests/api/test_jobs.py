"""What all the jobs' functions share."""

import inspect
import pickle

import pytest

import misstep
from misstep.app.cli.app import COMMANDS, load_command
from misstep.core.config import settings_of

ROWS = [
    {"id": n, "problem": f"{n} + 1?", "steps": ["Add.", f"The answer is {n}."], "answer": n + 1}
    for n in range(6)
]
JOBS = [name for name in misstep.__all__ if hasattr(getattr(misstep, name), "config")]


def scorer_of(score, fails_on=None):
    def mine(problem, steps):
        if problem == fails_on:
            raise RuntimeError("a bug")
        return [score] * len(steps)

    return mine


def policy_of(answer, fails_on=None):
    def mine(problem, steps):
        if problem == fails_on:
            raise RuntimeError("a bug")
        return f"The answer is \\boxed{{{answer}}}."

    return mine


@pytest.mark.parametrize("load", [lambda scorer: scorer, misstep.load_scorer])
@pytest.mark.parametrize(
    ("resume", "expected"), [(False, [0.9] * 6), (True, [0.6] * 4 + [0.9] * 2)]
)
def test_a_function_may_have_been_edited_so_only_resume_keeps_its_rows(
    tmp_path, load, resume, expected
):
    out = tmp_path / "out.jsonl"
    with pytest.raises(misstep.MisstepError, match="a bug"):
        misstep.score_many(ROWS, load(scorer_of(0.6, fails_on="4 + 1?")), output=out)
    scores = misstep.score_many(ROWS, load(scorer_of(0.9)), output=out, resume=resume)
    assert [result.score for result in scores] == expected


def test_an_edited_policy_leaves_none_of_its_old_rollouts(tmp_path):
    def labels(policy, **more):
        rows = [row | {"answer": 7} for row in ROWS]
        result = misstep.label(rows, method="rollouts", policy=policy, n=2, **more)
        return [row["labels"] for row in result]

    with pytest.raises(misstep.MisstepError, match="a bug"):
        labels(policy_of(8, fails_on="4 + 1?"), output=tmp_path / "out.jsonl")
    assert labels(policy_of(7), output=tmp_path / "out.jsonl") == labels(policy_of(7))
    assert labels(policy_of(7)) != labels(policy_of(8))


def test_a_result_is_not_written_over_by_the_job_that_reads_it(tmp_path):
    scores = misstep.score_many(ROWS, output=tmp_path / "scored.jsonl")
    with pytest.raises(misstep.MisstepError, match="would write over"):
        misstep.filter_scored(scores, output=scores.output)
    assert len(scores) == len(ROWS)


@pytest.mark.parametrize("name", JOBS)
def test_keywords_are_the_fields_of_the_config(name):
    function = getattr(misstep, name)
    keywords = set(inspect.signature(function).parameters)
    assert keywords == {*settings_of(function.config), "progress"}
    assert all(f"    {keyword}: " in function.__doc__ for keyword in keywords)
    assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(misstep.MisstepError, match="unknown setting `colour`"):
        function(colour="red")


def test_every_command_but_the_server_runs_a_job_function():
    assert [name for name in COMMANDS if not hasattr(load_command(name), "function")] == ["serve"]
