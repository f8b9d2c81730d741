"""What release 0.1 stored still opens, with the same meaning; a newer version is refused."""

import json
import math
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from misstep.data.reader import read_examples

SAMPLES = Path(__file__).parent / "samples" / "0.1"
PRM = "flywheel-run/round-1/prm"
RIGHT = [
    "There are 14 × 6 = 84 muffins.",
    "Then 84 - 30 = 54 are left.",
    r"The answer is \boxed{54}.",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A copy, since opening a store or resuming a run writes to it."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    monkeypatch.delenv("MISSTEP_DEBUG", raising=False)


@pytest.fixture
def rows(misstep):
    return lambda command: [json.loads(line) for line in misstep(command).stdout.splitlines()]


def stored(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def examples(name):
    return [item.example for item in read_examples(name)]


def texts(example):
    return [step.text for step in example.trace.steps]


def scores(row):
    return [step["score"] for step in row["steps"]]


def change(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")


def test_a_credited_file(misstep, rows):
    assert rows("filter credited.jsonl --min-score 0") == stored("solutions.jsonl")
    again = [row["advantages"] for row in rows("credit credited.jsonl")]
    assert again == [row["advantages"] for row in stored("credited.jsonl")]
    assert again == [[0.5, 0.5, 0.5], [-1.5, -0.5, -0.5]]
    misstep("report credited.jsonl")
    assert "14 × 6 is 84, not 86" in Path("report.html").read_text(encoding="utf-8")


def test_scored_shards(misstep, rows):
    assert rows("filter scored.parquet --min-score 0") == stored("solutions.jsonl")
    right, slip = rows("credit scored.parquet")
    assert (scores(right), slip["first_error"]) == ([1, 1, None], 0)
    misstep("score solutions.jsonl -o scored.parquet/")  # its list says that it may be replaced


def test_a_scored_run_and_its_rules(misstep, rows):
    [run] = examples("scored-run.jsonl")
    [call], [tool] = run.trace.steps[0].calls, run.trace.tools
    assert (call.name, call.arguments, call.result.text) == ("refund", '{"amount": 900}', "done")
    assert (tool.description, run.trace.context[0].text) == ("Pay back.", "Help the customer.")
    for row in *stored("scored-run.jsonl"), *rows("score scored-run.jsonl --rules rules.toml -o -"):
        broken = [[found["rule"] for found in step["evidence"]] for step in row["steps"]]
        assert broken == [["refund-limit", "identify-first"], ["no-promises"]]
    [original] = rows("filter scored-run.jsonl --faulty")
    assert original["messages"][3] == {"role": "tool", "tool_call_id": "1", "content": "done"}
    misstep("report scored-run.jsonl")
    assert "identify-first" in Path("report.html").read_text(encoding="utf-8")


def test_pairs_and_chosen_solutions():
    chosen, rejected = examples("pairs.jsonl")
    assert (texts(chosen), texts(rejected)[0]) == (RIGHT, "There are 14 × 6 = 86 muffins.")
    [selected] = examples("chosen.jsonl")
    assert (texts(selected), selected.answer) == (RIGHT, "54")


def test_label_files():
    original, flawed = examples("labels-injected.jsonl")
    assert (texts(original), original.labels, original.answer) == (RIGHT, (1, 1, 1), "54")
    assert (texts(flawed)[0], flawed.labels[0]) == ("There are 14 × 4 = 56 muffins.", 0)
    soft = [example.labels for example in examples("labels-soft.parquet")]
    assert soft == [(0.9, 0.8, 0.7), (0.6, 0.3, None)]


def test_an_annotation_store(misstep, rows):
    right, slip = rows("annotate labels.sqlite --export -")
    assert (right["completions"], right["labels"]) == (RIGHT, [True, True, True])
    assert (slip["labels"][0], slip["judged"]) == (False, [True, False, False])
    assert "script-b: 14 × 6 is 84" in slip["reasons"][0]
    assert json.loads(misstep("agreement labels.sqlite --json").stdout)["kappa"] == 1


def test_a_recipe_of_scorers_and_credit(rows):
    right, slip = rows("score solutions.jsonl --scorer scorer.toml -o -")
    expected = [(3 * 0.9 + 1) / 4, (3 * 0.8 + 1) / 4, 0.7]
    assert scores(right) == pytest.approx(expected)
    assert right["score"] == pytest.approx((sum(expected) + expected[2]) / 4)
    assert (slip["first_error"], slip["scored_by"]["threshold"]) == (0, 0.4)
    credited = rows("credit credited.jsonl --method scorer.toml")
    assert [row["advantages"] for row in credited] == [[1, 1, 1], [-2, -1, -1]]


def test_a_calibrated_recipe(rows):
    right, slip = rows("score solutions.jsonl --scorer calibrated.toml -o -")
    logits = [2.328739 * math.log(p / (1 - p)) - 1.125053 for p in (0.9, 0.8, 0.7)]
    assert scores(right) == pytest.approx([1 / (1 + math.exp(-x)) for x in logits])
    # A stored 0.6 passes the usual threshold, but not the fitted one.
    assert (right["first_error"], slip["first_error"]) == (None, 0)


def test_a_drafted_rubric(rows, language_server):
    language_server.reply = lambda body: "Holds: yes"
    spec = f"rubric:rubric.toml,model=scripted,url={language_server.url}"
    [row] = rows(f"score solutions.jsonl --limit 1 --scorer {spec} -o -")
    assert row["score"] == pytest.approx(1 / (1 + 0.9))  # it meets the item, and the pitfall
    assert "It adds the 30 that were sold." in json.dumps(language_server.requests)


def test_a_reply_cache(rows, monkeypatch):
    """A reply is kept under its server's address, so that must be a fixed one. Nothing is sent."""
    monkeypatch.setattr("httpx.Client.send", lambda *_, **__: pytest.fail("not found in the cache"))
    policy = "scripted,url=http://server.invalid/v1,api=chat,cache=cache --system Solve."
    [row] = rows(f"search problem.jsonl --policy {policy} --method majority -n 2 -o -")
    assert row["steps"] == ["14 × 6 = 84", RIGHT[2]]


def test_a_trained_prm(rows):
    trace = {"problem": "Add 1 and 1?", "steps": ["1 + 1 = 2", r"\boxed{2}"]}
    Path("in.jsonl").write_text(json.dumps(trace))
    [row] = rows(f"score in.jsonl --scorer prm:{PRM},dtype=fp32,device=cpu -o -")
    assert scores(row) == pytest.approx([0.56267, 0.56138], abs=1e-4)


def test_an_rl_run_resumes_and_can_be_watched(misstep):
    before = stored("rl-run/log.jsonl")
    assert json.loads(misstep("watch rl-run --json").stdout)["rollouts"] == 8
    change("rl.toml", "updates = 1", "updates = 2")
    misstep("rl rl.toml -o rl-run --resume")
    *kept, new = stored("rl-run/log.jsonl")
    assert (kept, new["update"], new["rollouts"]) == (before, 2, 16)


def test_a_flywheel_takes_another_round(misstep, monkeypatch):
    monkeypatch.setattr("misstep.core.stats.RESAMPLES", 20)
    results = Path("flywheel-run/results.json")
    before = json.loads(results.read_bytes())["rounds"]
    change("flywheel.toml", "rounds = 1", "rounds = 2")
    said = misstep("flywheel flywheel.toml -o flywheel-run --resume").stdout
    assert "Round 1: search" not in said
    *kept, new = json.loads(results.read_bytes())["rounds"]
    training = json.loads(Path("flywheel-run/round-2/prm/training.json").read_bytes())
    assert kept == before and training["data"]["traces_read"] == 4 + new["labelled"]
    assert new["decision"]["judged_on"] == "held-out"  # it has trained on all its other problems


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("credited.jsonl", "pairs credited.jsonl"),
        ("scored.parquet/.misstep-shards.json", "filter scored.parquet"),
        ("scored-run.jsonl", "report scored-run.jsonl"),
        ("labels-injected.jsonl", "train labels-injected.jsonl --base adder -o new"),
        ("rules.toml", "score solutions.jsonl --rules rules.toml"),
        ("scorer.toml", "score solutions.jsonl --scorer scorer.toml"),
        ("scorer.toml", "credit credited.jsonl --method scorer.toml"),
        ("calibrated.toml", "score solutions.jsonl --scorer calibrated.toml"),
        ("rubric.toml", "score solutions.jsonl --scorer rubric:rubric.toml"),
        (f"{PRM}/misstep.json", f"score solutions.jsonl --scorer prm:{PRM}"),
        ("rl.toml", "rl rl.toml"),
        ("rl-run/run.json", "rl rl.toml -o rl-run --resume"),
        ("flywheel.toml", "flywheel flywheel.toml"),
        ("flywheel-run/flywheel.json", "flywheel flywheel.toml -o flywheel-run --resume"),
    ],
)
def test_a_newer_version_is_refused(misstep, name, command):
    text = Path(name).read_text(encoding="utf-8")
    newer = re.sub(r"(format_version\W+)1", r"\g<1>99", text)
    Path(name).write_text(newer, encoding="utf-8")
    said = misstep(command, 2).stderr
    assert Path(name).name in said and "upgrade" in said


def test_a_newer_store_is_refused(misstep):
    with closing(sqlite3.connect("labels.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    assert "upgrade" in misstep("annotate labels.sqlite --export -", 2).stderr
