"""The traces in a request's rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from misstep.formats.containers.record import Record
from misstep.formats.containers.span_rows import by_trace
from misstep.formats.reading import ReadOptions, SourcedExample, read_record
from misstep.formats.unscored import is_unscored
from misstep.runs.preparing import Item


def read_traces(rows: Sequence[dict[str, Any]], options: ReadOptions) -> list[Item]:
    """As from a file: a pool gives several, and the spans of a run give one."""
    records = by_trace(Record(f"traces[{number}]", cells) for number, cells in enumerate(rows))
    return [
        item for number, record in enumerate(records) for item in _read(record, number, options)
    ]


def _read(record: Record, number: int, options: ReadOptions) -> list[Item]:
    # A client's scorer sends traces that are read already, and have none of the flags' columns.
    items = read_record(record, number, ReadOptions() if is_unscored(record.cells) else options)
    return list(map(_opened, items)) if record.cells.get("is_open") is True else items


def _opened(item: Item) -> Item:
    if not isinstance(item, SourcedExample):
        return item
    trace = replace(item.example.trace, is_open=True)
    return replace(item, example=replace(item.example, trace=trace))
