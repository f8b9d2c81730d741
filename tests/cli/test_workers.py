"""`--workers`: the same rows as on one core, and a clear end when a worker dies."""

from pathlib import Path

import pytest

DIES = """
import os

def once(problem, steps):
    if problem == "p90" and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), 9)
    return [0.5] * len(steps)
"""
POLICY = r"""
import random

def step(problem, steps):
    return "\\boxed{6}" if steps else f"{problem[1:]} * 0 = {random.choice([0, 1])}"
"""


@pytest.fixture(autouse=True)
def many(write):
    steps = ([f"{n} * 6 = {n * 6 + n % 2}", f"The answer is {n * 6}."] for n in range(100))
    write("many.jsonl", [*({"problem": f"p{n}", "steps": s} for n, s in enumerate(steps)), {}])


@pytest.mark.parametrize("command", ["score", "label --method inject", "label --method scorer"])
def test_the_rows_are_those_of_one_core(misstep, command):
    for workers in 1, 2:
        misstep(f"{command} many.jsonl -o {workers}.jsonl --workers {workers}", 1)
    assert Path("1.jsonl").read_bytes() == Path("2.jsonl").read_bytes()


def test_a_dead_worker_keeps_the_finished_rows(misstep, read):
    Path("dies.py").write_text(DIES)
    command = "score many.jsonl --scorer py:dies:once --workers 2 -o out.jsonl"
    assert "a worker process was killed by SIGKILL" in misstep(command, 2).stderr
    finished = read("out.jsonl.partial")
    assert [row["id"] for row in finished] == list(range(len(finished)))
    assert 90 - 4 * 10 <= len(finished) <= 90  # four batches of at most ten rows were under way
    misstep(f"{command} --resume", 1)
    assert [row["id"] for row in read("out.jsonl")] == list(range(101))


def test_workers_cannot_share_a_budget(misstep, language_server):
    command = f"score many.jsonl --scorer judge:m,url={language_server.url} --workers 2 --budget 9"
    assert "--budget does not go with --workers" in misstep(command, 2).stderr


def test_a_search_is_that_of_one_core(misstep, monkeypatch):
    Path("guess.py").write_text(POLICY)
    command = "search many.jsonl --limit 12 --policy py:guess:step -n 4 -o"
    alone = misstep(f"{command} 1.jsonl --workers 1").stdout
    copied = misstep(f"{command} 2.jsonl --workers 2").stdout
    assert "Spent" in alone
    assert copied == alone.replace("1.jsonl", "2.jsonl")
    monkeypatch.setattr("misstep.runs.searching.usable_cores", lambda: 2)
    monkeypatch.setattr("misstep.runs.scoring_on_cores.SECONDS_ALONE", 0)
    monkeypatch.setattr("misstep.scorers.recipe.Recipe.score", None)  # only workers can score
    misstep(f"{command} 3.jsonl")
    assert len({Path(f"{n}.jsonl").read_bytes() for n in (1, 2, 3)}) == 1
