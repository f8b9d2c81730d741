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
from urllib.parse import quote

from misstep.app.api.results import Result
from misstep.core import Example, InputError, Trace, TraceId, setting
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
from misstep.data.containers import LINK_SUFFIX, SPOOL_NAME, SPOOL_SUFFIX, spool
from misstep.data.runner import Item, Reader, expand_folders, read_items, writing
from misstep.data.stored import row_of_trace, unscored_row

if TYPE_CHECKING:
    from misstep.core import Setting

_NAME = "the input"
_FRAME_ROWS = 1_000
_NARROW_FLOATS = ("float16", "float32")
"""These are widened through their text, or the reference 0.1 would become 0.10000000149."""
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


def items_of(
    source: Any, options: ReadOptions, limit: int | None, read: Reader = read_examples
) -> Iterator[Item]:
    """The input's items. The first is read now, so that a wrong input fails at the call."""
    rows = iter([source]) if isinstance(source, str | os.PathLike) else rows_of(source)
    if not (first := list(islice(rows, 1))):
        return iter(())
    rows = chain(first, rows)
    if isinstance(first[0], str | os.PathLike):
        return read_items(expand_folders(list(map(_as_path, rows))), options, limit, read)
    records = _records(source, rows, SPOOL_NAME)
    return read_items([Path(_NAME)], options, limit, lambda *a, **k: read(*a, **k, records=records))  # type: ignore[call-arg]


class InputFiles:
    """A job's inputs as paths: the user's own, and files in `folder` for rows from memory.

    Those are written only by `fill`, so that a wrong setting uses up no generator.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[tuple[Any, str, Path]] = []

    def paths(self, source: Any, field: "Setting") -> Path | list[Path]:
        """The value for one setting. A list gives several inputs, and a dict names them."""
        folder, is_named = self._folder / field.name, isinstance(source, Mapping)
        with writing(_temporary_file()):
            folder.mkdir()
            files = [self._path(one, name, folder, is_named) for name, one in _inputs_in(source)]
        if not field.is_list and len(files) != 1:
            raise InputError(f"{setting(field.name)} takes one input, not {len(files)}")
        return files if field.is_list else files[0]

    def _path(self, source: Any, name: str, folder: Path, is_named: bool) -> Path:
        # A result goes as its file, where it has one, so that the job cannot write over it.
        is_path = isinstance(source, str | os.PathLike)
        path = _as_path(source) if is_path else getattr(source, "_location", None)
        stem = quote(name, safe=" ") or SPOOL_NAME
        if path is None:
            self._waiting.append((source, name, file := folder / (stem + SPOOL_SUFFIX)))
            return file
        if not is_named:
            return path
        if len(files := expand_folders([path])) > 1:
            raise InputError(f"{name!r} can name one input, but {path} holds {len(files)} files")
        (link := folder / (stem + LINK_SUFFIX)).symlink_to(files[0].absolute())
        return link

    def fill(self) -> None:
        for source, name, file in self._waiting:
            with own_errors(rows_of(source)) as rows, writing(_temporary_file()):
                spool(_records(source, map(_refuse_path, rows), name), file)


def _temporary_file() -> str:
    return f"a file in {tempfile.gettempdir()}"


def _refuse_path(row: Any) -> Any:
    if isinstance(row, os.PathLike):
        raise InputError(f"{row} is among rows; give paths in a list of their own")
    return row


class _SourceFailed(Exception):
    pass


@contextmanager
def own_errors(rows: Iterator[Any]) -> Iterator[Iterator[Any]]:
    """`rows`, for a block that writes them, and must not take their OSError for its own."""

    def guarded() -> Iterator[Any]:
        try:
            yield from rows
        except OSError as error:
            raise _SourceFailed(error) from None

    try:
        yield guarded()
    except _SourceFailed as failed:
        raise failed.args[0] from None


def _is_input(thing: Any) -> bool:
    """Whether a dict's value is an input. A text that names no file is a cell of a row."""
    is_path = isinstance(thing, str) and os.path.exists(os.path.expanduser(thing))  # noqa: PTH110, PTH111
    return is_path or isinstance(thing, os.PathLike) or _is_table(thing)


def _inputs_in(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping) and source and all(map(_is_input, source.values())):
        return [(str(name), one) for name, one in source.items()]
    is_list = isinstance(source, list | tuple) and source
    if is_list and (isinstance(source[0], str | os.PathLike) or _is_table(source[0])):
        names = (f"{SPOOL_NAME}-{number}" for number in count(1))
        return list(zip(names, source, strict=False))
    return [(SPOOL_NAME, source)]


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
        f"{name}, " * (name != SPOOL_NAME),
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
        odd = next((key for key, one in source.items() if not _is_input(one)), None)
        cause = f", whose {odd!r} is neither rows nor an existing path" * (odd is not None)
        raise InputError(
            f"give {_TAKEN}, not a dict{cause}. One row goes in a list, and a dict of columns in "
            "pandas.DataFrame"
        )
    if isinstance(source, Result | Example | Trace):
        return iter([source])
    if not isinstance(source, Iterable) or isinstance(source, str | bytes):
        raise InputError(f"give {_TAKEN}, not {type(source).__name__}")
    return _dataset_rows(source) if hasattr(source, "with_format") else iter(source)


def _dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """The rows as Python values. A transform is the user's own, and so it stays."""
    has_transform = getattr(dataset, "format", {}).get("type") == "custom"
    rows: Iterator[dict[str, Any]] = iter(dataset if has_transform else dataset.with_format(None))
    kinds = {name: getattr(one, "dtype", None) for name, one in (dataset.features or {}).items()}
    narrow = {name: kind for name, kind in kinds.items() if kind in _NARROW_FLOATS}
    if has_transform or not narrow:
        return rows
    import numpy

    return (
        row
        | {k: numpy.dtype(kind).type(row[k]) for k, kind in narrow.items() if row[k] is not None}
        for row in rows
    )


def _frame_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    """A named index, as `set_index("id")` leaves, counts as a column."""
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise InputError(f"the frame has more than one column {twice[0]!r}")
    if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(named)
    narrow = [name for name, kind in frame.dtypes.items() if str(kind).lower() in _NARROW_FLOATS]
    for start in range(0, len(frame), _FRAME_ROWS):
        part = frame.iloc[start : start + _FRAME_ROWS]
        rows = part.to_dict("records")
        for name in narrow:  # which `to_dict` has widened
            for row, value in zip(rows, part[name].array, strict=True):
                row[name] = value
        yield from rows


def _record(row: Any, number: int, place: str, is_arrow: bool) -> Record:
    if hasattr(row, "_asdict") or hasattr(row, "iloc"):  # a named tuple, or a frame's row
        row = row._asdict() if hasattr(row, "_asdict") else row.to_dict()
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
    if str(getattr(value, "dtype", "")) in _NARROW_FLOATS:
        return plain(value.astype(str).astype(float), depth)
    if hasattr(value, "tolist"):
        return plain(value.tolist(), depth + 1)
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"), depth + 1)
    return to_plain(value)
