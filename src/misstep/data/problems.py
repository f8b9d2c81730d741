"""Reading problems that are still to be solved. A solution is at most their gold trace."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Example, Trace, TraceId
from misstep.data.containers.record import Record
from misstep.data.layouts import names
from misstep.data.layouts.examples import find_id, find_problem, own_columns
from misstep.data.layouts.harnesses.detection import read_generations
from misstep.data.layouts.references import find_gold, find_passages, find_roles, sure_answer
from misstep.data.layouts.row import LayoutError, Row, Solution
from misstep.data.reader import read_rows
from misstep.data.records import BadRow, ReadOptions, Roles, SourcedExample
from misstep.data.stored.scored import from_row, is_scored

_UNSOLVED = Solution(layout="problem", steps=())


class _ProblemColumns(names.KnownColumns):
    def has_solution(self, columns: Iterable[str]) -> bool:
        """Here a problem is all that a row needs."""
        return any(names.canonical(name) in self._problems | {*names.CHAT} for name in columns)


def read_problems(
    path: str | Path, options: ReadOptions | None = None, *, id_prefix: str = ""
) -> Iterator[SourcedExample | BadRow]:
    """As `read_examples`, but with one trace of no steps a row. A plain text is one problem."""
    options = options or ReadOptions()
    return read_rows(path, options, _ProblemColumns(options), _read_problem, id_prefix)


def _read_problem(
    record: Record, number: int, default_id: TraceId, options: ReadOptions
) -> list[SourcedExample | BadRow]:
    roles = None
    if is_scored(record.cells):
        item = from_row(record.cells, record.place, options)
        if isinstance(item, BadRow):
            return [item]
        trace = item.example.trace
        trace = Trace(trace.problem, (), trace.id, trace.context, passages=trace.passages)
        example = replace(item.example, trace=trace, labels=None)
        roles = Roles("scored", "problem", None, options.answer_column or "source.answer")
    elif record.container == "text":
        example = Example(Trace(record.cells["solution"].strip(), (), default_id))
    else:
        example, roles = _from_columns(Row.of(record), default_id, options)
    if not example.trace.problem.strip():
        raise InputError("the problem is empty, so there is nothing to solve")
    return [SourcedExample(example, record.place, {"layout": "problem", "row": number}, roles)]


def _from_columns(row: Row, default_id: TraceId, options: ReadOptions) -> tuple[Example, Roles]:
    row_id = find_id(row, default_id, options)
    if (logged := read_generations(row, options)) and not options.problem_column:
        known = logged.around(_UNSOLVED)
        trace = Trace(known.problem or "", (), row_id, known.context)
        example = Example(trace, sure_answer(row, known, options))
        roles = find_roles(row, known, None, options, replace(logged.roles, solution=None))
        return replace(example, gold=find_gold(row, known, options)), roles
    column, problem, context = find_problem(row, options)
    if column is None:
        raise LayoutError(
            f"no problem found; {row.list_columns()}. Name its column with --problem-column"
        )
    used = own_columns(row, column, options)
    fields = {name: value for name, value in row.cells.items() if name not in used}
    if row.present("searched_by") and isinstance(earlier := row.get("input"), dict):
        fields = earlier  # or each search of a search would carry all the trees before it
    example = example_from_row(fields, Trace(problem, (), row_id, context), options)
    answer = sure_answer(row, _UNSOLVED, options)
    return replace(example, answer=answer), find_roles(row, _UNSOLVED, column, options)


def example_from_row(
    fields: Mapping[str, Any], trace: Trace | None = None, options: ReadOptions | None = None
) -> Example:
    """`trace` with the passages and the gold trace that the other fields of its row hold."""
    row = Row(dict(fields))
    trace = replace(trace or Trace("", ()), passages=find_passages(row, _UNSOLVED))
    gold = find_gold(row, _UNSOLVED, options or ReadOptions())
    return Example(trace, None, None, fields, gold=gold)
