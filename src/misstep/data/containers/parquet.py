"""Reading and writing Parquet, a batch at a time."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from misstep.core import InputError
from misstep.data.containers.shards import is_packed, unpack
from misstep.data.records import Record, unread
from misstep.data.values import to_plain

_BATCH_ROWS = 128
_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError)


def read_parquet(file: Path | IO[bytes], name: str) -> Iterator[Record]:
    """The records of a Parquet file. Each row of a damaged row group is a record with an error."""
    try:
        # Without a buffer size a whole row group is loaded, and many files are one row group.
        parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    except _FAILURES as error:
        raise InputError(f"cannot read {name} as Parquet: {_first_line(error)}") from error
    with parquet:
        end, columns = 0, parquet.schema_arrow.names
        make_record = partial(_record, packed=is_packed(columns))
        if not is_packed(columns) and all(map(_is_plain, parquet.schema_arrow.types)):
            make_record = partial(Record, is_padded=True)
        for group in range(parquet.num_row_groups):
            done, end = end, end + parquet.metadata.row_group(group).num_rows
            try:
                for batch in parquet.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                    for values in zip(*map(_to_list, batch.columns), strict=True):
                        done += 1
                        row = dict(zip(columns, values, strict=True))
                        yield make_record(f"{name}, row {done}", row)
            except _FAILURES as error:
                for number in range(done + 1, end + 1):
                    yield unread(f"{name}, row {number}", f"damaged Parquet: {_first_line(error)}")


def _is_plain(kind: Any) -> bool:
    """Whether `to_plain` would leave the values of this type as they are: Arrow's text is UTF-8."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = kind.value_type
    tests = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _record(place: str, row: dict[str, Any], *, packed: bool) -> Record:
    try:
        return Record(place, to_plain(unpack(row) if packed else row), is_padded=not packed)
    except InputError as error:
        return unread(place, str(error))


def _to_list(column: Any) -> list[Any]:
    if pa.types.is_float32(column.type):  # through its text, or 0.1 would become 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        # Python's own types cannot hold nanoseconds, or years past 9999.
        return list(column.cast(_times_as_text(column.type)).to_pylist())


def _times_as_text(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _times_as_text(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


_Replay = Callable[[], Iterator[dict[str, Any]]]

_WRITTEN_ROWS = 1_000
_MISFITS = (pa.ArrowException, OverflowError, TypeError)


def write_parquet(columns: list[str], replay: _Replay, file: IO[bytes]) -> None:
    """Write rows as Parquet, in several passes, since a column's type depends on all its values.

    A column whose values share no Parquet type is written as text, with JSON for what is not text.
    """
    types = _column_types(columns, replay)
    schema = pa.schema([(name, types.get(name, pa.string())) for name in columns])
    with pq.ParquetWriter(file, schema) as writer:
        for batch in _batches(replay):
            cells = {
                name: [row.get(name) if name in types else _as_text(row.get(name)) for row in batch]
                for name in columns
            }
            writer.write_table(pa.table(cells, schema=schema))


def _column_types(columns: list[str], replay: _Replay) -> dict[str, Any]:
    types = dict.fromkeys(columns, pa.null())
    for check_only in (False, True):  # a widened type may not hold an earlier value, such as 2**60
        for batch in _batches(replay):
            for name, kind in list(types.items()):
                values = [row.get(name) for row in batch]
                try:
                    found = pa.array(values, kind if check_only else None).type
                    both = [pa.schema([(name, kind)]), pa.schema([(name, found)])]
                    types[name] = pa.unify_schemas(both, promote_options="permissive")[0].type
                except _MISFITS:
                    del types[name]
    return {name: kind for name, kind in types.items() if not _has_empty_struct(kind)}


def _has_empty_struct(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return kind.num_fields == 0 or any(_has_empty_struct(field.type) for field in kind)
    return bool(pa.types.is_list(kind)) and _has_empty_struct(kind.value_type)


def _batches(replay: _Replay) -> Iterator[list[dict[str, Any]]]:
    rows = replay()
    while batch := list(islice(rows, _WRITTEN_ROWS)):
        yield batch


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
