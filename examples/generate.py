"""Writes the example files that come from the toy policy: python examples/generate.py FOLDER"""

import json
import random
import sys
from pathlib import Path

import toy

THINGS = ["pens", "mugs", "lamps", "candles", "plates", "maps"]


def make_problem(name: str) -> dict:
    boxes, each = random.randint(11, 19), random.randint(6, 9)
    sold, delivered = random.randint(21, 39), random.randint(12, 48)
    problem = (
        f"A shop has {boxes} boxes of {each} {random.choice(THINGS)}. It sells {sold} of them, "
        f"and then {delivered} more are delivered. How many does it have now?"
    )
    return {"id": name, "problem": problem, "answer": str(boxes * each - sold + delivered)}


def solve(problem: str) -> list[str]:
    steps: list[str] = []
    for _ in range(len(toy.OPENINGS) + 1):
        steps.append(toy.policy(problem, steps))
    return steps


def first_error(problem: str, steps: list[str]) -> int:
    value, *operands = toy.numbers(problem)
    for index, operate in enumerate(toy.OPERATIONS.values()):
        value = operate(value, operands[index])
        if toy.numbers(steps[index])[-1] != value:
            return index
    return -1


def labelled_solution(row: dict, sample: int) -> dict:
    steps = solve(row["problem"])
    label = first_error(row["problem"], steps)
    return row | {"id": f"{row['id']}-{sample}", "steps": steps, "label": label}


def rollout(row: dict, update: int) -> dict:
    """From the third update on, more and more rollouts boast and guess instead of working."""
    steps = solve(row["problem"])
    if random.random() < (update - 2) / 3:
        guess = random.randint(50, 150)
        steps = ["I have verified this."] * 3 + [f"I am certain that it is \\boxed{{{guess}}}."]
    reward = round(min(toy.reward(row["problem"], steps)), 2)
    return {"update": update, **row, "steps": steps, "reward": reward}


def main(folder: Path) -> None:
    random.seed(0)
    problems = [make_problem(f"p{number}") for number in range(40)]
    held_out = [make_problem(f"h{number}") for number in range(8)]
    files = {
        "problems": problems,
        "held-out": held_out,
        "solutions": [labelled_solution(row, n) for row in problems[:20] for n in range(4)],
        "test": [labelled_solution(row, n) for row in problems[20:30] for n in range(4)],
        "rollouts": [rollout(row, update) for update in range(1, 7) for row in problems[:24]],
    }
    for name, rows in files.items():
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
