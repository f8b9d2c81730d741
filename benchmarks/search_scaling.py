"""The search's own cost for each node, at N and at ten times N, with an instant policy and scorer.

    python benchmarks/search_scaling.py [-n 200]

Exits 1 if a node costs more than 1.5 times as much in the larger search.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from misstep.data.runner.run import Run
from misstep.models.policies.function import FunctionPolicy
from misstep.models.policies.loader import OpenPolicy
from misstep.scorers.specs import load_scorer
from misstep.search.config import METHODS, SearchOptions
from misstep.search.job import Searcher, search_files

STEPS, TARGET = 6, 1.5


def policy(problem: str, steps: list[str]) -> str:
    number = random.getrandbits(40)
    return rf"\boxed{{{number}}}" if len(steps) == STEPS - 1 else f"idea {number}"


def scorer(problem: str, steps: list[str]) -> list[float]:
    """The last step always fails, so that `revise` makes all its attempts."""
    return [0.25 if "boxed" in step else 0.5 + int(step[-2:]) / 200 for step in steps]


def measure(problems: Path, method: str, n: int) -> tuple[int, float]:
    """The nodes, and the processor's microseconds for each."""
    job = Searcher(
        policy=OpenPolicy(FunctionPolicy(policy, "instant"), {"policy": "instant"}),
        scorer=None if method == "majority" else load_scorer([scorer]),
        options=SearchOptions(method=method, n=n),
    )
    rows: list[dict] = []
    started = time.process_time()
    search_files(Run([problems]), job, rows.append)
    nodes = len(rows[0]["tree"])
    return nodes, (time.process_time() - started) / nodes * 1e6


def main(n: int) -> int:
    print("| Method | Nodes | µs each | Nodes | µs each | Ratio |\n|---" + "|--:" * 5 + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        problems = Path(folder) / "problem.txt"
        problems.write_text("Think of a number.")
        for method in METHODS:
            measure(problems, method, 4)
            (few, small), (many, large) = (measure(problems, method, k) for k in (n, 10 * n))
            cells = f"{few:,} | {small:.0f} | {many:,} | {large:.0f} | {large / small:.2f}"
            print(f"| {method} | {cells} |")
            worst = max(worst, large / small)
    return int(worst > TARGET)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-n", type=int, default=200)
    sys.exit(main(**vars(parser.parse_args())))
