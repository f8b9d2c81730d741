"""Rows from Parquet, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from misstep.core.errors import InputError
from misstep.formats.containers.packed import is_packed, unpack
from misstep.formats.containers.record import Record, unread
from misstep.formats.values import to_plain

_BATCH_ROWS = 128
_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError)


def read_parquet(file: Path | IO[bytes], name: str) -> Iterator[Record]:
    try:
        # Without a buffer size a whole row group is loaded, and many files are one row group.
        parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    except _FAILURES as error:
        raise InputError(f"cannot read {name} as Parquet: {_first_line(error)}") from error
    with parquet:
        end = 0
        for group in range(parquet.num_row_groups):
            done, end = end, end + parquet.metadata.row_group(group).num_rows
            try:
                for batch in parquet.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                    for values in zip(*map(_to_list, batch.columns), strict=True):
                        done += 1
                        row = dict(zip(batch.schema.names, values, strict=True))
                        yield _record(f"{name}, row {done}", row)
            except _FAILURES as error:
                for number in range(done + 1, end + 1):
                    yield unread(f"{name}, row {number}", f"damaged Parquet: {_first_line(error)}")


def _record(place: str, row: dict[str, Any]) -> Record:
    try:
        if is_packed(row):
            return Record(place, to_plain(unpack(row)))
        return Record(place, to_plain(row), is_padded=True)
    except InputError as error:
        return unread(place, str(error))


def _to_list(column: Any) -> list[Any]:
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
