"""Writing rows in the container that a file's extension names."""

import csv
import gzip
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from misstep.core import UNSAFE, OutputError
from misstep.data.containers.detection import suffix_of
from misstep.data.containers.shards import pack
from misstep.data.outputs import atomic_write, standard_output
from misstep.data.values import encode_cell

Rows = Iterable[Mapping[str, Any]]

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_QUICK_ENCODER = msgspec.json.Encoder()
_EXPONENT = re.compile(rb"e[-\d]\d*[,\]}]")


def write_rows(rows: Rows, out: Path | None) -> None:
    """Write rows in the container that `out`'s extension names, or else as JSON Lines.

    With None they go to standard output.
    """
    if out is None:
        (stdout := standard_output()).flush()
        _write_json_lines(rows, stdout.buffer)
        stdout.buffer.flush()
        return
    with open_output(out) as file:
        _WRITERS.get(suffix_of(out), _write_json_lines)(rows, file)


def write_stored(rows: Rows, out: Path | None) -> None:
    """Write rows that have a format version, so that they come back exactly from Parquet too."""
    if out is None or suffix_of(out) != ".parquet":
        write_rows(rows, out)
        return
    with _spooled(rows) as (_, replay):
        write_rows(pack(replay), out)


@contextmanager
def open_output(out: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `out` on success, compressed if the name ends in `.gz`."""
    with atomic_write(out) as file:
        if out.suffix.lower() == ".gz":
            # No name or time in the header, so the same rows give the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield file


def encode_row(row: Mapping[str, Any]) -> bytes:
    """A row as JSON in readable UTF-8, but for what would break a line or act on a terminal."""
    # msgspec would write NaN as null. A scored row has none, and is where the time counts.
    data = _spelt_as_by_python(row) if "trace_sha256" in row else None
    # JSON itself escapes the other controls in ASCII.
    if data is not None and data.isascii() and b"\x7f" not in data:
        return data
    text = _ENCODER.encode(row) if data is None else data.decode()
    if text.isprintable():
        return text.encode()
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _spelt_as_by_python(row: Mapping[str, Any]) -> bytes | None:
    """What `json` would write, from msgspec, which is quicker. None where the two may differ.

    They spell very small and very large floats differently, and msgspec refuses half a surrogate
    pair and subclasses of float. Resuming compares rows by their bytes.
    """
    try:
        data = _QUICK_ENCODER.encode(row)
    except (TypeError, UnicodeEncodeError):
        return None
    if b"0.0000" in data or _EXPONENT.search(data):
        return None
    return msgspec.json.format(data, indent=0)


def _write_json_lines(rows: Rows, file: IO[bytes]) -> None:
    for row in rows:
        file.write(encode_row(row) + b"\n")


def _write_json_array(rows: Rows, file: IO[bytes]) -> None:
    file.write(b"[")
    for number, row in enumerate(rows):
        file.write((b",\n" if number else b"\n") + encode_row(row))
    file.write(b"\n]\n")


@contextmanager
def _spooled(rows: Rows) -> Iterator[tuple[list[str], Callable[[], Iterator[dict[str, Any]]]]]:
    """All column names, and a way to go over the rows again, without holding them in memory."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile() as spool:
        for row in rows:
            columns.update(dict.fromkeys(row))
            line = encode_row(row) + b"\n"
            with _in_temporary_folder(spool):
                spool.write(line)
        with _in_temporary_folder(spool):
            spool.flush()

        def replay() -> Iterator[dict[str, Any]]:
            spool.seek(0)
            return map(json.loads, spool)

        yield list(columns), replay


@contextmanager
def _in_temporary_folder(spool: IO[bytes]) -> Iterator[None]:
    """Or the output's disk would get the blame."""
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            spool.close()  # which tries the write again
        raise OutputError(
            f"cannot write a file in {tempfile.gettempdir()}: {error.strerror or error}; "
            "set TMPDIR to another folder"
        ) from error


def _write_table(rows: Rows, file: IO[bytes], *, delimiter: str) -> None:
    with _spooled(rows) as (columns, replay):
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        table = csv.writer(text, delimiter=delimiter)
        if columns:
            table.writerow(map(encode_cell, columns))
        table.writerows([encode_cell(row.get(column)) for column in columns] for row in replay())
        text.detach()


def _write_parquet(rows: Rows, file: IO[bytes]) -> None:
    from misstep.data.containers.parquet import write_parquet  # slow to import

    with _spooled(rows) as (columns, replay):
        write_parquet(columns, replay, file)


_WRITERS: dict[str, Callable[[Rows, IO[bytes]], None]] = {
    ".json": _write_json_array,
    ".csv": partial(_write_table, delimiter=","),
    ".tsv": partial(_write_table, delimiter="\t"),
    ".parquet": _write_parquet,
}
