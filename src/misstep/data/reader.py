"""Reading a file in any container and any layout, as solved examples or as problems to solve."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from misstep.core import Example, InputError, Trace, TraceId, setting
from misstep.data.containers.detection import name_of, read_records
from misstep.data.layouts import harnesses, names
from misstep.data.layouts.detection import read_generations, read_row
from misstep.data.layouts.examples import blank_in, find_id, find_problem, own_columns
from misstep.data.layouts.names import KnownColumns
from misstep.data.layouts.references import find_gold, find_passages, find_roles, sure_answer
from misstep.data.layouts.row import LayoutError, Row, Solution
from misstep.data.records import BadRow, ReadOptions, Record, Roles, SourcedExample, notify
from misstep.data.stored.labels import is_labelled, read_labelled
from misstep.data.stored.scored import from_row, is_scored
from misstep.data.values import MAX_LEADING_BAD_ROWS

_BATCHES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_MARKS = ("spanId", "span_id", "spanID", "context.span_id", "context", "name")

_UNSOLVED = Solution(layout="problem", steps=())

_MAX_LAYOUTS_TOLD = 3


def read_examples(
    path: str | Path,
    options: ReadOptions | None = None,
    *,
    id_prefix: str = "",
    records: Iterable[Record] | None = None,
) -> Iterator[SourcedExample | BadRow]:
    """Stream the traces of a file, or of standard input for `-`, in order.

    A bad row is yielded in its place. A file that cannot be opened, is empty, or has no row in a
    known layout raises InputError before anything is yielded. A row without an id gets its index
    from 0, after `id_prefix` if there is one. `records` take the place of the file's, and
    `path` then only names them.
    """
    options = options or ReadOptions()
    return read_rows(
        path,
        options,
        KnownColumns(options),
        partial(_read_record, {}),
        id_prefix,
        records=records,
    )


def read_rows(
    path: str | Path,
    options: ReadOptions,
    columns: KnownColumns,
    read: Callable[[Record, int, TraceId, ReadOptions], list[SourcedExample | BadRow]],
    id_prefix: str,
    *,
    records: Iterable[Record] | None = None,
) -> Iterator[SourcedExample | BadRow]:
    """Stream what `read` makes of each record, with a bad row wherever it raises InputError."""
    # Bad rows at the start wait until some row shows that the file is of a kind that we read.
    waiting: list[BadRow] | None = []
    telling = None
    told: list[Roles] = []
    latest = None
    if records is None:
        records = read_records(path, columns, options.encoding)
    for number, record in enumerate(harnesses.surveyed(by_trace(records))):
        index = record.cells.get("doc_id")
        index = index if type(index) is int and harnesses.is_sample(record.cells) else number
        default_id = f"{id_prefix}{index}" if id_prefix else index
        items: list[SourcedExample | BadRow]
        try:
            if record.error:
                items = [_bad_row(record, record.error, default_id, options)]
            else:
                items = read(record, number, default_id, options)
            is_recognised = record.error is None
        except InputError as error:
            items = [_bad_row(record, error, default_id, options)]
            is_recognised = not isinstance(error, LayoutError)
            telling = telling or items[0]
        for item in items:
            if isinstance(item, SourcedExample) and item.roles is not latest:
                _tell_roles(path, item, told)
                latest = item.roles
        if waiting is None:
            yield from items
        elif is_recognised:
            yield from waiting
            yield from items
            waiting = None
        else:
            waiting += [item for item in items if isinstance(item, BadRow)]
            if len(waiting) >= MAX_LEADING_BAD_ROWS:
                raise InputError(
                    f"{telling or waiting[0]} (gave up: none of the first "
                    f"{MAX_LEADING_BAD_ROWS:,} rows can be read)"
                )
    if waiting is not None:
        raise InputError(str(telling or waiting[0]) if waiting else f"{name_of(path)} has no rows")


def _tell_roles(path: str | Path, item: SourcedExample, told: list[Roles]) -> None:
    """Say how a row was read. A file of several layouts gets a line for each of the first few."""
    if (roles := item.roles) and len(told) < _MAX_LAYOUTS_TOLD and roles not in told:
        notify(f"Reading {item.place if told else name_of(path)}: {roles}", news=str(roles))
        told.append(roles)


def read_record(record: Record, number: int, options: ReadOptions) -> list[SourcedExample | BadRow]:
    """The examples or bad rows of one record that came from no file."""
    try:
        return _read_record({}, record, number, number, options)
    except InputError as error:
        return [_bad_row(record, error, number, options)]


def _read_record(
    completion_columns: dict[str, dict[str, str]],
    record: Record,
    number: int,
    default_id: TraceId,
    options: ReadOptions,
) -> list[SourcedExample | BadRow]:
    is_stored = "format_version" in record.cells
    if is_stored and is_scored(record.cells):
        item = from_row(record.cells, record.place, options)
        roles = Roles("scored", "problem", "steps", options.answer_column or "source.answer")
        return [replace(item, roles=roles) if isinstance(item, SourcedExample) else item]
    row = Row.of(record, completion_columns)
    row_id = find_id(row, default_id, options)
    if (
        is_stored
        and is_labelled(row.cells)
        and not (options.solution_column or options.problem_column)
    ):
        return [_as_written(read_labelled(row, row_id, number, record.place, options), record)]
    items = read_row(row, row_id, number, record.place, options)
    return [_as_written(item, record) for item in items] if record.written else items


def _as_written(item: SourcedExample | BadRow, record: Record) -> SourcedExample | BadRow:
    """A row is given back with its decimal commas, though its numbers are used with points."""
    if not record.written:
        return item
    if isinstance(item, BadRow):
        return replace(item, fields={**item.fields, **record.written})
    return replace(item, source={**item.source, "kept": {**item.source["kept"], **record.written}})


def _bad_row(
    record: Record, cause: str | InputError, default_id: TraceId, options: ReadOptions
) -> BadRow:
    try:
        row_id = find_id(Row.of(record), default_id, options)
    except InputError:
        row_id = default_id
    cells = {**record.cells, **record.written}
    return BadRow(row_id, record.place, str(cause), cells, blank_in(cause))


class _ProblemColumns(names.KnownColumns):
    def has_solution(self, columns: Iterable[str]) -> bool:
        """Here a problem is all that a row needs."""
        return any(names.canonical(name) in self._problems | {*names.CHAT} for name in columns)


def read_problems(
    path: str | Path, options: ReadOptions | None = None, *, id_prefix: str = ""
) -> Iterator[SourcedExample | BadRow]:
    """Stream a file's problems, each as a trace with no steps. A plain text is one problem.

    A solution in the row is at most the problem's gold trace. Otherwise it is as `read_examples`.
    """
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
            f"no problem found; {row.list_columns()}. "
            f"Name its column with {setting('problem_column')}"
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


def by_trace(records: Iterable[Record]) -> Iterator[Record]:
    """The records, with the spans of an OpenTelemetry export gathered into one for each trace.

    Other records pass at once. A span can come at any time, so from the first one on, traces wait
    on disk until the end of the file.
    """
    with ExitStack() as stack:
        waiting: IO[bytes] | None = None
        for record in records:
            cells = record.cells
            may_hold_spans = "attributes" in cells or not cells.keys().isdisjoint(_BATCHES)
            spans, others = _spans_in(cells) if may_hold_spans and not record.error else ([], {})
            if not spans:
                yield record
            for span in spans:
                waiting = waiting or stack.enter_context(tempfile.TemporaryFile())
                entry = {"place": record.place, "others": others, "span": span}
                waiting.write(json.dumps(entry).encode() + b"\n")
        if waiting is not None:
            waiting.seek(0)
            yield from _traces_of(map(json.loads, waiting))


def _traces_of(entries: Iterable[dict[str, Any]]) -> Iterator[Record]:
    from misstep.data.runner.groups import group_by  # which itself imports this module

    with group_by(entries, lambda entry, _: _trace_id(entry["span"]) or "") as traces:
        for trace in traces:
            first, *_ = members = [entry for _, entry in trace.members]
            spans = [entry["span"] for entry in members]
            yield Record(first["place"], {"trace_id": trace.key, **first["others"], "spans": spans})


def _spans_in(cells: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The spans of a row, and what else it says about their traces."""
    if "attributes" in cells and "spans" not in cells and _trace_id(cells):
        return ([cells] if any(key in cells for key in _SPAN_MARKS) else []), {}
    batches = _objects(cells, _BATCHES)
    scopes = (scope for batch in batches for scope in _objects(batch, _SCOPES))
    spans = [span for scope in scopes for span in _objects(scope, ("spans",))]
    return spans, {key: cells[key] for key in cells if key not in _BATCHES} if spans else {}


def _objects(holder: dict[str, Any], keys: tuple[str, ...]) -> list[dict[str, Any]]:
    lists = (holder[key] for key in keys if isinstance(holder.get(key), list))
    return [item for items in lists for item in items if isinstance(item, dict)]


def _trace_id(span: dict[str, Any]) -> str | None:
    """Python's console exporter puts it under `context`."""
    context = span.get("context")
    holders = (span, context) if isinstance(context, dict) else (span,)
    return next((str(h[key]) for h in holders for key in _TRACE_ID if h.get(key)), None)
