"""Logs whose turns are not under a usual column: spans, histories, and a response's input."""

from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.data.layouts import chat, names, solutions
from misstep.data.layouts.agents.run import read_run, run_of
from misstep.data.layouts.agents.spans import read_spans
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import ReadOptions

_LOG_COLUMNS = ("spans", *names.HISTORY, "input")
"""Each layout of `read_log` needs one of these."""


def read_log(row: Row, options: ReadOptions) -> Solution | None:
    if not row.has_any(_LOG_COLUMNS):
        return None
    return _spans(row, options) or _history(row, options) or _response(row)


def read_next_turn(row: Row, column: str, value: Any, options: ReadOptions) -> Solution | None:
    """One side of a preference pair whose prompt holds the run so far, as that whole run."""
    prompts = row.filled("prompt")
    if names.canonical(column) not in names.PREFERENCE or not prompts or options.problem_column:
        return None
    before, after = row.structure(prompts[0]), value if isinstance(value, list) else [value]
    if not (isinstance(before, list) and chat.is_chat(before) and chat.is_chat(after)):
        return None
    if any(turn.role != "assistant" for turn in chat.read_turns(after[:1], column)):
        return None  # it repeats the prompt
    rest = {other: cell for other, cell in row.cells.items() if other != prompts[0]}
    run = read_run(Row(rest, is_padded=row.is_padded), f"{prompts[0]} and {column}", before + after)
    return run and replace(run, columns=(column, prompts[0]))


def _spans(row: Row, options: ReadOptions) -> Solution | None:
    """Beside a solution, `spans` are more likely marks on its text."""
    columns = row.filled("spans")
    if not columns or row.filled(*names.STEPS, *names.CHAT):
        return None
    values = row.structure(columns[0])
    first = values[0] if isinstance(values, list) and values else None
    is_trace = isinstance(first, dict) and Row(first).present("attributes", "tags", "span_id")
    if not is_trace and row.filled(*names.ANY_SOLUTION, *names.LAST_RESORT):
        return None
    if not isinstance(values, list):
        raise InputError(f"{columns[0]!r} must be a list of spans")
    row.settle(columns[0], values)
    turns, tools = read_spans(values, is_padded=row.is_padded)
    is_run = bool(tools) or sum(turn.role == "assistant" for turn in turns) > 1
    run = run_of(row, columns[0], turns, tools=tools, is_run=is_run)
    return replace(run or solutions.read_reply(columns[0], turns, options), layout="spans")


def _history(row: Row, options: ReadOptions) -> Solution | None:
    """Beside another solution, a plain chat under `history` is what came before it."""
    if row.filled(*names.STEPS, *names.POOL, *names.CHAT):
        return None
    for column in row.filled(*names.HISTORY):
        value = row.structure(column)
        run = read_run(row, column, value)
        if run or (chat.is_chat(value) and not row.filled(*names.ANY_SOLUTION)):
            row.settle(column, value)
            return run or solutions.read_solution(row, column, value, options)
    return None


def _response(row: Row) -> Solution | None:
    """In the Responses API, the earlier turns of a run are sent back as `input`."""
    columns = row.filled("input")[:1] + row.filled("output")[:1]
    lists = [row.structure(column) for column in columns]
    if not row.filled("input") or not all(isinstance(v, list) and chat.is_chat(v) for v in lists):
        return None
    if any(column not in columns for column in row.filled(*names.ANY_SOLUTION)):
        return None
    run = read_run(row, " and ".join(columns), [item for items in lists for item in items])
    return run and replace(run, columns=tuple(columns))
