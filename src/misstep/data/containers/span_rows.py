"""OpenTelemetry exports, whose rows are spans or batches, as one row for each trace."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

from misstep.data.containers.record import Record

_BATCHES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_MARKS = ("spanId", "span_id", "spanID", "context.span_id", "context", "name")


def by_trace(records: Iterable[Record]) -> Iterator[Record]:
    """Other rows pass at once. A span can come at any time, so traces wait on disk to the end."""
    traces: dict[str, tuple[Record, list[int]]] = {}
    with ExitStack() as stack:
        waiting: IO[bytes] | None = None
        for record in records:
            spans, others = ([], {}) if record.error else _spans_in(record.cells)
            if not spans:
                yield record
            for span in spans:
                waiting = waiting or stack.enter_context(tempfile.TemporaryFile())
                trace_id = _trace_id(span) or ""
                head = Record(record.place, {"trace_id": trace_id, **others})
                traces.setdefault(trace_id, (head, []))[1].append(waiting.tell())
                waiting.write(json.dumps(span).encode() + b"\n")
        if waiting is not None:
            for head, offsets in traces.values():
                spans = list(_read_back(waiting, offsets))
                yield Record(head.place, head.cells | {"spans": spans})


def _read_back(file: IO[bytes], offsets: list[int]) -> Iterator[Any]:
    for offset in offsets:
        file.seek(offset)
        yield json.loads(file.readline())


def _spans_in(cells: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The spans of a row, and what else it says about their traces."""
    if "attributes" in cells and "spans" not in cells and _trace_id(cells):
        return ([cells] if any(key in cells for key in _SPAN_MARKS) else []), {}
    if cells.keys().isdisjoint(_BATCHES):
        return [], {}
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
