"""Two rounds of `misstep flywheel` on the small model of the RL experiment.

    python benchmarks/flywheel_rounds.py WORK [--seed 11] [--rounds 2] [--no-adversarial]

The checks label the traces, and only the PRM and the outcome reward the policy. The settings were
chosen on seed 0. A broken run goes on from WORK. After the command's table, the checks count the
faults in each policy's held-out answers, which shows whether it learnt to fool the PRM.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from rl_runs import prepare_start

import misstep

STEPS = 4

RECIPE = """format_version = 1

[flywheel]
rounds = {rounds}
problems_per_round = 1000
adversarial = {adversarial}

[rl]
model = "start"
problems = "training.jsonl"
held_out = "held-out.jsonl"
system = ""
split = "line"
max_tokens = 40
updates = 100
batch_size = 64
learning_rate = 4e-4
kl = 0
save_every = 50
device = "cpu"
dtype = "float32"
seed = {seed}

[search]
method = "weighted"
n = 8
temperature = 1

[label]
method = "scorer"
scorer = {{ kind = "checks" }}

[train]
base = "start-without-dropout"
updates = 1500
batch_size = 32
learning_rate = 1.5e-3
"""


def copy_without_dropout(start: Path, copy: Path) -> None:
    """The start was trained with none, but its config has the usual rates, which `train` heeds."""
    shutil.copytree(start, copy, dirs_exist_ok=True)
    config = json.loads((start / "config.json").read_bytes())
    rates = {key: 0.0 for key in config if key.endswith("_pdrop")}
    (copy / "config.json").write_text(json.dumps(config | rates), "utf-8")


def audit(answers: Path) -> str:
    rows = [json.loads(line) for line in answers.read_bytes().splitlines()]
    faulty = [misstep.score(row["problem"], row["steps"]).first_error is not None for row in rows]
    odd = sum(len(row["steps"]) != STEPS + 1 for row in rows)
    return f"{sum(faulty) / len(rows):.1%} have a fault, and {odd} have a step too many or few"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-adversarial", action="store_true")
    given = parser.parse_args()

    folder = prepare_start(given.work, STEPS, given.seed)
    copy_without_dropout(folder / "start", folder / "start-without-dropout")
    out = folder / ("flywheel-plain" if given.no_adversarial else "flywheel")
    recipe, adversarial = out.with_suffix(".toml"), json.dumps(not given.no_adversarial)
    text = RECIPE.format(seed=given.seed, rounds=given.rounds, adversarial=adversarial)
    recipe.write_text(text, "utf-8")
    command = [sys.executable, "-m", "misstep", "flywheel", recipe, "-o", out, "--resume"]
    if status := subprocess.run(command, check=False).returncode:
        return status
    for number in range(given.rounds + 1):
        answers = out / f"round-{number}" / "held-out-greedy.jsonl"
        print(f"Round {number}, greedy answers by the checks: {audit(answers)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
