"""`misstep.label` and `misstep.export_annotations`."""

import json
import random
from pathlib import Path

import datasets
import pandas as pd
import pytest

import misstep as api
from misstep.app.annotation.actions import AnnotatorActions
from misstep.training.annotation.store import Store

ROWS = [
    {"id": "a", "problem": "6 × 7?", "steps": ["6 × 7 = 42", r"\boxed{42}"], "answer": "42"},
    {"id": "b", "problem": "6 × 8?", "steps": ["6 × 8 = 46", r"\boxed{46}"], "answer": "48"},
    {"id": "c", "problem": "6 × 9?", "steps": ["6 × 9 = 54", r"\boxed{54}"], "answer": "54"},
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.write(ROWS, "in.jsonl")


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def passes_all(problem, steps):
    return [1.0] * len(steps)


@pytest.mark.parametrize(
    "make", [lambda _: "in.jsonl", list, pd.DataFrame, datasets.Dataset.from_list]
)
@pytest.mark.parametrize("method", ["inject", "scorer"])
def test_the_rows_are_the_commands(misstep, make, method):
    result = api.label(make(ROWS), method=method, seed=3)
    printed = misstep(f"label in.jsonl --method {method} --seed 3")
    assert result.rows == lines(printed.stdout) != []
    assert repr(result) in printed.stderr


def test_the_counts_and_a_written_file():
    result = api.label(
        [*ROWS, {"problem": "p"}], method="inject", faults=["slip"], output="o.jsonl"
    )
    assert result.to_dict() == {
        "traces": 3,
        "labelled_rows": 4,
        "flawed_rows": 2,
        "steps": 8,
        "labelled_steps": 8,
        "bad_rows": 1,
        "left_out": {"with a wrong final answer": 1},
    }
    assert result.rows == lines(Path("o.jsonl").read_text("utf-8"))
    assert [row["fault"] for row in result] == ["", "slip", "", "slip"]


def test_the_result_is_the_next_jobs_input():
    result = api.label(ROWS, method="scorer")
    assert datasets.Dataset.from_list(result).to_list() == result.rows
    assert api.evaluate(result).to_dict() == api.evaluate(result.rows).to_dict()
    assert "100.0%" in repr(api.agreement([result, result.rows]))
    exported = api.label(result, method="given", format="processbench")
    assert [row["label"] for row in exported] == [-1, 0, -1]


def test_a_function_is_a_policy_and_the_callers_rng_is_kept():
    def guess(problem, steps):
        product = int(steps[0].split()[-1]) if steps else 6 * int(problem[-2])
        return rf"\boxed{{{product + (random.random() < 0.3)}}}"

    state = random.getstate()
    result = api.label(ROWS, method="rollouts", policy=guess, n=16)
    assert random.getstate() == state
    assert [row["labels"][0] > 0 for row in result] == [True, False, True]
    assert result.rows[0]["labelled_by"]["policy"] == "guess"
    assert api.label(ROWS, method="rollouts", policy=guess, n=16, workers=2).rows == result.rows
    assert api.label(ROWS, method="rollouts", policy=guess, n=16, dry_run=True).calls > 0


def test_consensus_takes_results_and_functions_and_records_no_temporary_path():
    checked = api.label(ROWS, method="scorer")
    agreed = api.label(ROWS, method="consensus", labels_from=checked, scorer=passes_all)
    assert [row["id"] for row in agreed] == ["a", "c"]
    assert agreed.left_out == {"on whose first error the sources disagree": 1}
    both = api.label(ROWS, method="consensus", labels_from=[checked, agreed])
    assert [row["id"] for row in both] == ["a", "c"]
    assert "misstep-" not in json.dumps([agreed.rows, both.rows, both.to_dict()])


@pytest.mark.parametrize("broken", ["6 × 7?", "6 × 8?"])
def test_resuming_tries_again_only_what_the_scorer_failed_on(broken):
    asked, down = [], {broken}

    def flaky(problem, steps):
        asked.append(problem)
        failed = api.Verdict(None, abstention=api.Abstention.UNREADABLE, failure="no reply")
        return [failed if problem in down else 1.0] * len(steps)

    def run(**more):
        asked.clear()
        return api.label("in.jsonl", method="scorer", scorer=flaky, output="o.jsonl", **more)

    assert run().labelled_rows == 2
    assert run(resume=True).labelled_rows == 2 and asked == [broken]
    down.clear()
    assert [row["id"] for row in run(resume=True)] == ["a", "b", "c"] and asked == [broken]
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "o.jsonl"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "`method` is missing"),
        ({"method": "scorer", "max_steps": 3}, "`max_steps` goes with `method` rollouts or"),
        ({"method": "rollouts"}, "method='rollouts' needs a `policy`"),
        ({"method": "inject", "top_p": 0.5}, "`top_p` goes with `policy`"),
        ({"method": "inject", "faults": ["typo"]}, "`faults` has no kind 'typo'"),
        ({"method": "given", "labels": "soft", "format": "prm800k"}, "use labels='hard'"),
        ({"method": "consensus", "labels_from": ROWS, "scorer": "checks"}, "no row of labels_from"),
        # Before the model is looked for.
        ({"method": "rollouts", "policy": "./none", "min_ratio": 0.5}, "labels='relative'"),
    ],
)
def test_errors_name_keywords(settings, message):
    with pytest.raises(api.MisstepError, match=message) as caught:
        api.label(ROWS, **settings)
    assert "--" not in str(caught.value)


@pytest.fixture
def store(misstep, monkeypatch):
    monkeypatch.setattr("misstep.app.annotation.server.serve", lambda app, socket: None)
    misstep("annotate in.jsonl --port 0")
    with Store(Path("in.labels.sqlite")) as opened, opened.transaction():
        ada = AnnotatorActions(opened, "ada", now=0)
        for rating in (1, 1, -1):
            ada.take()
            ada.rate(rating, "")
    return "in.labels.sqlite"


def test_an_export_is_the_commands(misstep, store):
    result = api.export_annotations(store)
    assert result.rows == lines(misstep(f"annotate {store} --export -").stdout)
    assert [row["judged"] for row in result] == [[True, True], [True, False]]
    assert (result.decided_by, result.short_of_annotators) == ({"annotator": 2}, 2)
    assert result.to_dict()["unseen_steps"] == 1
    written = api.export_annotations(store, output="o.parquet", only="ADA", format="processbench")
    assert [row["label"] for row in written] == [-1, 0]
    assert repr(written).endswith("Wrote 2 rows to o.parquet")


def test_an_export_spares_its_store_and_names_keywords(store):
    with pytest.raises(api.MisstepError, match=f"`output` {store} would write over"):
        api.export_annotations(store, output=store)
    with pytest.raises(api.MisstepError, match="unknown `format` 'chat'"):
        api.export_annotations(store, format="chat")
    with pytest.raises(api.MisstepError, match="is not a store"):
        api.export_annotations("in.jsonl")
