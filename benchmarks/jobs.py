"""Each job as a command and as a function, on a small and a large input.

    python benchmarks/jobs.py DATA [--against OTHER_CHECKOUT] [--runs N] [JOB ...]

Times are on the wall clock, the least of a few runs. A command's time includes its start-up. A
function is called in this process, from a path and from a pandas frame, after one call to warm up.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas

import misstep

ROOT = Path(__file__).parents[1]
SMALL = 20
TOY = f"py:{ROOT / 'examples/toy.py'}"
FUNCTIONS = {
    "score": "score_many",
    "filter": "filter_scored",
    "search": "solve",
    "credit": "assign_credit",
}
"""Those that are not named like their commands."""
Rows = list[dict[str, Any]]


def cases(data: Path) -> Iterator[tuple[str, Rows, dict[str, Any]]]:
    """Each command with its large input and its settings."""
    labelled = json.loads((data / "processbench/math.json").read_text(encoding="utf-8"))
    scored = [result.to_dict() for result in misstep.score_many(data / "qwen-math-pool")]
    out = {"output": "out.jsonl"}
    stored = f"file:{data / 'processbench-scores/Qwen2.5-Math-PRM-7B.jsonl'}"
    rollouts = [row | {"reward": row["score"] or 0} for row in scored]
    problems = list(map(json.loads, (ROOT / "examples/problems.jsonl").open(encoding="utf-8")))
    yield "score", labelled, out
    yield "filter", scored, out | {"best": True}
    yield "report", scored, {"output": "out.html"}
    yield "evaluate", labelled, {}
    yield "calibrate", labelled, {"scorer": stored}
    yield "audit", labelled, {"sample": 20}
    yield "watch", [row["input"] | _rollout(row) for row in rollouts], {}
    yield "search", problems, out | {"policy": f"{TOY}:policy"}
    yield "select", scored, out
    yield "label", labelled, out | {"method": "scorer", "scorer": "checks"}
    yield "credit", scored, out
    yield "pairs", scored, out


def _rollout(row: dict[str, Any]) -> dict[str, Any]:
    steps = [step["text"] for step in row["steps"]]
    kept = {name: row[name] for name in ("problem", "reward", "correct")}
    return kept | {"steps": steps}


def least(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def command(checkout: Path, name: str, settings: dict[str, Any]) -> Callable[[], object]:
    words = [sys.executable, "-m", "misstep", name, "in.jsonl"]
    for key, value in settings.items():
        words += [f"--{key}"] if value is True else [f"--{key}", str(value)]
    env = os.environ | {"PYTHONPATH": str(checkout / "src")}
    return lambda: subprocess.run(words, env=env, capture_output=True, check=True)


def measure(
    name: str, rows: Rows, settings: dict[str, Any], against: Path | None, runs: int
) -> str:
    misstep.write(rows, "in.jsonl")
    function, frame = getattr(misstep, FUNCTIONS.get(name, name)), pandas.DataFrame(rows)
    function("in.jsonl", **settings)
    ours = least(command(ROOT, name, settings), runs)
    theirs = against and least(command(against, name, settings), runs)
    from_path = least(lambda: function("in.jsonl", **settings), runs)
    from_frame = least(lambda: function(frame, **settings), runs)
    ratio = f"{theirs / ours:.1f}" if theirs else ""
    return (
        f"| `{name}` | {len(rows):,} | {ours:.2f} | {ratio} | {from_path:.2f} | {from_frame:.2f} |"
    )


def main(data: Path, against: Path | None, runs: int, jobs: list[str]) -> None:
    data, against = data.resolve(), against and against.resolve()
    logging.getLogger("misstep").setLevel(logging.ERROR)
    print("| Job | Rows | Command, s | Times as fast | Function, s | From a frame, s |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, rows, settings in cases(data):
            few = rows[::4] if name == "calibrate" else rows[:SMALL]  # it needs both labels
            for part in (few, rows) if name in jobs or not jobs else ():
                print(measure(name, part, settings, against, runs), flush=True)
        os.chdir(ROOT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--against", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    main(**vars(parser.parse_args()))
