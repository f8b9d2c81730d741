"""Making the examples of a row, once its layout has found a solution or a pool of several."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from misstep.core import Example, InputError, Message, Trace, TraceId, setting
from misstep.data.layouts import chat, names, solutions
from misstep.data.layouts.datasets import read_next_turn
from misstep.data.layouts.generations import Generations
from misstep.data.layouts.harnesses import is_result
from misstep.data.layouts.labels import find_labels
from misstep.data.layouts.references import (
    concludes,
    find_gold,
    find_passages,
    find_roles,
    sure_answer,
)
from misstep.data.layouts.row import BlankError, LayoutError, Row, Solution
from misstep.data.records import BadRow, ReadOptions, Roles, SourcedExample
from misstep.data.stored.source import make_source
from misstep.data.values import MAX_STEPS, decode_cell, describe, is_blank

_ONE_PER_SOLUTION = ("pred", "preds", "predictions", "extracted_answers", "finish_reasons")
_NEVER_PER_SOLUTION = ("tags", "topics", "options", "choices", "tools", "history", "keywords")

_BATCH_ID = ("custom_id", *names.ID)
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})(?:\.0)?")


@dataclass(frozen=True, slots=True)
class Member:
    """One solution of a pool, as a row of its own."""

    name: str
    index: int
    row: Row
    column: str
    lists: tuple[str, ...]
    """The columns in which this row holds one item of the pool's list."""


def read_columns(row: Row, options: ReadOptions) -> Solution | list[Member]:
    """The solution or the pool that the names and values of a row's columns point to."""
    chosen = solutions.choose_column(row, options) or _api_choices(row)
    if chosen and is_pool(row, *chosen, options):
        return list(listed_members(row, *chosen, options))
    if chosen and (options.solution_column or not _is_last_resort(chosen[0])):
        return _read_column(row, chosen, options)
    members = list(named_members(row))
    # Beside a worked `answer`, a single such object is more likely metadata.
    if len(members) < (2 if chosen else 1):
        return solutions.read_numbered_columns(row) or _read_column(row, chosen, options)
    solutions.check_members_alike(row, [one.column for one in members], options)
    return members


def example_of_solution(
    row: Row, solution: Solution, row_id: TraceId, number: int, place: str, options: ReadOptions
) -> SourcedExample:
    """The example of a row with one solution, with its problem, reference and labels."""
    example, problem_column = _example(row, row_id, solution, options)
    used = [*solution.columns, *own_columns(row, problem_column, options)]
    origin = {"layout": solution.layout, "row": number}
    roles = find_roles(row, solution, problem_column, options)
    return _sourced(row, example, used, place, origin, roles)


def examples_of_pool(
    row: Row, members: list[Member], row_id: TraceId, number: int, place: str, options: ReadOptions
) -> Iterator[SourcedExample | BadRow]:
    """An example for each solution of a pool, or a bad row in its place."""
    find_problem(row, options)  # a fault here belongs to the row, not to each of its solutions
    columns = tuple(dict.fromkeys(member.column for member in members))
    for member in members:
        member_id = f"{row_id}/{member.name}"
        try:
            yield _read_member(member, columns, member_id, number, place, options)
        except InputError as error:
            yield _bad_member(member_id, member.index, member.row, place, error)


def _bad_member(member_id: TraceId, index: int, row: Row, place: str, error: Exception) -> BadRow:
    return BadRow(member_id, place, f"solution {index + 1}: {error}", row.cells, blank_in(error))


def blank_in(error: object) -> Example | None:
    return error.example if isinstance(error, BlankError) else None


def examples_of_generations(
    row: Row, found: Generations, row_id: TraceId, number: int, place: str, options: ReadOptions
) -> Iterator[SourcedExample | BadRow]:
    """An example for each completion in a harness's row. Several make a pool."""
    is_pool = len(found.completions) > 1
    for index, (own, completion) in enumerate(zip(found.rows(row), found.completions, strict=True)):
        trace_id = f"{row_id}/{index}" if is_pool else row_id
        origin: dict[str, Any] = {"layout": found.roles.layout, "row": number}
        if is_pool:
            origin["pool"] = {"index": index, "lists": [], "paths": list(map(list, found.lists))}
        try:
            solution = solutions.read_solution(own, found.column, completion, options, found.prompt)
            solution = found.around(solution)
            example, problem_column = _example(own, trace_id, solution, options)
        except InputError as error:
            if not is_pool:
                raise
            yield _bad_member(trace_id, index, own, place, error)
            continue
        roles = find_roles(own, solution, problem_column, options, found.roles)
        used = [found.column, *own.present("input" if roles.problem == "input" else "")]
        yield _sourced(own, example, used, place, origin, roles)


def _is_last_resort(column: str) -> bool:
    return names.canonical(column) in names.LAST_RESORT


def _api_choices(row: Row) -> tuple[str, Any] | None:
    for column in row.filled("choices"):
        value = row.structure(column)
        if isinstance(value, list) and isinstance(value[0], dict) and "index" in value[0]:
            return column, value
    return None


def _read_column(row: Row, chosen: tuple[str, Any] | None, options: ReadOptions) -> Solution:
    if chosen is None:
        raise LayoutError(
            f"no solution found; {row.list_columns()}. Name the one that holds it "
            f"with {setting('solution_column')}, and the problem's with "
            f"{setting('problem_column')}"
        )
    if not options.solution_column:
        solutions.check_only_solution(row, *chosen, options)
    return solutions.read_solution(row, *chosen, options)


def _read_member(
    member: Member,
    columns: tuple[str, ...],
    member_id: str,
    number: int,
    place: str,
    options: ReadOptions,
) -> SourcedExample:
    row, value = member.row, member.row.cells[member.column]
    solution = read_next_turn(row, member.column, value, options)
    solution = solution or solutions.read_solution(row, member.column, value, options)
    own = {} if member.lists else {"generator": member.name}
    if isinstance(value, dict) and not chat.is_chat(value):
        inner = solutions.inner_solution(Row(value), options)
        own |= {key: item for key, item in value.items() if not inner or key != inner[0]}
    # The solution's own `answer` is what the model gave, never the reference.
    visible = {key: item for key, item in own.items() if names.canonical(key) != "answer"}
    seen = Row(visible | row.cells, doubts=row.doubts)
    example, problem_column = _example(seen, member_id, solution, options)
    used = [*solution.columns, *([problem_column] if problem_column else [])]
    pool = {"index": member.index, "lists": list(member.lists)}
    origin = {"layout": "pool", "row": number, "pool": pool}
    whole = replace(solution, layout="pool", columns=columns)
    roles = find_roles(seen, whole, problem_column, options)
    if not member.lists and len(columns) == 1:
        roles = _nested_roles(row, member.column, own, roles)
    sourced = _sourced(row, example, used, place, origin, roles)
    extra = {key: item for key, item in own.items() if key not in row.cells and key not in used}
    return replace(sourced, example=replace(example, fields={**sourced.example.fields, **extra}))


def _nested_roles(row: Row, column: str, own: dict[str, Any], roles: Roles) -> Roles:
    """For a row's one object with a solution: the paths into it. `own` are its other keys."""
    path = f"{column}.{solutions.solution_key(row, column)}"
    problem, reference = (
        f"{column}.{name}" if name in own and name not in row.cells else name
        for name in (roles.problem, roles.reference)
    )
    return Roles("nested", path if problem == column else problem, path, reference)


def _example(
    row: Row, trace_id: TraceId, solution: Solution, options: ReadOptions
) -> tuple[Example, str | None]:
    if len(solution.steps) > MAX_STEPS:
        raise InputError(f"{len(solution.steps):,} steps are over the limit of {MAX_STEPS:,}")
    column, problem, context = None, solution.problem, solution.context
    if problem is None or options.problem_column:
        column, problem, asked = find_problem(row, options, solution.columns)
        context = asked + context
    trace = Trace(
        problem,
        solution.steps,
        trace_id,
        context,
        is_agent_run=solution.is_agent_run,
        tools=solution.tools,
        passages=find_passages(row, solution),
    )
    answer = sure_answer(row, solution, options)
    if not any(step.text.strip() for step in solution.steps):
        is_cell = not solution.steps and solution.columns and not solution.is_agent_run
        subject = repr(solution.columns[0]) if is_cell else "the solution"
        raise BlankError(subject, Example(replace(trace, steps=()), answer))
    labels = find_labels(row, solution, options.label_column)
    return Example(trace, answer, labels, gold=find_gold(row, solution, options)), column


def own_columns(row: Row, problem_column: str | None, options: ReadOptions) -> list[str]:
    """The id's and the problem's columns, which are not kept among the other fields.

    An id under another name than `id`, such as `idx`, is kept.
    """
    ids = [] if options.id_column else row.present("id")[:1]
    return [*ids, problem_column] if problem_column else ids


def _sourced(
    row: Row, example: Example, used: list[str], place: str, origin: dict[str, Any], roles: Roles
) -> SourcedExample:
    fields = {column: value for column, value in row.cells.items() if column not in used}
    example = Example(example.trace, example.answer, example.labels, fields, gold=example.gold)
    return SourcedExample(example, place, origin | make_source(row.cells, example), roles)


def find_id(row: Row, default: TraceId, options: ReadOptions) -> TraceId:
    """The row's id, or `default` if it has none."""
    if options.id_column:
        column, value = row.flagged(options.id_column, setting("id_column"))
    else:
        # A batch's own `id` is the provider's, and matches nothing of the user's.
        columns = row.filled(*(_BATCH_ID if is_result(row.cells) else names.ID))
        column, value = (columns[0], row.cells[columns[0]]) if columns else ("", None)
    if not row.is_table and (type(value) is int or (type(value) is str and value.strip())):
        return value
    if is_blank(value):
        return default if (sample := sample_id(row)) is None else sample
    if isinstance(value, list | dict):
        if options.id_column or names.canonical(column) == "id":
            raise InputError(f"{column!r} must be text or a number, but is {describe(value)}")
        return default
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if row.is_table and isinstance(value, str):
        if not (integer := _INTEGER.fullmatch(value.strip())):
            return value.strip()
        value = int(integer[1])
        row.settle(column, value)
    return value if type(value) is int else str(value)


def sample_id(row: Row) -> str | None:
    """An id from `query_index` and `sample_index`, by which AgentProcessBench knows a run."""
    if not row.has_any(("sample_index",)):
        return None
    numbers = [row.get("query_index"), row.get("sample_index")]
    return None if None in numbers else "/".join(str(n).removesuffix(".0") for n in numbers)


def find_problem(
    row: Row, options: ReadOptions, taken: tuple[str, ...] = ()
) -> tuple[str | None, str, tuple[Message, ...]]:
    """The problem's column, the problem, and the turns that came before it."""
    if options.problem_column:
        column, value = row.flagged(options.problem_column, setting("problem_column"))
    else:
        columns = row.filled(*names.PROBLEM, *names.CHAT) or row.present(*names.PROBLEM)
        if not (columns := [column for column in columns if column not in taken]):
            return None, "", ()
        column, value = columns[0], row.cells[columns[0]]
        if len(row.present("problem", "question")) > 1:
            _check_one_problem(row)
    decoded = decode_cell(value) if isinstance(value, str) else value
    if chat.is_chat(decoded):
        row.settle(column, decoded)
        turns = chat.read_turns(decoded, column)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        problem, context = chat.split_question(turns)
        return column, problem or "", context
    if isinstance(value, list | dict) and value:
        raise InputError(
            f"{column!r} must be text or chat messages, but is {describe(value)}; "
            f"name the problem with {setting('problem_column')}"
        )
    problem = "" if is_blank(value) else str(value)
    # Alpaca's layout: the task under `instruction`, and what it is applied to under `input`.
    is_alpaca = not options.problem_column and names.canonical(column) == "instruction"
    if is_alpaca and isinstance(rest := row.get("input"), str):
        problem = f"{problem}\n\n{rest}"
    return column, problem, ()


def _check_one_problem(row: Row) -> None:
    texts = {c: row.cells[c] for c in row.filled("problem", "question")}
    if len(texts) > 1 and all(isinstance(text, str) for text in texts.values()):
        (first, one), (second, other), *_ = texts.items()
        if one.strip() not in other and other.strip() not in one:
            raise LayoutError(
                f"both {first!r} and {second!r} could be the problem; "
                f"choose one with {setting('problem_column')}"
            )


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
    """The solutions in a list, each with its item of every other list of the same length."""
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
    """The solutions of a row with a column for each model, as in GSM8K's example solutions."""
    objects = {column: row.structure(column) for column in row.cells}
    members = {
        column: value
        for column, value in objects.items()
        if isinstance(value, dict)
        and Row(value).present(*names.STEPS, *names.SOLUTION, *names.CHAT)
    }
    return _by_column(row, members)


def read_preference(row: Row, options: ReadOptions) -> list[Member]:
    """The solutions under `chosen` and `rejected`, unless those hold flags or counts."""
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
