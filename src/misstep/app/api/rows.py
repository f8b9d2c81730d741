"""A job's input from Python: paths, rows, a pandas frame or a Hugging Face dataset.

Neither library is imported. Their rows go through the same reader as those of a file.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from misstep.app.api.results import Result
from misstep.core.errors import InputError, UsageError
from misstep.core.trace import Example, Trace, TraceId
from misstep.data import limits
from misstep.data.containers.record import Record, unread
from misstep.data.reader import read_examples
from misstep.data.records import ReadOptions, SourcedExample
from misstep.data.runner.inputs import Item, Reader, read_items
from misstep.data.runner.paths import expand_folders
from misstep.data.stored.scored import row_of_trace, unscored_row
from misstep.data.values import TOO_DEEP, describe, to_plain

_NAME = "the input"
_FRAME_ROWS = 1_000
_TAKEN = "a path, rows, a pandas frame or a Hugging Face dataset"


@dataclass(frozen=True, slots=True)
class ReadExample(Example):
    """An example that `read` gave, and that can be written back as it came."""

    _read: SourcedExample = field(kw_only=True, compare=False, repr=False)

    @classmethod
    def of(cls, item: SourcedExample) -> "ReadExample":
        return cls(**_parts(item.example), _read=item)

    @property
    def id(self) -> TraceId:
        return self.trace.id

    @property
    def error(self) -> None:
        """As a bad row has one."""


def _parts(example: Example) -> dict[str, Any]:
    return {part.name: getattr(example, part.name) for part in fields(Example)}


def stored_row(thing: object, number: int) -> Mapping[str, Any] | None:
    """A result, an example or a trace as a scored row. None for anything else."""
    if isinstance(thing, Result):
        return thing._row
    if isinstance(thing, Trace):
        return row_of_trace(replace(thing, id=number) if thing.id == "" else thing)
    if not isinstance(thing, Example):
        return None
    if isinstance(thing, ReadExample) and _parts(thing) == _parts(thing._read.example):
        return unscored_row(thing) | {"source": dict(thing._read.source)}
    if thing.trace.id == "":
        thing = replace(thing, trace=replace(thing.trace, id=number))
    return unscored_row(thing, number)


def read_options(keywords: Mapping[str, Any]) -> ReadOptions:
    known = [option.name for option in fields(ReadOptions)]
    if unknown := keywords.keys() - set(known):
        raise UsageError(
            f"unknown keyword {min(unknown)!r}; those for reading are {', '.join(known)}"
        )
    return ReadOptions(**keywords)


def items_of(
    source: Any, options: ReadOptions, limit: int | None, read: Reader = read_examples
) -> Iterator[Item]:
    """The first is read now, so that a wrong input fails at the call and not in a later loop."""
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise UsageError(f"limit must be a whole number from 0, not {limit!r}")
    rows = iter([source]) if isinstance(source, str | os.PathLike) else rows_of(source)
    if not (first := list(islice(rows, 1))):
        return iter(())
    rows = chain(first, rows)
    if isinstance(first[0], str | os.PathLike):
        return read_items(expand_folders(list(map(_as_path, rows))), options, limit, read)
    is_arrow = hasattr(source, "with_format")
    records = (_record(row, number, is_arrow) for number, row in enumerate(rows))
    return read_items([Path(_NAME)], options, limit, lambda *a, **k: read(*a, **k, records=records))  # type: ignore[call-arg]


def _as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or "\n" in os.fspath(given):
        raise InputError(
            f"{describe(given)} is not a path; give {_TAKEN}. A row is a dict, such as "
            '{"problem": ..., "solution": ...}'
        )
    return Path(given).expanduser()


def rows_of(source: Any) -> Iterator[Any]:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _frame_rows(source)
    if isinstance(source, Mapping):
        if hasattr(source, "with_format"):
            raise InputError(f"choose one split of the dataset: {', '.join(map(str, source))}")
        raise InputError(f"give {_TAKEN}; one row goes in a list")
    if isinstance(source, Result | Example | Trace):
        return iter([source])
    if not isinstance(source, Iterable) or isinstance(source, str | bytes):
        raise InputError(f"give {_TAKEN}, not {type(source).__name__}")
    return iter(source.with_format(None) if hasattr(source, "with_format") else source)


def _frame_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    """A named index, as `set_index("id")` leaves, counts as a column."""
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise InputError(f"the frame has more than one column {twice[0]!r}")
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    for start in range(0, len(frame), _FRAME_ROWS):
        yield from frame.iloc[start : start + _FRAME_ROWS].to_dict("records")


def _record(row: Any, number: int, is_arrow: bool) -> Record:
    place = f"row {number + 1}"
    try:
        cells = plain(row if isinstance(row, dict) else stored_row(row, number) or row)
    except InputError as error:
        return unread(place, str(error))
    if isinstance(cells, list) and cells and isinstance(cells[0], dict) and "role" in cells[0]:
        cells = {"messages": cells}
    if not isinstance(cells, dict):
        text = "" if cells is None else str(cells)
        return unread(place, f"a row must be a dict, but this is {describe(cells)}", text)
    # A frame that came from Parquet holds its lists as arrays, and is padded as Parquet is.
    has_arrays = isinstance(row, dict) and any(getattr(v, "ndim", 0) for v in row.values())
    return Record(place, cells, is_padded=is_arrow or has_arrays)


def plain(value: Any, depth: int = 0) -> Any:
    """A copy as JSON would hold it, also of arrays, pandas' nulls and an SDK's messages."""
    if type(value) in (str, int, float, bool) or value is None:
        return to_plain(value)
    if depth >= limits.NESTING:
        raise InputError(TOO_DEEP)
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {to_plain(str(key)): plain(item, depth + 1) for key, item in value.items()}
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if hasattr(value, "tolist"):
        return plain(value.tolist(), depth + 1)
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"), depth + 1)
    return to_plain(value)
