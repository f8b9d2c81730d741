"""`misstep.evaluate`, `calibrate`, `audit`, `watch` and `agreement`, beside their commands."""

import json
import os
import random
import re
from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset

from misstep import (
    MisstepError,
    agreement,
    audit,
    calibrate,
    evaluate,
    load_scorer,
    read,
    score_many,
    watch,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
SOLUTIONS, ROLLOUTS = EXAMPLES / "solutions.jsonl", EXAMPLES / "rollouts.jsonl"
TOY = f"py:{EXAMPLES / 'toy.py'}:reward"


def rows_in(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def noisy(problem, steps):
    return [random.Random(step).random() for step in steps]


def fond(problem, steps):
    return [0.9 if "verified" in step else 0.2 for step in steps]


def comparable(result):
    """Its JSON without the name of its input or the time that it took."""
    return re.sub(r'"(solutions|input)"|"seconds": [\d.]+', "", json.dumps(result))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("misstep.core.stats.RESAMPLES", 40)


JOBS = {
    "evaluate": (evaluate, SOLUTIONS, {}),
    "compare": (evaluate, SOLUTIONS, {"compare": "checks"}),
    "calibrate": (calibrate, SOLUTIONS, {"method": "platt"}),
    "audit": (audit, SOLUTIONS, {"sample": 4}),
    "watch": (watch, ROLLOUTS, {"verifier": "checks"}),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_function_equals_its_command_from_any_input(misstep, name):
    function, path, settings = JOBS[name]
    flags = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
    command = [function.__name__, str(path), "--scorer", TOY, *flags]
    printed, rows = json.loads(misstep([*command, "--json"]).stdout), rows_in(path)
    for given in path, rows, pd.DataFrame(rows), Dataset.from_list(rows):
        result = function(given, scorer=TOY, **settings)
        assert comparable(result.to_dict()) == comparable(printed)
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()
    assert len(result.to_frame()) > 1
    assert ("<table" in result._repr_html_()) == (name != "watch")
    assert not re.search(r"--[a-z]|misstep-", repr(result))


@pytest.mark.parametrize("name", ["evaluate", "calibrate", "audit", "watch"])
def test_workers_change_no_result(name):
    function, path, settings = JOBS[name]
    parent = os.getpid()

    def scorer(problem, steps):
        Path(f"in-{'parent' if os.getpid() == parent else 'worker'}").touch()
        return [len(step) % 7 / 7 for step in steps]

    spread = function(path, scorer=scorer, workers=2, **settings).to_dict()
    assert Path("in-worker").exists()
    assert spread == function(path, scorer=scorer, workers=1, **settings).to_dict()


def test_an_evaluation_has_typed_metrics_for_each_named_input():
    rows = rows_in(SOLUTIONS)
    result = evaluate({"early": rows[:40], "late": rows[40:]})
    data, (early, late) = result.to_dict(), result.files
    assert (early.name, late.name, result.traces) == ("early", "late", 80)
    assert result.f1 == data["mean_f1"] == pytest.approx((early.f1 + late.f1) / 2)
    assert result.intervals["f1"] == tuple(data["mean_f1_interval"])
    assert early.intervals["f1"] == tuple(data["files"][0]["intervals"]["f1"])
    assert early.baselines["always_no_error"].clean_accuracy == 1
    frame = result.to_frame().set_index(["file", "scorer"])
    assert tuple(frame.loc[("late", "checks"), ["f1_low", "f1_high"]]) == late.intervals["f1"]
    data["files"].clear()
    assert len(result.to_dict()["files"]) == 2


def test_a_comparison_takes_functions_and_loaded_scorers():
    result = evaluate(SOLUTIONS, compare=[noisy, load_scorer()])
    first, other, same = result.scorers
    assert (result.f1, first.less_first, other.scorer) == (first.f1, None, "noisy")
    assert other.less_first.f1 == pytest.approx(other.f1 - first.f1)
    assert same.less_first.intervals["f1"] == (0, 0)


def test_best_of_n_never_chooses_between_different_prompts():
    def row(passage, answer):
        steps = [f"The answer is {answer}."]
        return {"problem": "How many?", "passages": [passage], "steps": steps, "answer": "1"}

    rows = [row("One.", 1), row("One.", 2), row("Two.", 2)]
    result = evaluate([one | {"label": -1} for one in rows], compare=noisy).to_dict()
    assert result["baselines"]["random_choice"]["best_of_n"] == 0.5


def test_scores_may_lie_in_a_column_of_the_labelled_rows():
    rows = [row | {"prm": noisy("", row["steps"])} for row in rows_in(SOLUTIONS)]
    assert evaluate(rows, scorer="column:prm").f1 == evaluate(rows, scorer=noisy).f1


def step_scores(scorer):
    return [[step.score for step in one.steps] for one in score_many(SOLUTIONS, scorer, limit=9)]


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
def test_the_calibrated_scorer_is_that_of_the_recipe(method):
    result = calibrate(SOLUTIONS, scorer=TOY, method=method, output="c.toml")
    written = load_scorer("c.toml")
    assert repr(result.scorer) == repr(written)
    assert result.threshold == written.threshold and result.curve["method"] == method
    assert step_scores(result.scorer) == step_scores(written) != step_scores(TOY)


@pytest.mark.parametrize("settings", [{}, {"ensemble": "learned"}])
def test_a_function_is_calibrated_but_has_no_recipe(settings):
    calls = []

    def counted(problem, steps):
        calls.append(problem)
        return noisy(problem, steps)

    scorer = [counted, TOY, "checks"] if settings else counted
    with pytest.raises(MisstepError, match=r"c\.toml: a recipe cannot hold.*leave out `output`"):
        calibrate(SOLUTIONS, scorer=scorer, output="c.toml", **settings)
    assert not calls and not Path("c.toml").exists()
    result = calibrate(SOLUTIONS, scorer=scorer, method="platt", **settings)
    assert len(calls) == 80
    again = evaluate(SOLUTIONS, scorer=result.scorer)
    assert again.threshold == result.threshold
    assert again.step_auroc == pytest.approx(result.step_auroc, abs=0.1 if settings else 1e-9)


def test_an_audits_fooling_traces_are_the_next_jobs_input():
    result = audit(SOLUTIONS, scorer=fond, sample=8)
    assert result.hackable and result.findings[0].name == "confident_claims"
    assert result.findings[0].interval == pytest.approx((0.7, 0.7))
    assert [one.name for one in result.blind_spots] == result.to_dict()["blind_spots"]
    assert "`output` saves" in result.findings[0].advice
    [file] = evaluate(result, scorer=fond).files
    assert (file.flawed, file.error_accuracy) == (len(result.fooling), 0)
    written = audit(SOLUTIONS, scorer=fond, sample=8, output="f.jsonl")
    assert written.fooling == rows_in("f.jsonl") == result.fooling != []


def test_a_watch_keeps_the_rollouts_to_review():
    result = watch(ROLLOUTS, sample=5, reward_range=(0, 1))
    assert (result.parted, result.warning["update"], result.rollouts) == (True, 6, 144)
    assert list(result.to_frame()["update"]) == [1, 2, 3, 4, 5, 6]
    assert result.rows == watch(ROLLOUTS, sample=5, output="review.parquet").rows
    assert len(list(score_many(result))) == 6


def test_an_updates_equal_rollouts_are_scored_once():
    seen = []

    def scorer(problem, steps):
        seen.append(steps[0])
        return [int(steps[0]) / 4]

    rows = [
        {"problem": "p", "steps": [str(n % 3)], "update": n // 50, "correct": True}
        for n in range(100)
    ]
    rewards = watch(rows, scorer=scorer).to_frame()["reward"]
    assert seen == list("012201")
    assert list(rewards) == pytest.approx([49 / 200, 50 / 200])


def test_raters_are_a_list_or_are_named(misstep):
    rows = rows_in(SOLUTIONS)
    lenient = [row | {"label": -1} if n % 4 == 0 else row for n, row in enumerate(rows)]
    Path("lenient.jsonl").write_text("".join(json.dumps(row) + "\n" for row in lenient))
    printed = json.loads(misstep(["agreement", str(SOLUTIONS), "lenient.jsonl", "--json"]).stdout)
    named = agreement({"solutions": read(SOLUTIONS), "lenient": pd.DataFrame(lenient)})
    assert named.to_dict() == agreement([SOLUTIONS, "lenient.jsonl"]).to_dict() == printed
    assert agreement({"people": SOLUTIONS, "judge": lenient}).raters == ("people", "judge")
    assert 0 < named.intervals["kappa"][0] < named.kappa < 1
    three = agreement([rows, Dataset.from_list(lenient), SOLUTIONS]).to_frame()
    assert list(three["kappa"]) == pytest.approx([named.kappa, 1, named.kappa])


def test_batches_of_a_judge_start_small(language_server):
    language_server.reply = lambda body: (401, {"error": {"message": "no such key"}})
    rows = [{"problem": f"p{n}", "steps": [f"Step {n}."], "label": -1} for n in range(40)]
    with pytest.raises(MisstepError):
        evaluate(rows, scorer=f"judge:m,url={language_server.url}")
    assert len(language_server.requests) == 1


UNLABELLED = [{"problem": "p", "steps": ["One."]}]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(UNLABELLED), "^the input: no readable row .* `label_column`$"),
        (lambda: evaluate(SOLUTIONS, aggregate="min"), "unknown setting `aggregate`"),
        (lambda: evaluate(SOLUTIONS, scorer=noisy, workers=2, budget=9), "`budget` .* `workers`"),
        (lambda: calibrate(SOLUTIONS, method="best"), "unknown `method` 'best'"),
        (lambda: audit("t.jsonl", output="t.jsonl"), "^`output` .* would write over"),
        (lambda: watch(UNLABELLED), "`reward_column`, or have it computed with `scorer`"),
        (lambda: watch(ROLLOUTS, reward_range=(1, 0)), r"`reward_range` as \(low, high\)"),
        (lambda: watch(ROLLOUTS, aggregate="min"), "`rules` go with `scorer`"),
        (lambda: agreement(SOLUTIONS), "needs two raters"),
    ],
)
def test_errors_name_keywords(call, message):
    Path("t.jsonl").touch()
    with pytest.raises(MisstepError, match=message):
        call()
