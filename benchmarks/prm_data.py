"""Training rows for a small process reward model, made from GenRM's GSM8K solutions alone.

    python benchmarks/prm_data.py DATA/genrm-gsm8k ROWS.jsonl [--inject]

The step labels of `stepwise.jsonl` are model-made and often blame a step after the real mistake,
and `pool16.jsonl` has only outcomes. So, by rule:

- Where a problem has right solutions, a wrong one's first error is the first step that computes
  a value which none of them holds. Elsewhere the given label stays, and the calculation before it
  gets a soft label.
- Some right solutions get a planted mistake, whose place is certain. With `--inject`, each gets
  a flawed twin from `misstep label --method inject` instead.
- Steps are restyled at random (numbers, calculator marks, `####` answers), as GSM8K solutions
  come in all these styles and the source has just one.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path

from misstep.core.text.splitting import split_steps

SUSPECT = 0.6
"""The label of the calculation before a blamed step."""
WRONG_PER_POOL, RIGHT_PER_POOL, PLANTED_SHARE = 3, 1, 0.2

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_RESULT = re.compile(rf"=\s*\$?({_NUMBER})(?![\d.,]*\s*[-+*/x×(]|[\d.,]*\d)")
_SUM = re.compile(
    rf"(?<![\d.,/(])(?<![-+*/x] )(?<![-+*/x] \$)({_NUMBER}) ([-+*/]) \$?({_NUMBER}) = \$?"
    rf"({_NUMBER})(?![\d.,]*\s*[-+*/x×(]|[\d.,]*\d)"
)
_MARKER = re.compile(r"^(?:[-*] )?(?:Step \d+: |\d+[.)] )?")
_ANSWER = re.compile(rf"\s*The answer is \$?({_NUMBER})\.?$")


def value(number: str) -> Fraction:
    return Fraction(number.replace(",", ""))


def values(text: str) -> set[Fraction]:
    return set(map(value, re.findall(_NUMBER, text)))


def first_stray(steps: list[str], known: set[Fraction]) -> int | None:
    for index, step in enumerate(steps):
        if any(value(result) not in known for result in _RESULT.findall(step)):
            return index
    return None


def blaming(index: int, steps: list[str]) -> list[float | None]:
    return [1.0] * index + [0.0] + [None] * (len(steps) - index - 1)


def softened(index: int, steps: list[str]) -> list[float | None]:
    calculations = [i for i in range(index) if "=" in steps[i]]
    if calculations and _ANSWER.fullmatch(steps[index]):  # it only repeats an earlier result
        index = calculations.pop()
    labels = blaming(index, steps)
    if calculations:
        labels[calculations[-1]] = SUSPECT
    return labels


def plant(problem: str, steps: list[str], rng: random.Random) -> list[str] | None:
    """The steps up to one whose operation, operand or result is changed."""
    sums = [(i, found) for i, step in enumerate(steps) if (found := _SUM.search(step))]
    for _ in range(10 if sums else 0):
        index, found = rng.choice(sums)
        left, sign, right, result = found.groups()
        kind = rng.choice(("operation", "operand", "operand", "result"))
        if kind == "operation":
            sign = rng.choice([other for other in "+-*/" if other != sign])
        elif kind == "operand":
            other = rng.choice(re.findall(_NUMBER, " ".join([problem, *steps[:index]])) or ["2"])
            left, right = (other, right) if rng.random() < 0.5 else (left, other)
        a, b = value(left), value(right)
        new = {"+": a + b, "-": a - b, "*": a * b, "/": a / b if b else Fraction(0)}[sign]
        if kind == "result":
            new += rng.choice((-1, 1)) * rng.choice((1, 2, 10, int(new) // 4))
        if new > 0 and new.denominator == 1 and new != value(result):
            step = steps[index]
            for group, text in reversed(list(enumerate((left, sign, right, str(new)), 1))):
                step = step[: found.start(group)] + text + step[found.end(group) :]
            return [*steps[:index], step]
    return None


def injected(clean: list[tuple[str, list[str]]]) -> list[tuple]:
    rows = "".join(json.dumps({"problem": p, "steps": steps}) + "\n" for p, steps in clean)
    command = [sys.executable, "-m", "misstep", "label", "-", "--method", "inject", "-n", "1"]
    lines = subprocess.check_output(command, input=rows, encoding="utf-8").splitlines()
    made = []
    for row in map(json.loads, lines):
        if row["fault"]:
            steps = row["completions"]
            labels = blaming(row["labels"].index(False), steps)
            made.append((row["prompt"], steps, labels, "injected"))
    return made


def restyle(steps: list[str], labels: list, rng: random.Random) -> tuple[list[str], list]:
    steps, labels = [_MARKER.sub("", step) for step in steps], list(labels)
    if rng.random() < 0.25:
        steps = [_SUM.sub(_with_calculator, step) for step in steps]
    if rng.random() < 0.6 and (answer := _ANSWER.search(steps[-1])):
        ending = [f"#### {answer[1]}", f"The answer is: {answer[1]}"][: rng.randint(1, 2)]
        last = labels[-1]
        if rest := steps[-1][: answer.start()]:
            steps[-1] = rest
        else:
            del steps[-1], labels[-1]
        steps += ending
        labels += [1.0 if last == 1 else None] * len(ending)
    if rng.random() < 0.6:
        steps = [f"Step {number}: {step}" for number, step in enumerate(steps, 1)]
    return steps, labels


def _with_calculator(found: re.Match[str]) -> str:
    mark = "<<{}{}{}={}>>".format(*found.groups()).replace(",", "")
    return found[0][: found.start(4) - found.start()] + mark + found[4]


def make_rows(folder: Path, inject: bool, seed: int = 0) -> list[dict]:
    rng, planted_share = random.Random(seed), 0 if inject else PLANTED_SHARE
    stepwise, pools = (
        [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
        for name in ("stepwise.jsonl", "pool16.jsonl")
    )
    right = defaultdict(list)
    for row in stepwise:
        if all(row["labels"]):
            right[row["prompt"]].append(" ".join(row["completions"]))
    for pool in pools:
        right[pool["problem"]] += _solutions(pool, correct=True)
    known = {problem: values(" ".join([problem, *texts])) for problem, texts in right.items()}

    made = []
    for row in stepwise:
        problem, steps = row["prompt"], row["completions"]
        if not all(row["labels"]):
            given = row["labels"].index(False)
            stray = first_stray(steps, known[problem]) if problem in known else None
            if stray is not None and stray <= given:
                made.append((problem, steps, blaming(stray, steps), "stray value"))
            else:
                made.append((problem, steps, softened(given, steps), "given"))
        elif rng.random() < planted_share and (planted := plant(problem, steps, rng)):
            made.append((problem, planted, blaming(len(planted) - 1, planted), "planted"))
        else:
            made.append((problem, steps, [1.0] * len(steps), "clean"))
    for pool in pools:
        problem = pool["problem"]
        for text in _solutions(pool, correct=False)[:WRONG_PER_POOL]:
            steps = [step.text for step in split_steps(text)]
            if (stray := first_stray(steps, known[problem])) is not None:
                made.append((problem, steps, blaming(stray, steps), "stray value"))
        for text in _solutions(pool, correct=True)[:RIGHT_PER_POOL]:
            steps = [step.text for step in split_steps(text)]
            made.append((problem, steps, [1.0] * len(steps), "clean"))
    if inject:
        made += injected([(row[0], row[1]) for row in made if row[3] == "clean"])

    rows = []
    for problem, steps, labels, origin in made:
        steps, labels = restyle(steps, labels, rng)
        rows.append({"problem": problem, "steps": steps, "labels": labels, "origin": origin})
    return rows


def _solutions(pool: dict, *, correct: bool) -> list[str]:
    return [s for s, ok in zip(pool["solutions"], pool["correct"], strict=True) if ok == correct]


def write_rows(folder: Path, out: Path, inject: bool) -> None:
    rows = make_rows(folder, inject)
    out.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    print(f"{len(rows):,} rows: {dict(Counter(row['origin'] for row in rows))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--inject", action="store_true")
    write_rows(**vars(parser.parse_args()))
