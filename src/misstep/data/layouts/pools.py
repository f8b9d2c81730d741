"""Rows that hold one problem and several solutions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from misstep.data.layouts import chat, names
from misstep.data.layouts.answers import concludes
from misstep.data.layouts.row import Row
from misstep.data.records import ReadOptions

_ONE_PER_SOLUTION = ("pred", "preds", "predictions", "extracted_answers", "finish_reasons")
_NEVER_PER_SOLUTION = ("tags", "topics", "options", "choices", "tools", "history", "keywords")


@dataclass(frozen=True, slots=True)
class Member:
    """One solution of a pool, as a row of its own."""

    name: str
    index: int
    row: Row
    column: str
    lists: tuple[str, ...]
    """The columns in which this row holds one item of the pool's list."""


def is_pool(row: Row, column: str, value: Any, options: ReadOptions) -> bool:
    """Whether a list holds whole solutions, and not the steps of one."""
    if not isinstance(value, list) or not value or column not in row.cells:
        return False
    shape = names.split_solution_flag(options.solution_column or "")[1]
    name = names.canonical(column)
    if shape or name in (*names.STEPS, *names.CHAT):
        return shape == "pool"
    if chat.is_chat(value):
        return name in names.POOL and all(chat.has_reply(message) for message in value)
    if name in (*names.POOL, "choices") or isinstance(value[0], list):
        return True
    if isinstance(value[0], dict):
        return bool(Row(value[0]).present(*names.ANY_SOLUTION, "message"))
    if row.filled(*names.STEP_LABELS):
        return False
    if any(isinstance(row.structure(other), list) for other in row.filled(*_ONE_PER_SOLUTION)):
        return True
    # TRL's `completions` come with labels, and its steps are mostly single lines.
    if name == "completions" and all("\n" in str(item).strip() for item in value):
        return True
    # A solution states its final answer at its end, so several such ends are several solutions.
    ends = [isinstance(item, str) and concludes(item) for item in value]
    return any(ends[:-1]) and sum(ends) > 1 and 2 * sum(ends) > len(ends)


def listed_members(
    row: Row, column: str, items: list[Any], options: ReadOptions
) -> Iterator[Member]:
    """Every other list of the same length is taken to run parallel to the solutions."""
    flags = [flag for flag in (options.problem_column, options.answer_column) if flag]
    shared = {*names.PROBLEM, *names.ANSWER, *_NEVER_PER_SOLUTION, *map(names.canonical, flags)}
    shared |= {*names.TOOLS, *names.SYSTEM, *names.PASSAGES, *names.GOLD}
    lists = {}
    for other in row.cells:
        value = items if other == column else row.structure(other)
        is_parallel = isinstance(value, list) and len(value) == len(items)
        is_shared = names.canonical(other) in shared or chat.is_chat(value)
        if other == column or (is_parallel and not is_shared):
            lists[other] = value
    for index in range(len(items)):
        cells = row.cells | {other: value[index] for other, value in lists.items()}
        yield Member(str(index), index, _member_row(row, cells), column, tuple(lists))


def named_members(row: Row) -> Iterator[Member]:
    """One column for each model, as in GSM8K's example solutions."""
    objects = {column: row.structure(column) for column in row.cells}
    members = {
        column: value
        for column, value in objects.items()
        if isinstance(value, dict)
        and Row(value).present(*names.STEPS, *names.SOLUTION, *names.CHAT)
    }
    return _by_column(row, members)


def preferred_members(row: Row) -> list[Member]:
    """`chosen` and `rejected`, if the row has both and they are not flags or counts."""
    if not row.has_any(names.PREFERENCE):
        return []
    columns = [column for name in names.PREFERENCE for column in row.present(name)[:1]]
    members = {column: row.structure(column) for column in columns}
    if len(members) < 2 or not any(isinstance(v, str | list | dict) for v in members.values()):
        return []
    # Some sets repeat `chosen` under `messages`. Any other solution is what the row is about.
    if row.filled(*names.STEPS, *names.POOL, *names.SOLUTION):
        return []
    # `misstep pairs` also lists each side's steps, with the shared ones that its prompt holds.
    listed = [column for name in names.PREFERENCE for column in row.filled(f"{name}_steps")[:1]]
    steps = {column: row.structure(column) for column in listed}
    if len(steps) < 2 or not row.filled("problem") or not all(map(_is_texts, steps.values())):
        return list(_by_column(row, members))
    sides = zip(_by_column(row, steps), columns, strict=True)
    return [replace(member, name=name) for member, name in sides]


def _member_row(row: Row, cells: dict[str, Any]) -> Row:
    return Row(cells, is_padded=row.is_padded, doubts=row.doubts)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _by_column(row: Row, members: dict[str, Any]) -> Iterator[Member]:
    place = {column: number for number, column in enumerate(row.cells)}
    shared = [column for column in row.cells if column not in members]
    for index, (column, value) in enumerate(members.items()):
        order = sorted([*shared, column], key=place.__getitem__)
        cells = {other: value if other == column else row.cells[other] for other in order}
        yield Member(column, index, _member_row(row, cells), column, ())
