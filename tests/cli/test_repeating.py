"""A broken run that is repeated without `--resume` pays for no finished row again."""

import json
import sys
from pathlib import Path

import pytest

PAID = r"""
import os

def pay(problem):
    if problem == "4" and os.path.exists("broken"):
        raise KeyboardInterrupt
    with open("paid", "a") as log:
        print(problem, file=log)

def score(problem, steps):
    pay(problem)
    return [0.75] * len(steps)

def policy(problem, steps):
    pay(problem)
    return "\\boxed{1}"
"""
SCORE = "score long.jsonl --scorer py:paid:score -o"
LABEL = "label long.jsonl --method rollouts --policy py:paid:policy -n 2 -o"


@pytest.fixture(autouse=True)
def long_input(folder, write, monkeypatch):
    write("long.jsonl", [{"problem": str(n), "steps": ["a", "b"], "answer": "1"} for n in range(6)])
    Path("paid.py").write_text(PAID)
    monkeypatch.delitem(sys.modules, "paid", raising=False)


@pytest.fixture
def broken(misstep):
    def run(command, stdin=None):
        Path("broken").touch()
        misstep(command, 130, stdin)
        Path("broken").unlink()
        assert "0" in paid()

    return run


def paid():
    problems = set(Path("paid").read_text().split())
    Path("paid").unlink()
    return problems


def contents(name):
    files = sorted(Path(name).iterdir()) if name.endswith("/") else [Path(name)]
    return [file.read_bytes() for file in files]


@pytest.mark.parametrize(
    ("command", "out"),
    [
        *((SCORE, out) for out in ("o.jsonl", "o.jsonl.gz", "o.parquet", "o/", "o.parquet/")),
        (LABEL, "o.jsonl"),
        (SCORE.replace("score", "select", 1), "o.jsonl"),
    ],
)
def test_finished_rows_outlast_another_run_and_are_gone_on_from(misstep, broken, command, out):
    broken(f"{command} {out}")
    said = misstep(f"{command} {out} --limit 2").stderr
    assert f"{out.rstrip('/')}.partial.earlier-1, since it was made with another --limit" in said
    assert paid() == {"0", "1"}
    assert "Going on from" in misstep(f"{command} {out}").stderr
    assert paid() - {"3"} == {"4", "5"}  # label has that row in one batch with the next
    assert [path.name for path in Path().glob("*o[.]*")] in ([], [out.rstrip("/")])
    misstep(f"{command} whole-{out}")
    assert contents(out) == contents(f"whole-{out}")


def test_a_dry_run_counts_what_is_left_and_moves_nothing(misstep, broken):
    whole = misstep(f"{LABEL} o.jsonl --dry-run").stdout
    broken(f"{LABEL} o.jsonl")
    before = sorted(Path().iterdir())
    left = misstep(f"{LABEL} o.jsonl --dry-run").stdout
    assert whole != left == misstep(f"{LABEL} o.jsonl --dry-run --resume").stdout
    misstep(f"{LABEL} o.jsonl --dry-run --seed 5")
    assert sorted(Path().iterdir()) == before


def test_piped_rows_are_used_as_far_as_they_are_the_same(misstep, broken, read):
    command, data = f"{SCORE} o.jsonl".replace("long.jsonl", "-"), Path("long.jsonl").read_text()
    broken(command, data)
    before = Path("o.jsonl.partial").read_bytes()
    said = misstep(command, stdin=data.replace('"2"', '"22"')).stderr
    assert "row 3 came from another input" in said and "out of the name" in said
    assert paid() == {"22", "3", "4", "5"}
    assert [row["problem"] for row in read("o.jsonl")] == ["0", "1", "22", "3", "4", "5"]
    assert Path("o.jsonl.partial.earlier-1").read_bytes() == before


def test_a_piped_input_that_its_rows_do_not_hold_needs_resume(misstep, broken):
    command, data = f"{LABEL} o.jsonl".replace("long.jsonl", "-"), Path("long.jsonl").read_text()
    broken(command, data)
    assert "piped input" in misstep(command, stdin=data).stderr
    assert len(paid()) == 6
    misstep(f"{command} --resume", stdin=data)
    assert paid() - {"3"} == {"4", "5"}  # label has that row in one batch with the next


def test_a_run_that_finished_nothing_leaves_nothing(misstep, language_server):
    language_server.reply, before = lambda body: (401, ""), set(Path().iterdir())
    misstep(f"{LABEL} o.jsonl".replace("py:paid:policy", f"m,url={language_server.url}"), 2)
    assert set(Path().iterdir()) == before


def test_rows_of_a_policy_that_has_been_trained_since_are_set_aside(misstep, language_server):
    def reply(body):
        return (401, "") if "5" in json.dumps(body["messages"][-1]) else "\\boxed{1}"

    Path("model").mkdir()
    Path("model/model.safetensors").write_text("before")
    policy = f"model,url={language_server.url},concurrency=1,api=chat"
    command = f"{LABEL} o.jsonl".replace("py:paid:policy", policy)
    language_server.reply = reply
    misstep(command, 2)
    assert "Going on from" in misstep(command, 2).stderr
    Path("model/model.safetensors").write_text("after")
    assert "another state of the policy's weights" in misstep(command, 2).stderr
