"""Step labels: 1 for a good step, 0 for a wrong one, None for one that nobody judged."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from misstep.core import InputError, Step, counted, setting
from misstep.data.layouts import names
from misstep.data.layouts.row import Labels, Row, Solution
from misstep.data.values import decode_cell, describe, is_blank


class Neutral(float):
    """A step that adds nothing but is not wrong. It equals 1, and only training tells it apart."""


_NEUTRAL = Neutral(1)
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(("neutral", "="), _NEUTRAL),
    **dict.fromkeys(("true", "+", "yes", "good", "correct", "positive"), 1.0),
    **dict.fromkeys(("false", "-", "no", "bad", "incorrect", "wrong", "negative"), 0.0),
    **dict.fromkeys(("", "null", "none", "nan", "na", "n/a", "#n/a", "\\n")),
}
_ACCOUNTANTS_NEGATIVE = re.compile(r"\(\d+\)|\d+-")
_INTEGER = re.compile(r"[-+]?\d{1,9}(?:[.,]0*)?")


def find_labels(row: Row, solution: Solution, flag: str | None) -> Labels | None:
    """The labels of a solution's steps, from the column that `flag` names or a usual one."""
    steps = len(solution.steps)
    if flag:
        column, value = row.flagged(flag, setting("label_column"))
        return _read_labels(row, column, value, solution)
    if solution.labels is not None:
        return solution.labels
    for column in row.present(*names.STEP_LABELS, *names.FIRST_ERROR):
        value = row.structure(column)
        is_list = isinstance(value, list)
        if solution.listed and _holds_labels(column, value):
            return _read_labels(row, column, value, solution)
        # Labels beside free text were made for some split, which need not be ours.
        if is_list and len(value) == steps and names.canonical(column) in names.STEP_LABELS:
            try:
                return _read_column(row, column, value, steps)
            except InputError:
                return None
    return None


def _read_labels(row: Row, column: str, value: Any, solution: Solution) -> Labels | None:
    """A run's labels may go by the index of the message, where a step's own would be usual."""
    value = decode_cell(value) if isinstance(value, str) else value
    steps = len(solution.steps)
    if isinstance(value, list) and steps != len(value) == solution.messages:
        value = {str(step.message): value[step.message or 0] for step in solution.steps}
    elif isinstance(value, dict):
        row.settle(column, value)
    if isinstance(value, dict):
        return by_message(value, solution.steps, column)
    if names.canonical(column) == "mistake_step":
        if _is_missing(value):
            return None
        if solution.messages and (index := _as_index(value)) is not None and index >= 0:
            value = _step_at(index, _steps_by_message(solution.steps), column)
            return _read_column(Row({}), column, value, steps)
    return _read_column(row, column, value, steps)


def by_message(ratings: Mapping[str, Any], steps: Sequence[Step], column: str) -> Labels:
    """Step labels from ratings by the index of each turn's message, as in AgentProcessBench."""
    places = _steps_by_message(steps)
    values: list[Any] = [None] * len(steps)
    for key, rating in ratings.items():
        if rating is not None:
            values[_step_at(_as_index(key), places, column)] = (
                str(rating) if isinstance(rating, bool) else rating
            )
    numbers = [_as_number(value, column) for value in values]
    return tuple(
        number if str(value).strip().lower() in _WORDS else _from_rating(number)
        for value, number in zip(values, numbers, strict=True)
    )


def _steps_by_message(steps: Sequence[Step]) -> dict[int | None, int]:
    """A message that holds several turns stands for the first."""
    numbered = [(index, step.message) for index, step in enumerate(steps)]
    return {message: index for index, message in reversed(numbered) if message is not None}


def _step_at(message: int | None, places: Mapping[int | None, int], column: str) -> int:
    if not places:
        raise InputError(
            f"{column!r} gives labels by message, but this is not an agent's run; "
            "give a list with one label per step"
        )
    if message not in places:
        indices = ", ".join(map(str, list(reversed(places))[:20]))
        named = "a key that is not an index" if message is None else f"message {message}"
        raise InputError(
            f"{column!r} names {named}, but the steps are the messages {indices}"
            f"{', …' if len(places) > 20 else ''}, counted from 0"
        )
    return places[message]


def _holds_labels(column: str, value: Any) -> bool:
    name = names.canonical(column)
    if name == "label":  # also a common name for a topic, or for a verdict on the whole solution
        is_garbled = isinstance(value, str) and _ACCOUNTANTS_NEGATIVE.fullmatch(value.strip())
        return isinstance(value, list) or _as_index(value) is not None or bool(is_garbled)
    return name in names.FIRST_ERROR or not _is_missing(value)


def _read_column(row: Row, column: str, value: Any, steps: int) -> Labels | None:
    value = decode_cell(value) if isinstance(value, str) else value
    name = names.canonical(column)
    if isinstance(value, list):
        row.settle(column, value)
        return per_step(value, steps, column, zero_is_neutral=name == "ratings")
    if _is_missing(value):
        # Where null is how a clean trace is marked, it is a label; elsewhere it is the lack of one.
        is_clean = name != "label" and name not in names.STEP_LABELS
        return (1.0,) * steps if is_clean else None
    index = _as_index(value)
    if index is None or (name in names.STEP_LABELS and steps > 1):
        raise InputError(
            f"{column!r} must hold a list with one label per step"
            f"{'' if name in names.STEP_LABELS else ', or the index of the first wrong step'}"
            f", but is {describe(value)}"
        )
    if name in names.STEP_LABELS:
        return per_step([value], steps, column)
    if not -1 <= index < steps:
        raise InputError(
            f"{column!r} is {index}, but the solution has {counted(steps, 'step')}; "
            "count the first wrong step from 0, and use -1 for none"
        )
    row.settle(column, index)
    return (1.0,) * steps if index < 0 else (1.0,) * index + (0.0,) + (None,) * (steps - index - 1)


def per_step(
    values: list[Any], steps: int, column: str, *, zero_is_neutral: bool = False
) -> Labels:
    """Step labels from a list with one value for each step.

    Beside a -1, a 0 is PRM800K's neutral rating: the step adds nothing, but is not wrong.
    """
    if len(values) != steps:
        raise InputError(
            f"{counted(steps, 'step')} but {counted(len(values), 'label')} in {column!r}; "
            "use null for an unlabelled step"
        )
    numbers = [_as_number(value, column) for value in values]
    if zero_is_neutral or -1 in numbers:
        return tuple(map(_from_rating, numbers))
    return tuple(numbers)


def _from_rating(rating: float | None) -> float | None:
    if rating is None or rating is _NEUTRAL:
        return rating
    return _NEUTRAL if rating == 0 else float(rating > 0)


def _as_number(value: Any, column: str) -> float | None:
    if value is None or type(value) is bool:
        return None if value is None else float(value)
    if isinstance(value, str) and value.strip().lower() in _WORDS:
        return _WORDS[value.strip().lower()]
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = -2
    if not (0 <= number <= 1 or number == -1):
        raise InputError(
            f"{describe(value)} in {column!r} is not a step label; "
            "use true or false, a number from 0 to 1, -1, or null"
        )
    return number


def _as_index(value: Any) -> int | None:
    if isinstance(value, str):
        text = value.strip().replace("−", "-")
        return int(re.split("[.,]", text)[0]) if _INTEGER.fullmatch(text) else None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None


def _is_missing(value: Any) -> bool:
    return is_blank(value) or (
        isinstance(value, str) and _WORDS.get(value.strip().lower(), 0) is None
    )
