"""Rollouts in which the policy wrote nothing: bad rows to `score`, but worth watching."""

from contextlib import suppress
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Example, Trace
from misstep.formats.layouts import chat, solutions
from misstep.formats.layouts.answers import find_answer
from misstep.formats.layouts.examples import find_problem
from misstep.formats.layouts.harnesses.detection import read_generations
from misstep.formats.layouts.row import Row, Solution
from misstep.formats.reading import BadRow, ReadOptions
from misstep.formats.values import is_blank


def empty_rollout(bad: BadRow, options: ReadOptions) -> Example | None:
    """None if the row is bad in another way."""
    row = Row(dict(bad.fields))
    with suppress(InputError):
        found = _found(row, options)
        if found is None or any(step.text.strip() for step in found.steps):
            return None
        problem, context = found.problem, found.context
        if problem is None or options.problem_column:
            _, problem, context = find_problem(row, options, found.columns)
        answer = find_answer(row, found, options.answer_column)
        return Example(Trace(problem, (), bad.id, context), answer, fields=bad.fields)
    return None


def _found(row: Row, options: ReadOptions) -> Solution | None:
    if logged := read_generations(row, options):
        empty = Solution(layout="", steps=(), columns=(logged.column,))
        return logged.around(empty) if all(map(is_blank, logged.replies)) else None
    chosen = solutions.choose_column(row, options)
    return _solution(row, *chosen, options) if chosen else solutions.read_numbered_columns(row)


def _solution(row: Row, column: str, value: Any, options: ReadOptions) -> Solution:
    is_object = isinstance(value, dict) and not chat.is_chat(value)
    inner = solutions.inner_solution(Row(value), options) if is_object else None
    if is_blank(inner[1] if inner else value):
        return Solution(layout="columns", steps=(), columns=(column,))
    return solutions.read_solution(row, column, value, options)
