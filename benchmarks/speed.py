"""Steps a second with all checks on, against latex2sympy2_extended only parsing the same formulas.

    python benchmarks/speed.py DATA [--every N]

DATA holds `processbench/`. The baseline gets each side of each equation, already cut out of the
text. Both run on one core, after a warm-up, and are timed by processor time. Exits 1 on a miss.
"""

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

from latex2sympy2_extended import latex2sympy

from misstep.core.maths.nodes import Statement
from misstep.core.maths.reader import read_statements
from misstep.data.reader import read_examples
from misstep.data.records import ReadOptions
from misstep.scorers.checks.scorer import Checks

LEAST_RATIO = 5
WARM_UP = 10


def sides_of(text: str) -> list[str]:
    statements = (item for item in read_statements(text, set()) if isinstance(item, Statement))
    sides = (side for statement in statements if statement.relations for side in statement.sides)
    return [text[side.start : side.end] for side in sides if side.end > side.start]


def parse_all(sides: list[str]) -> int:
    parsed = 0
    for side in sides:
        with suppress(Exception):  # it raises plain Exception on what it cannot read
            latex2sympy(side)
            parsed += 1
    return parsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=4, metavar="N", help="take every Nth trace")
    arguments = parser.parse_args()
    files = sorted((arguments.data / "processbench").glob("*.json"))
    every = [row.example.trace for file in files for row in read_examples(file, ReadOptions())]
    traces, warm_up = every[:: arguments.every], every[1 :: len(every) // WARM_UP]
    steps = [step.text for trace in traces for step in trace.steps]
    sides = [side for step in steps for side in sides_of(step)]

    Checks().score(warm_up)
    parse_all([side for trace in warm_up for step in trace.steps for side in sides_of(step.text)])
    start = time.process_time()
    Checks().score(traces)
    middle = time.process_time()
    parsed = parse_all(sides)
    ours, baseline = len(steps) / (middle - start), len(steps) / (time.process_time() - middle)

    print(f"{len(traces)} traces, {len(steps):,} steps, {len(sides):,} sides of equations")
    print(f"checks                 {ours:8.0f} steps/s")
    print(f"latex2sympy2_extended  {baseline:8.0f} steps/s ({parsed / len(sides):.0%} read)")
    print(f"ratio                  {ours / baseline:8.1f} (target: at least {LEAST_RATIO})")
    sys.exit(ours / baseline < LEAST_RATIO)


if __name__ == "__main__":
    main()
