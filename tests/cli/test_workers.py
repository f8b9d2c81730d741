"""`--workers`: the same rows as on one core, and a clear end when a worker dies."""

import os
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
DIES_FIRST = """
import os, time

def first(problem, steps):
    while problem == "p0":
        if os.path.exists("out.jsonl.partial.ahead") and os.path.getsize("out.jsonl.partial.ahead"):
            os.kill(os.getpid(), 9)
        time.sleep(0.01)
    return [0.5] * len(steps)
"""
RULES = Path(__file__).parents[2] / "examples/rules.toml"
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
    ahead = Path("out.jsonl.partial.ahead")  # where rows wait for those of a slower worker
    finished += [entry["row"] for entry in read(ahead)] if ahead.exists() else []
    kept = {row["id"] for row in finished}
    assert 90 not in kept
    assert len(kept) >= 90 - 4 * 10  # four batches of at most ten rows were under way
    misstep(f"{command} --resume", 1)
    assert [row["id"] for row in read("out.jsonl")] == list(range(101))


def test_rows_that_ended_before_the_first_are_kept_and_guarded(misstep, read):
    Path("late.py").write_text(DIES_FIRST)
    command = "score many.jsonl --scorer py:late:first --workers 2 -o out.jsonl"
    assert "Finished rows are kept in out.jsonl.partial.ahead" in misstep(command, 2).stderr
    assert "another scorer" in misstep("score many.jsonl -o out.jsonl --resume", 2).stderr
    assert read("out.jsonl.partial.ahead")[0]["row"]["id"] == 1


def test_workers_import_nothing_from_the_folder_and_take_an_outcome_scorer(misstep):
    Path("signal.py").write_text("raise SystemExit(7)")
    Path("halves.py").write_text("def half(problem, steps): return [0.5] * len(steps)")
    command = "score many.jsonl --limit 4 --outcome-scorer py:halves:half -o -"
    assert misstep(f"{command} --workers 2").stdout == misstep(command).stdout


def test_a_piped_file_of_rules_keeps_the_run_in_one_process(misstep, monkeypatch):
    monkeypatch.setattr("misstep.data.runner.job.SECONDS_ALONE", -1)
    reader, writer = os.pipe()
    os.write(writer, RULES.read_bytes())
    os.close(writer)
    assert "4 traces" in misstep(f"score many.jsonl --limit 4 --rules /dev/fd/{reader}").stdout
    os.close(reader)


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
    monkeypatch.setattr("misstep.search.job.usable_cores", lambda: 2)
    monkeypatch.setattr("misstep.search.job.SECONDS_ALONE", 0)
    monkeypatch.setattr("misstep.scorers.loaded.LoadedScorer.score", None)  # only workers can score
    misstep(f"{command} 3.jsonl")
    assert len({Path(f"{n}.jsonl").read_bytes() for n in (1, 2, 3)}) == 1
