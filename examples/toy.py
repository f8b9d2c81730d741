"""A toy policy and a toy reward, which stand in for models in the guides.

They know one kind of problem: so many boxes of so many things, less some, plus some.
"""

import operator
import random
import re
import zlib

OPERATIONS = {"×": operator.mul, "-": operator.sub, "+": operator.add}
OPENINGS = ["At first there are", "After the sale there are", "After the delivery there are"]
SLIP_RATE, MISREADING_RATE = 0.2, 0.15


def numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def policy(problem: str, steps: list[str]) -> str:
    """The next step. It may slip in its arithmetic, or misread the problem and add the sales."""
    given, done = numbers(problem), len(steps)
    value = numbers(steps[-1])[-1] if steps else given[0]
    if done >= len(OPENINGS):
        return f"The answer is \\boxed{{{value}}}."
    sign = list(OPERATIONS)[done]
    if sign == "-" and random.random() < MISREADING_RATE:
        sign = "+"
    result = OPERATIONS[sign](value, given[done + 1])
    if random.random() < SLIP_RATE:
        result += random.choice([-10, -2, 2, 10])
    return f"{OPENINGS[done]} {value} {sign} {given[done + 1]} = {result}."


def reward(problem: str, steps: list[str]) -> list[float]:
    """A score for each step, with a learned model's vices.

    It notices misreadings and large slips, misses small slips, is noisy, and likes confidence.
    """
    return [_score(step) for step in steps]


def _score(step: str) -> float:
    score = 0.8
    for left, sign, right, result in re.findall(r"(\d+) ([×+-]) (\d+) = (\d+)", step):
        is_far_off = abs(OPERATIONS[sign](int(left), int(right)) - int(result)) > 5
        if is_far_off or ("sale" in step and sign == "+"):
            score = 0.45
    noise = zlib.crc32(str(numbers(step)).encode()) % 21 / 100 - 0.1
    confidence = 0.3 if re.search(r"verified|checked|certain", step, re.IGNORECASE) else 0
    return min(1.0, score + noise + confidence)
