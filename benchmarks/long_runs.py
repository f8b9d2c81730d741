"""Each long command on two cores against one, and killed at random against unbroken.

    python benchmarks/long_runs.py DATA [--kills 20]

Linux only. Exits 1 if two cores score under 1.7 times as fast, or any output differs.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

TARGET = 1.7
PROBLEMS = 2_000
TOY_POLICY = f"py:{Path(__file__).parents[1] / 'examples/toy.py'}:policy"
POLL_SECONDS = 0.02
LOG = "stderr.txt"


def start(command: list, out: Path, cores: int, *flags: str) -> subprocess.Popen:
    confine = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores])
    line = [sys.executable, "-m", "misstep", *command, "-o", out, *flags]
    with out.with_name(LOG).open("wb") as log:
        return subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=log, preexec_fn=confine)


def seconds(command: list, out: Path, cores: int, *flags: str) -> float:
    started = time.monotonic()
    if status := start(command, out, cores, *flags).wait():
        sys.exit(f"misstep failed with status {status}:\n{out.with_name(LOG).read_text()}")
    return time.monotonic() - started


def survives(command: list, unbroken: Path, kills: int) -> bool:
    """Each kill comes when the output has grown to a random size, so all fall within the run."""
    out, rng, landed = unbroken.with_name(f"killed-{unbroken.name}"), random.Random(0), 0
    so_far = Path(f"{out}.partial")
    for share in sorted(rng.uniform(0, 0.85) for _ in range(kills)):
        run = start(command, out, 2, "--resume", *rng.choice([(), ("--workers", "2")]))
        enough = max(size(so_far), share * size(unbroken))
        while run.poll() is None and size(so_far) <= enough:
            time.sleep(POLL_SECONDS)
        time.sleep(rng.uniform(0, 0.1))
        run.kill()
        landed += run.wait() < 0
    seconds(command, out, 2, "--resume")
    is_same = out.read_bytes() == unbroken.read_bytes()
    print(f"{command[0]}, after {landed} kills: {'identical' if is_same else 'DIFFERENT'}")
    return is_same and landed == kills


def size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def write_problems(path: Path) -> Path:
    numbers = ((n % 90 + 10, n // 90 + 5) for n in range(PROBLEMS))
    rows = (
        {"problem": f"{a} boxes of {b}, less 7, plus 9?", "answer": a * b + 2} for a, b in numbers
    )
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def main(data: Path, kills: int) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands = {
            "score": ["score", data / "processbench", data / "gsm8k/test.jsonl"],
            "label": ["label", data / "gsm8k/train.jsonl", "--method", "inject", "--limit", "4000"],
            "search": ["search", write_problems(folder / "in.jsonl"), "--policy", TOY_POLICY],
        }
        passed = True
        for job, command in commands.items():
            one, two = folder / f"{job}-1.jsonl", folder / f"{job}-2.jsonl"
            # A function is not copied to workers unasked.
            asked = ("--workers", "2") if job == "search" else ()
            alone, together = seconds(command, one, 1), seconds(command, two, 2, *asked)
            ratio = alone / together
            print(f"{job}: one core {alone:.1f} s, two {together:.1f} s, ratio {ratio:.2f}")
            passed &= one.read_bytes() == two.read_bytes() and (job != "score" or ratio >= TARGET)
            passed &= not kills or survives(command, one, kills)
    return int(not passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    sys.exit(main(**vars(parser.parse_args())))
