"""What `misstep score` itself costs for a row, with a scorer that costs nothing.

    python benchmarks/overhead.py [--against OTHER_CHECKOUT] [--rows N] [--mode MODE] [FILE ...]

Times are processor time, the least of a few runs that alternate between the checkouts. A row's
time is what a large input takes beyond an input of one row, so start-up does not count. A FILE is
timed whole. With --against, the checkouts must also write the same bytes, but for their versions.
"""

import argparse
import csv
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_SCORER = "def free(problem, steps):\n    return [1.0] * len(steps)\n"
_SCORE_MANY = """
import sys, misstep
for result in misstep.score_many(sys.argv[1], scorer="py:free:free", workers=1):
    pass
"""
_VERSION = re.compile(rb'"misstep": "[^"]*"')
_MODES = {
    "file": "the command with -o",
    "terminal": "the command without -o",
    "python": "score_many here, against the command without -o",
}

_LAYOUTS: dict[str, Callable[[str, list[str], int], dict[str, Any]]] = {
    "steps.jsonl": lambda problem, steps, _: {"problem": problem, "steps": steps},
    "text.jsonl": lambda problem, steps, _: {"question": problem, "response": "\n\n".join(steps)},
    "answers.jsonl": lambda problem, steps, answer: {
        "problem": problem,
        "steps": steps,
        "answer": str(answer),
    },
    "text-answers.jsonl": lambda problem, steps, answer: {
        "question": problem,
        "response": "\n\n".join(steps),
        "ground_truth": answer,
    },
    "chat.jsonl": lambda problem, steps, _: {
        "messages": [
            {"role": "user", "content": problem},
            {"role": "assistant", "content": "\n\n".join(steps)},
        ]
    },
    "text.csv": lambda problem, steps, _: {"problem": problem, "solution": "\n\n".join(steps)},
    "steps.parquet": lambda problem, steps, _: {"problem": problem, "steps": steps},
}


def write_input(path: Path, layout: str, count: int) -> Path:
    rng, rows = random.Random(0), []
    for number in range(count):
        boxes, each, sold = (rng.randint(10, 99) for _ in range(3))
        problem = f"A shop has {boxes} boxes of {each} pens, and sells {sold}. How many are left?"
        left = boxes * each - sold
        steps = [
            f"The boxes hold {boxes} * {each} = {boxes * each} pens.",
            f"After the sale there are {boxes * each} - {sold} = {left}.",
            f"The answer is {left}.",
        ]
        rows.append({"id": f"row-{number}", **_LAYOUTS[layout](problem, steps, left)})
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def seconds(checkout: Path, file: Path, folder: Path, mode: str) -> float:
    """The processor time of one run in one process, start-up included."""
    command = [sys.executable, "-m", "misstep", "score", str(file), "--scorer", "py:free:free"]
    command += ["--workers", "1", *(["-o", "scored.jsonl"] if mode == "file" else [])]
    if mode == "python":
        command = [sys.executable, "-c", _SCORE_MANY, str(file)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
    # A checkout that has no bytecode yet would otherwise be timed on compiling.
    environment |= {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def show(name: str, times: list[float], unit: str) -> None:
    ours, *others = times
    beside = "".join(
        f", against {other:,.0f}: {other / ours:.2f} times as fast" for other in others
    )
    print(f"{name:<24}{ours:>7,.0f} {unit}{beside}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--against", type=Path, metavar="OTHER_CHECKOUT")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--layouts", nargs="*", choices=_LAYOUTS, default=list(_LAYOUTS))
    modes = "; ".join(f"{mode}: {what}" for mode, what in _MODES.items())
    parser.add_argument("--mode", choices=_MODES, default="file", help=modes)
    given = parser.parse_args()
    checkouts = [Path(__file__).parents[1], *([given.against] if given.against else [])]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "free.py").write_text(_SCORER, encoding="utf-8")

        def once(file: Path) -> list[float]:
            times, outputs = [], set()
            for checkout in checkouts:
                mode = "terminal" if given.mode == "python" and times else given.mode
                times.append(seconds(checkout, file, folder, mode))
                if mode == "file":
                    outputs.add(_VERSION.sub(b"", (folder / "scored.jsonl").read_bytes()))
            if len(outputs) > 1:
                sys.exit(f"{file.name}: the checkouts wrote different rows")
            return times

        def least(file: Path) -> list[float]:
            runs = [once(file) for _ in range(given.runs)]
            return [min(times) for times in zip(*runs, strict=True)]

        for layout in given.layouts:
            once(small := write_input(folder / f"one-{layout}", layout, 1))  # to compile it
            start = least(small)
            whole = least(write_input(folder / layout, layout, given.rows + 1))
            each = [1e6 * (all_ - one) / given.rows for all_, one in zip(whole, start, strict=True)]
            show(layout, each, "µs a row")
            show("  start-up", [1e3 * time for time in start], "ms")
        for file in given.files:
            show(file.name, [1e3 * time for time in least(file.resolve())], "ms")


if __name__ == "__main__":
    main()
