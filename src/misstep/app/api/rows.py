"""A job's input from Python: paths, rows, a pandas frame or a Hugging Face dataset.

Neither library is imported. Their rows go through the same reader as those of a file.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misstep.app.api.results import Result
from misstep.core import Example, InputError, Trace, TraceId, UsageError, setting
from misstep.data import (
    MAX_NESTING,
    TOO_DEEP,
    ReadOptions,
    Record,
    SourcedExample,
    describe,
    read_examples,
    to_plain,
    unread,
)
from misstep.data.containers import detection
from misstep.data.runner import Item, Reader, expand_folders, read_items, writing
from misstep.data.stored import row_of_trace, unscored_row

if TYPE_CHECKING:
    from misstep.core import Setting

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
    records = _records(source, rows, detection.SPOOL_NAME)
    return read_items([Path(_NAME)], options, limit, lambda *a, **k: read(*a, **k, records=records))  # type: ignore[call-arg]


@contextmanager
def as_files(source: Any, field: "Setting") -> Iterator[Path | list[Path]]:
    """The value of a config's input: its paths, and a temporary file for rows that are not one.

    Where the job takes several inputs, a list gives them, and a dict gives them with names.
    """
    with tempfile.TemporaryDirectory(prefix="misstep-") as folder:
        is_named = isinstance(source, Mapping)
        files = [_file(one, name, Path(folder), is_named) for name, one in _inputs_in(source)]
        if not field.is_list and len(files) != 1:
            raise InputError(f"{setting(field.name)} takes one input, not {len(files)}")
        yield files if field.is_list else files[0]


def _file(source: Any, name: str, folder: Path, is_named: bool) -> Path:
    if not name or Path(name).name != name:
        raise InputError(f"{name!r} cannot name an input, since it could not name a file")
    # A result goes as its file, where it has one, so that the job cannot write over it.
    is_path = isinstance(source, str | os.PathLike)
    path = _as_path(source) if is_path else getattr(source, "_location", None)
    if path is not None and not (is_named and path.is_file()):
        return path
    with writing(f"a file in {tempfile.gettempdir()}"):
        if path is None:
            file = folder / (name + detection.SPOOL_SUFFIX)
            detection.spool(_records(source, rows_of(source), name), file)
        else:
            (file := folder / (name + detection.LINK_SUFFIX)).symlink_to(path.absolute())
    return file


def _is_input(thing: Any) -> bool:
    """Whether a dict's value is an input. A text that names no file is a cell of a row."""
    is_path = isinstance(thing, str) and os.path.exists(os.path.expanduser(thing))  # noqa: PTH110, PTH111
    return is_path or isinstance(thing, os.PathLike) or _is_table(thing)


def _inputs_in(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping) and source and all(map(_is_input, source.values())):
        return [(str(name), one) for name, one in source.items()]
    if isinstance(source, Iterator):
        first = list(islice(source, 1))
        source = chain(first, source)
        if first and isinstance(first[0], str | os.PathLike):  # as from `Path.glob`
            source = list(source)
    is_list = isinstance(source, list | tuple) and source
    if is_list and (isinstance(source[0], str | os.PathLike) or _is_table(source[0])):
        names = (f"{detection.SPOOL_NAME}-{number}" for number in count(1))
        return list(zip(names, source, strict=False))
    return [(detection.SPOOL_NAME, source)]


def _is_table(thing: Any) -> bool:
    """Whether it holds rows, as opposed to being one, or one of a row's cells."""
    if isinstance(thing, list | tuple):
        first = thing[0] if thing else None
        is_row = isinstance(first, Mapping) and "role" not in first
        return is_row or isinstance(first, Result | Example | Trace)
    is_one = isinstance(thing, str | bytes | Mapping | Result) or hasattr(thing, "dtype")
    return isinstance(thing, Iterable) and not is_one


def _records(source: Any, rows: Iterable[Any], name: str) -> Iterator[Record]:
    is_arrow, prefix = (
        hasattr(source, "with_format"),
        f"{name}, " * (name != detection.SPOOL_NAME),
    )
    for number, row in enumerate(rows):
        yield _record(row, number, f"{prefix}row {number + 1}", is_arrow)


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
        raise InputError(
            f"give {_TAKEN}; one row goes in a list, and a path in a dict of inputs must exist"
        )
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


def _record(row: Any, number: int, place: str, is_arrow: bool) -> Record:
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
    if depth >= MAX_NESTING:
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
