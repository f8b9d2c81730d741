"""Reading examples from a file in any container and any layout."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from misstep.core.errors import InputError
from misstep.core.trace import TraceId
from misstep.data.containers.detection import name_of, read_records
from misstep.data.containers.record import Record
from misstep.data.containers.span_rows import by_trace
from misstep.data.layouts.examples import blank_in, find_id, read_row
from misstep.data.layouts.harnesses import lm_eval
from misstep.data.layouts.names import KnownColumns
from misstep.data.layouts.row import LayoutError, Row
from misstep.data.limits import MAX_LEADING_BAD_ROWS
from misstep.data.notices import notify
from misstep.data.records import BadRow, ReadOptions, Roles, SourcedExample
from misstep.data.stored.labels import is_labelled, read_labelled
from misstep.data.stored.scored import from_row, is_scored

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
        partial(_read_record, rivals={}),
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
    """`read` gets each well-formed record with its number and default id; it may raise."""
    # Bad rows at the start wait until some row shows that the file is of a kind that we read.
    waiting: list[BadRow] | None = []
    telling = None
    told: list[Roles] = []
    if records is None:
        records = read_records(path, columns, options.encoding)
    for number, record in enumerate(lm_eval.surveyed(by_trace(records))):
        index = record.cells.get("doc_id") if lm_eval.is_sample(record.cells) else None
        index = index if type(index) is int else number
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
        if len(told) < _MAX_LAYOUTS_TOLD:
            _tell_roles(path, items, told)
        if waiting is None or is_recognised:
            yield from waiting or ()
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


def _tell_roles(path: str | Path, items: list[SourcedExample | BadRow], told: list[Roles]) -> None:
    """A file whose rows differ in their layout gets a line for each of the first few."""
    for item in items:
        roles = item.roles if isinstance(item, SourcedExample) else None
        if roles and roles not in told and len(told) < _MAX_LAYOUTS_TOLD:
            notify(f"Reading {item.place if told else name_of(path)}: {roles}", news=str(roles))
            told.append(roles)


def read_record(record: Record, number: int, options: ReadOptions) -> list[SourcedExample | BadRow]:
    """One row that came from no file."""
    try:
        return _read_record(record, number, number, options, rivals={})
    except InputError as error:
        return [_bad_row(record, error, number, options)]


def _read_record(
    record: Record,
    number: int,
    default_id: TraceId,
    options: ReadOptions,
    *,
    rivals: dict[str, dict[str, str]],
) -> list[SourcedExample | BadRow]:
    if is_scored(record.cells):
        item = from_row(record.cells, record.place, options)
        roles = Roles("scored", "problem", "steps", options.answer_column or "source.answer")
        return [replace(item, roles=roles) if isinstance(item, SourcedExample) else item]
    row = Row.of(record)
    row.rivals = rivals
    row_id = find_id(row, default_id, options)
    if is_labelled(row.cells) and not (options.solution_column or options.problem_column):
        return [_as_written(read_labelled(row, row_id, number, record.place, options), record)]
    items = read_row(row, row_id, number, record.place, options)
    return [_as_written(item, record) for item in items] if record.written else list(items)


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
