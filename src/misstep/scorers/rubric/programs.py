"""The checks of a rubric's item that a program makes."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from misstep.core.contract import blaming, checked_score, on_trace
from misstep.core.processes.worker import CallStopped, Worker
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention
from misstep.scorers.rubric.file import Item

PATTERN_SECONDS = 1

# A pattern can take exponential time, and only a process of its own can be stopped in the middle.
_patterns = Worker("misstep.scorers.rubric.programs:found_in", cpu_seconds=PATTERN_SECONDS)


def found_in(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None


def whole_text(trace: Trace) -> str:
    return "\n\n".join(step.text for step in trace.steps)


def run_checks(
    item: Item, trace: Trace, functions: Mapping[str, Callable[..., Any]]
) -> float | Abstention:
    """How far all of the item's checks hold, from 0 to 1."""
    text = whole_text(trace)
    bounded = (
        (item.min_words, len(text.split()), item.max_words),
        (item.min_steps, len(trace.steps), item.max_steps),
    )
    for least, count, most in bounded:
        if not (least or 0) <= count <= (math.inf if most is None else most):
            return 0.0
    try:
        if item.pattern is not None and not _patterns.call(item.pattern, text):
            return 0.0
    except CallStopped:
        return Abstention.TIMED_OUT
    if item.function is None:
        return 1.0
    name, where = f"function {item.function}", on_trace(trace)
    with blaming(name, where):
        result = functions[item.function](trace.problem, [step.text for step in trace.steps])
    if result is None:
        return Abstention.NO_SCORE
    return checked_score(result, (0, 1), f"scorer {name}{where}")
