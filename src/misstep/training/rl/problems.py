"""The problems of a run, and the order in which it takes them."""

import random
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from misstep.core.errors import InputError
from misstep.core.keys import problem_key
from misstep.core.language import derive_seed
from misstep.core.trace import Example
from misstep.data.reader import read_problems
from misstep.data.records import BadRow, ReadOptions
from misstep.training.rl.config import Plan

MAX_PROBLEMS = 1_000_000


def load_problems(plan: Plan, name: str, *, need_answers: bool) -> list[Example]:
    try:
        return _read(plan, name, need_answers)
    except InputError as error:  # the readers speak of other commands' flags
        raise InputError(
            re.sub(r"--(problem|answer)-column", r"rl.\1_column", str(error))
        ) from None


def _read(plan: Plan, name: str, need_answers: bool) -> list[Example]:
    settings, path = plan.settings, plan.file(name)
    options = ReadOptions(
        problem_column=settings.problem_column,
        answer_column=settings.answer_column,
        split=settings.split,
    )
    examples = []
    for item in islice(read_problems(path, options), MAX_PROBLEMS + 1):
        if isinstance(item, BadRow):
            raise InputError(str(item))
        if need_answers and not (item.example.answer or "").strip():
            raise InputError(
                f"{item.place}: no reference answer, so its outcome cannot be known; "
                "name the column with rl.answer_column"
            )
        examples.append(item.example)
    if not examples:
        raise InputError(f"{path}: holds no problems")
    if len(examples) > MAX_PROBLEMS:
        raise InputError(f"{path}: holds more than the limit of {MAX_PROBLEMS:,} problems")
    return examples


def overlap(training: Sequence[Example], held_out: Sequence[Example]) -> int:
    """How many held-out problems are also trained on."""
    seen = {problem_key(one.trace) for one in training}
    return sum(problem_key(one.trace) in seen for one in held_out)


def turn(problems: Sequence[Example], update: int, size: int, seed: int) -> list[Example]:
    """An update's problems. Each pass is shuffled anew, and a resumed run needs no state."""
    places = (divmod(place, len(problems)) for place in range(update * size, (update + 1) * size))
    return [problems[_order(len(problems), seed, lap)[index]] for lap, index in places]


@lru_cache(2)
def _order(count: int, seed: int, lap: int) -> list[int]:
    return random.Random(derive_seed("order", seed, lap)).sample(range(count), count)
