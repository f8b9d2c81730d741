"""`--ray` gives the rows of a local run."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MODELS = r"""
import os, random, time
import misstep

def note(*words):
    with open("log.txt", "a") as log:
        print(os.getpid(), *words, file=log)

note("loaded")

class Length:
    info = misstep.ScorerInfo("length")

    def score(self, traces):
        print("this is no row")
        if any(trace.id == "7/1" for trace in traces) and os.path.exists("lives"):
            os.remove("lives")
            os.kill(os.getpid(), 9)
        note("scored", *(trace.id for trace in traces))
        return [[misstep.Verdict(1 / len(step.text)) for step in trace.steps] for trace in traces]

length = Length()

def policy(problem, steps):
    if "9 times" in problem and os.path.exists("poison"):
        os.kill(os.getpid(), 9)
    if "9 times" in problem and os.path.exists("doomed"):
        node = os.getppid()
        assert os.readlink(f"/proc/{node}/exe").endswith("/raylet")  # so nothing else is hit
        os.kill(node, 9)
        time.sleep(60)  # Ray ends a worker that has lost its node
    a = int(problem.split()[0])
    if steps:
        return "\\boxed{%s}" % steps[-1].split()[-1]
    return f"{a} * 6 = {a * 6 + random.choice([0, 1])}"
"""


@pytest.fixture(autouse=True)
def shards(tmp_path, monkeypatch):
    """Three Parquet files, each with one solution of every problem."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("on_workers.py").write_text(MODELS)
    Path("in").mkdir()
    for k in range(3):
        rows = [
            {"id": f"{a}/{k}", "problem": f"{a} times 6?", "answer": str(a * 6)}
            | {"steps": [f"{a} * 6 = {a * 6 + k}", "So." * a] if a else []}
            for a in range(12)
        ]
        pq.write_table(pa.Table.from_pylist(rows), f"in/{k}.parquet")


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("part-*")}


def test_scores_are_the_local_ones_though_a_worker_is_killed(misstep, on_ray):
    command = "score in --scorer py:on_workers:length --scorer checks --shard-rows 10 -o"
    local = misstep(f"{command} local.parquet/", 1)
    Path("log.txt").unlink()
    Path("lives").touch()
    remote = on_ray(f"{command} ray.parquet/", 1)
    assert not Path("lives").exists()
    assert len(contents("local.parquet")) == 4
    assert contents("ray.parquet") == contents("local.parquet")
    assert remote.stdout == local.stdout.replace("local.parquet", "ray.parquet")
    lines = remote.stderr.splitlines()
    [cluster] = [line for line in lines if line.startswith("Ray: 2 workers with cpus=1 and gpus=0")]
    lines.remove(cluster)
    assert lines == local.stderr.replace("this is no row\n", "").splitlines()
    assert sorted(map(str, Path().glob("ray*"))) == ["ray.parquet"]

    log = defaultdict(list)
    for process, event, *ids in map(str.split, Path("log.txt").read_text().splitlines()):
        log[event].append(ids or process)
    assert len(log["loaded"]) == len(set(log["loaded"])) <= 4  # the command, two workers, one heir
    for a in range(1, 12):
        assert any({f"{a}/{k}" for k in range(3)} <= set(batch) for batch in log["scored"])


def test_labels_and_their_cost_are_the_local_ones(misstep, on_ray):
    command = "label in/1.parquet --method rollouts --policy py:on_workers:policy -n 4"
    local, remote = misstep(command, 1), on_ray(f"{command} --workers 1", 1)
    assert len(list(map(json.loads, remote.stdout.splitlines()))) == 10  # one is never solved
    assert remote.stdout == local.stdout
    [spent] = [line for line in local.stderr.splitlines() if line.startswith("Spent")]
    assert spent in remote.stderr


def test_a_search_that_kills_every_worker_stops_and_resumes(misstep, on_ray):
    command = "search in/0.parquet --policy py:on_workers:policy -n 4 -o"
    misstep(f"{command} local.jsonl")
    Path("poison").touch()
    assert "Ray workers keep dying on the" in on_ray(f"{command} out.jsonl --workers 1", 2).stderr
    assert Path("out.jsonl.partial").read_bytes().count(b"\n") >= 3
    Path("poison").unlink()
    misstep(f"{command} out.jsonl --resume")
    assert Path("out.jsonl").read_bytes() == Path("local.jsonl").read_bytes()


def test_a_lost_cluster_is_a_clear_error(on_ray):
    """It ends the cluster, so it comes last."""
    Path("doomed").touch()
    result = on_ray("search in/0.parquet --policy py:on_workers:policy -o out.jsonl --workers 1", 2)
    assert "the connection to the cluster, or this node of it, was lost" in result.stderr
    assert "Finished rows are kept" in result.stderr
