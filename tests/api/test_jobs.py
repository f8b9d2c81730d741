"""What all the jobs' functions share."""

import inspect
import json
import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from datasets import Dataset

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


def test_an_edited_module_is_loaded_again(tmp_path):
    spec = f"py:{tmp_path / 'edited_scorer.py'}:f"
    for score in 0.9, 0.1:
        (tmp_path / "edited_scorer.py").write_text(f"def f(problem, steps): return [{score}]")
        assert misstep.score("Why?", ["Because."], scorer=spec).score == score


def test_a_wrong_setting_uses_up_no_generator(tmp_path):
    results = misstep.score_many(ROWS)
    for wrong in {"metod": "grpo"}, {"limit": 0}, {"output": tmp_path / "missing/out.jsonl"}:
        with pytest.raises(misstep.MisstepError):
            misstep.assign_credit(results, **wrong)
    assert len(misstep.assign_credit(results)) == len(ROWS)


def test_a_generator_keeps_its_own_error(tmp_path):
    def rows():
        yield ROWS[0]
        (tmp_path / "missing.json").read_text()

    for call in misstep.evaluate, lambda given: misstep.write(given, tmp_path / "out.jsonl"):
        with pytest.raises(FileNotFoundError, match=r"missing\.json"):
            call(rows())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", ["frame", "nullable", "dataset", "parquet", "tuples", "cells"])
def test_a_float32_reference_keeps_its_digits(tmp_path, form):
    answers = np.array([0.1, 2.35], "float32")
    solutions = ["The answer is 0.1", "The answer is 2.35"]
    frame = pd.DataFrame({"problem": "How much?", "solution": solutions, "answer": answers})
    frame.to_parquet(tmp_path / "rows.parquet")
    source = {
        "frame": frame,
        "nullable": frame.astype({"answer": "Float32"}),
        "dataset": Dataset.from_pandas(frame),
        "parquet": tmp_path / "rows.parquet",
        "tuples": frame.assign(answer=[0.1, 2.35]).itertuples(index=False),
        "cells": [{"solution": s, "answer": a} for s, a in zip(solutions, answers, strict=True)],
    }[form]
    assert [result.correct for result in misstep.score_many(source)] == [True, True]


def test_a_datasets_transform_is_applied():
    dataset = Dataset.from_list([{"problem": "Add.", "solution": "1 + 1 = 2"}])
    changed = dataset.with_transform(lambda batch: batch | {"solution": ["1 + 1 = 3"]})
    assert [next(misstep.score_many(one)).is_clean for one in (dataset, changed)] == [True, False]


def test_prm800k_reads_the_same_after_pandas_has_made_its_indices_floats():
    options = [{"text": "Add.", "rating": 1}, {"text": "It is 3.", "rating": -1}]
    steps = [{"completions": options, "chosen_completion": n} for n in (0, None)]
    row = {"question": {"problem": "1 + 1?"}, "label": {"steps": steps}}
    frame = Dataset.from_list([row]).to_pandas()
    assert [next(misstep.read(one)).labels for one in ([row], frame)] == [(1, 0), (1, 0)]


def test_inputs_keep_the_names_that_a_dict_gives_them(tmp_path):
    labelled = [row | {"labels": [1, row["id"] % 2]} for row in ROWS]
    (tmp_path / "one").mkdir()
    misstep.write(labelled, tmp_path / "one/a.csv")
    named = {"org/model": labelled, "file": tmp_path / "one/a.csv", "folder": tmp_path / "one"}
    assert list(misstep.agreement(named).raters) == list(named)
    misstep.write(labelled, tmp_path / "one/b.csv")
    with pytest.raises(misstep.MisstepError, match="holds 2 files"):
        misstep.agreement(named)
    misstep.score_many(ROWS, report=tmp_path / "page.html")
    assert "misstep-rows" not in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "call",
    [
        lambda: misstep.score("Why?", "So.", min_step_chars="3"),
        lambda: misstep.score("Why?", "So.", id=1.5),
        lambda: misstep.score("Why?", "So.", rules=3),
        lambda: misstep.read(ROWS, solution_column=3),
        lambda: misstep.to_frame(None),
        lambda: misstep.write(ROWS, "folder/"),
        lambda: misstep.evaluate({"problem": ["Why?"], "solution": ["So."]}),
    ],
)
def test_a_wrong_argument_is_explained(call):
    with pytest.raises(misstep.MisstepError):
        call()


def test_numpy_values_serve_as_arguments():
    result = misstep.score(
        "Why?", "So.", id=np.int64(3), passages=np.array(["a", "b"]), scorer=None
    )
    assert json.loads(json.dumps(result.to_dict()))["id"] == 3
    assert len(list(misstep.read(ROWS, limit=np.int64(2)))) == 2


def test_a_copied_scorer_never_runs_other_rules_than_its_original(tmp_path):
    from misstep.integrations.trl import reward_function

    def forbid(word):
        rule = f'name = "fruit"\nkind = "forbidden-text"\nphrases = ["{word}"]'
        rules.write_text(f"format_version = 1\n[[rules]]\n{rule}")

    rules = tmp_path / "rules.toml"
    forbid("apple")
    reward = cloudpickle.dumps(reward_function(rules=rules, rewards=["faults"]))
    loaded = pickle.dumps(misstep.load_scorer(rules=rules))
    forbid("pear")
    assert pickle.loads(reward)(prompts=["Why?"], completions=["An apple."]) == [-1]
    with pytest.raises(misstep.MisstepError, match="files have changed"):
        pickle.loads(loaded)
