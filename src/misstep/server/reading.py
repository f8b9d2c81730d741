"""The traces in a request's rows."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from misstep.formats.containers.record import Record
from misstep.formats.containers.span_rows import by_trace
from misstep.formats.reading import ReadOptions, SourcedExample, read_record
from misstep.formats.unscored import is_unscored
from misstep.runs.preparing import Item
from misstep.server.guard import Refusal


def read_traces(
    rows: Sequence[dict[str, Any]], options: ReadOptions, most: int = sys.maxsize
) -> list[Item]:
    """As from a file: a pool gives several, and the spans of a run give one."""
    records = by_trace(Record(f"traces[{number}]", cells) for number, cells in enumerate(rows))
    items: list[Item] = []
    for number, record in enumerate(records):
        if _is_pool_of_over(most, record, options):
            raise Refusal(413, f"{record.place}: its solutions are over the limit of {most:,}")
        items += _read(record, number, options)
        if len(items) > most:
            raise Refusal(413, f"traces: their solutions are over the limit of {most:,}")
    return items


def _is_pool_of_over(most: int, record: Record, options: ReadOptions) -> bool:
    """Told from the start of its long lists, since reading a million solutions takes minutes."""
    long = {k: v for k, v in record.cells.items() if isinstance(v, list) and len(v) > most}

    def count(kept: int) -> int:
        cells = record.cells | {name: whole[:kept] for name, whole in long.items()}
        return len(_read(replace(record, cells=cells), 0, options))

    return bool(long) and count(3) > count(2)


def _read(record: Record, number: int, options: ReadOptions) -> list[Item]:
    # A client's scorer sends traces that are read already, and have none of the flags' columns.
    items = read_record(record, number, ReadOptions() if is_unscored(record.cells) else options)
    return list(map(_opened, items)) if record.cells.get("is_open") is True else items


def _opened(item: Item) -> Item:
    if not isinstance(item, SourcedExample):
        return item
    trace = replace(item.example.trace, is_open=True)
    return replace(item, example=replace(item.example, trace=trace))
