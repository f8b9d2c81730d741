"""Choosing the column that holds the solution, and making steps of its value."""

import re
from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Step
from misstep.formats.cells import decode_cell
from misstep.formats.layouts import chat, names
from misstep.formats.layouts.agents.run import read_run
from misstep.formats.layouts.agents.turn import Turn
from misstep.formats.layouts.answers import is_bare_answer, marked_answer
from misstep.formats.layouts.harnesses.generations import Prompt
from misstep.formats.layouts.labels import per_step
from misstep.formats.layouts.rivals import rivals_error
from misstep.formats.layouts.row import Row, Solution
from misstep.formats.options import ReadOptions
from misstep.formats.values import describe, is_blank
from misstep.text.splitting import split_steps
from misstep.text.thinking import opens_thinking

_STEP_TEXT = ("text", "content", "step")
_STEP_LABEL = ("label", "rating", "correct", "is_correct")
_LIST_START = re.compile(r"""\s*\[\s*(?:["']|\{["'])""")


def choose_column(row: Row, options: ReadOptions) -> tuple[str, Any] | None:
    """The column and its decoded value; None if no column is known to hold a solution."""
    if options.solution_column:
        path = names.split_solution_flag(options.solution_column)[0]
        column, value = row.flagged(path, "--solution-column")
        return column, _decoded(row, column, value)
    reserved = names.flagged_roles(options)
    has_other = bool(_candidates(row.present(*names.ANY_SOLUTION), reserved))
    groups = [names.STEPS, names.POOL, (*names.SOLUTION, *names.CHAT), names.WORKING]
    for group in groups if has_other else [(name,) for name in names.LAST_RESORT]:
        values = {
            column: _decoded(row, column, row.cells[column])
            for column in _candidates(row.filled(*group), reserved)
        }
        if values := _plausible(values):
            column, value = _only(values)
            return _reply_to(row, column, reserved) or (column, value)
    # An empty cell, or a chat without a reply: reading it says what is wrong.
    present = row.filled(*names.ANY_SOLUTION) + row.present(*names.ANY_SOLUTION)
    for column in _candidates(present, reserved):
        return column, _decoded(row, column, row.cells[column])
    return None


def _reply_to(row: Row, column: str, reserved: set[str]) -> tuple[str, Any] | None:
    """Thinking is the solution only in a row with no column for a reply, even an empty one."""
    if names.canonical(column) in names.THINKING and isinstance(row.structure(column), str):
        for other in _candidates(row.filled(*names.REPLY) + row.present(*names.REPLY), reserved):
            if isinstance(value := row.cells[other], str | None):
                return other, value or ""
    return None


def _candidates(columns: list[str], reserved: set[str]) -> list[str]:
    return [column for column in columns if names.canonical(column) not in reserved]


def _decoded(row: Row, column: str, value: Any) -> Any:
    """`[0, 1]` is an interval, but a list of texts or objects is no solution's text."""
    decoded = decode_cell(value) if isinstance(value, str) else value
    if decoded is value:
        return value
    if isinstance(decoded, dict):
        is_structure = chat.is_chat(decoded) or bool(Row(decoded).present(*names.ANY_SOLUTION))
    else:
        is_structure = not decoded or any(isinstance(x, str | list | dict) for x in decoded)
    if is_structure:
        row.settle(column, decoded)
    return decoded if is_structure else value


def _plausible(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out counts such as `generation: 6`, chats that only ask, and a bare `answer`."""
    kept = {}
    for column, value in values.items():
        is_bare = is_bare_answer(value) and "####" not in str(value)
        if is_bare and (names.canonical(column) == "answer" or not isinstance(value, str)):
            continue
        if not chat.is_chat(value) or chat.has_reply(value):
            kept[column] = value
    return kept


def _only(values: dict[str, Any]) -> tuple[str, Any]:
    if len(values) > 1:
        # A list of samples beside one text, or a text beside a bare answer, is the model's work.
        lists = {k: v for k, v in values.items() if isinstance(v, list) and not chat.is_chat(v)}
        values = lists or {k: v for k, v in values.items() if not is_bare_answer(v)} or values
    (column, value), *others = values.items()
    for other, other_value in others:
        if _reply(other, other_value) != _reply(column, value):
            raise rivals_error(column, other)
    return column, value


def _reply(column: str, value: Any) -> Any:
    if chat.is_chat(value):
        value = chat.split_reply(chat.read_turns(value, column), column)[1][-1][0]
    return value.strip() if isinstance(value, str) else value


def read_solution(
    row: Row, column: str, value: Any, options: ReadOptions, prompt: Prompt | None = None
) -> Solution:
    """`prompt` is given where the row's layout keeps it elsewhere than in a problem column."""
    name = names.canonical(column)
    thinking = [] if options.solution_column or prompt else _thinking_beside(row, name, value)
    if is_blank(value) and not thinking:
        return Solution(layout="columns", steps=(), columns=(column,))
    if run := read_run(row, column, value, prompt.tools if prompt else None):
        return run
    if chat.is_chat(value):
        return read_reply(column, chat.read_turns(value, column), options)
    if isinstance(value, list):
        return _listed(column, value)
    if isinstance(value, dict) and (inner := inner_solution(Row(value), options)):
        shared = row.filled(*names.TOOLS, *names.SYSTEM, *names.PROBLEM)
        around = {other: row.cells[other] for other in shared}
        member = Row(around | value, is_padded=row.is_padded)
        return replace(read_solution(member, *inner, options), columns=(column,))
    value = "" if value is None else value
    if not isinstance(value, str):
        raise InputError(f"{column!r} must be text or a list of steps, but is {describe(value)}")
    if name in (*names.STEPS, *names.POOL, *names.CHAT, "completions") and _LIST_START.match(value):
        raise InputError(f"{column!r} begins like a list, but is cut off or its quotes are wrong")
    is_opened = prompt.opens_thinking if prompt else _prompt_opens_thinking(row, name, options)
    texts = [*((row.cells[other], True) for other in thinking), (value, is_opened and not thinking)]
    answer = marked_answer(value) if name == "answer" and "####" in value else None
    return Solution(
        layout="gsm8k" if answer else "columns",
        steps=_split(texts, options),
        columns=(column, *thinking),
        answer=None if len(row.filled(*names.ANSWER)) > 1 else answer,
    )


def _thinking_beside(row: Row, name: str, reply: Any) -> list[str]:
    """The column of the thinking, unless the reply repeats it."""
    if name not in (*names.REPLY, "text") or not isinstance(reply, str | None):
        return []
    texts = {other: row.cells[other] for other in row.filled(*names.THINKING)}
    return [
        other
        for other, text in texts.items()
        if isinstance(text, str) and text.strip() not in (reply or "")
        if is_blank(reply) or not is_bare_answer(text)
    ][:1]


def _prompt_opens_thinking(row: Row, name: str, options: ReadOptions) -> bool:
    """A server that returns the thinking apart has left only the reply."""
    if name not in names.THINKING and row.filled(*names.THINKING):
        return False
    columns = row.filled(*names.PROBLEM, names.canonical(options.problem_column or "prompt"))
    prompts = (row.cells[column] for column in columns)
    return any(isinstance(prompt, str) and opens_thinking(prompt) for prompt in prompts)


def read_reply(column: str, turns: list[Turn], options: ReadOptions) -> Solution:
    """The last reply of a plain chat, split into steps."""
    before, texts = chat.split_reply(turns, column)
    problem, context = chat.split_question(before)
    steps = _split(texts, options)
    return Solution(layout="chat", steps=steps, columns=(column,), problem=problem, context=context)


def inner_solution(member: Row, options: ReadOptions) -> tuple[str, Any] | None:
    """The solution in an object such as `{"text": …}` or an API's `{"message": …}`."""
    for column in member.filled("message", "content"):
        return column, member.cells[column]
    for column in member.present("text") if member.filled(*names.THINKING) else ():
        if not member.filled(*names.STEPS, *names.SOLUTION):
            return column, member.cells[column]
    return choose_column(member, ReadOptions(split=options.split))


def read_numbered_columns(row: Row) -> Solution | None:
    """A spreadsheet with the columns `Step 1`, `Step 2` and so on."""
    numbered = [(n, column) for column in row.cells if (n := names.step_number(column)) is not None]
    if not numbered:
        return None
    columns = tuple(column for _, column in sorted(numbered))
    texts = [row.cells[column] for column in columns]
    while texts and is_blank(texts[-1]):
        texts.pop()
    return replace(_listed("step", texts), columns=columns)


def _listed(column: str, items: list[Any]) -> Solution:
    texts, marks = [], []
    for number, item in enumerate(items, 1):
        step = Row(item) if isinstance(item, dict) else Row({"text": item})
        text = next((step.cells[key] for key in step.present(*_STEP_TEXT)), item)
        if not isinstance(text, str):
            raise InputError(f"step {number} in {column!r} must be text, but is {describe(text)}")
        texts.append(text)
        marks.append(next((step.cells[key] for key in step.filled(*_STEP_LABEL)), None))
    labels = None
    if any(mark is not None for mark in marks):
        is_rated = any(isinstance(item, dict) and "rating" in item for item in items)
        labels = per_step(marks, len(texts), column, zero_is_neutral=is_rated)
    return Solution(
        layout="columns",
        steps=tuple(map(Step, texts)),
        columns=(column,),
        listed=True,
        labels=labels,
    )


def _split(texts: list[tuple[str, bool]], options: ReadOptions) -> tuple[Step, ...]:
    """Each text comes with whether it begins in the thinking.

    Offsets count in the texts that are not blank, joined by blank lines.
    """
    steps = []
    offset = 0
    for text, in_thinking in texts:
        if not text.strip():
            continue
        rule, min_chars = options.split, options.min_step_chars
        for step in split_steps(text, rule=rule, min_chars=min_chars, in_thinking=in_thinking):
            start = offset + (step.start or 0)
            steps.append(replace(step, start=start, end=start + len(step.text)) if offset else step)
        offset += len(text) + 2
    return tuple(steps)
