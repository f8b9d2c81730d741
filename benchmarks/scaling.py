"""Peak memory and time of `misstep score -o` at N and at 10 N rows.

    python benchmarks/scaling.py DATA [--rows 10000]

Both sizes repeat the same N solutions of GSM8K, so they do the same work per row. Times include
start-up, and memory is that of the largest process. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from misstep.data.reader import read_examples

GROWTH = 10
MAX_MEMORY_RATIO = 1.5
MAX_TIME_RATIO = 1.2 * GROWTH  # linear, with room for noise


def constant(problem: str, steps: list[str]) -> list[float]:
    """A scorer that costs nothing, so that it hides no growth in all the rest."""
    return [1.0] * len(steps)


def sample_rows(data: Path, count: int) -> list[dict]:
    files = (data / "gsm8k/train.jsonl", data / "gsm8k/example_model_solutions.jsonl")
    items = (item for file in files for item in read_examples(file))
    return [
        {"problem": one.trace.problem, "steps": [step.text for step in one.trace.steps]}
        | {"answer": one.answer}
        for one in islice((item.example for item in items), count)
    ]


def write_input(path: Path, rows: list[dict], repeats: int) -> None:
    opening, between, closing = ("[", ",\n", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w", encoding="utf-8") as file:
        for number, (_, row) in enumerate(product(range(repeats), rows)):
            file.write((between if number else opening) + json.dumps(row | {"id": number}))
        file.write(closing)


def measure(arguments: list[str | Path]) -> tuple[float, float]:
    """Peak resident megabytes and seconds of one run."""
    command = [sys.executable, "-m", "misstep", "score", *arguments]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"misstep failed with status {os.waitstatus_to_exitcode(status)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return peak_bytes / 1e6, time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=10_000, metavar="N")
    options = parser.parse_args()
    rows = sample_rows(options.data, options.rows)
    print(f"{len(rows):,} and {GROWTH * len(rows):,} rows\n")
    print("| Run | Peak MB | Ratio | Seconds | Ratio |\n|---|--:|--:|--:|--:|")
    missed = False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        free = ["--scorer", f"py:{Path(__file__).resolve()}:constant"]
        runs = {
            "The checks, JSON Lines": (".jsonl", ["-o", folder / "out.jsonl"]),
            "A free scorer, a JSON array, with a report": (
                ".json",
                [*free, "-o", folder / "out.jsonl", "--report", folder / "report.html"],
            ),
            "A free scorer, to Parquet shards": (".jsonl", [*free, "-o", f"{folder}/out.parquet/"]),
        }
        for run, (suffix, flags) in runs.items():
            source, results = folder / f"input{suffix}", []
            for repeats in (1, GROWTH):
                write_input(source, rows, repeats)
                results.append(measure([source, *flags]))
            (small_mb, small_s), (large_mb, large_s) = results
            memory, duration = large_mb / small_mb, large_s / small_s
            missed |= memory >= MAX_MEMORY_RATIO or duration > MAX_TIME_RATIO
            print(
                f"| {run} | {small_mb:.0f} to {large_mb:.0f} | {memory:.2f} "
                f"| {small_s:.1f} to {large_s:.1f} | {duration:.1f} |",
                flush=True,
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
