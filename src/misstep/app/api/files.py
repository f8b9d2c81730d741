"""`misstep.read` and `misstep.write`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.app.api.results import Result, result_of
from misstep.core import InputError, UsageError

if TYPE_CHECKING:
    from misstep.data import ReadOptions, Record

Source: TypeAlias = str | os.PathLike[str] | Iterable[Any]


def read(source: Source, *, limit: int | None = None, **reading: Any) -> Iterator[Any]:
    """The examples of an input in order, or the results if it is scored. It streams.

    A bad row comes in its place, as a `Result` with an `error`.

    Args:
        source: A file, a folder or a list of them; rows; a pandas frame; a Hugging Face dataset.
        limit: The most traces to read.
        **reading: The command's options for reading, such as `solution_column` and `split`.

    Raises:
        MisstepError: If the input cannot be opened, or none of its rows can be read.
    """
    from misstep.app.api.rows import items_of
    from misstep.data import ReadConfig

    config = ReadConfig(limit=limit, **reading)
    return items_of(source, config.read_options(), config.limit, _read_one)


def _read_one(
    path: Path, options: ReadOptions, *, id_prefix: str, records: Iterator[Record] | None = None
) -> Iterator[Any]:
    from misstep.app.api.rows import ReadExample
    from misstep.data import BadRow, read_examples
    from misstep.data.containers import read_records
    from misstep.data.layouts import KnownColumns
    from misstep.data.stored import error_row

    if records is None:
        records = read_records(path, KnownColumns(options), options.encoding)
    head = []
    for record in records:  # the first whole row tells whether the file is scored
        head.append(record)
        if record.error is None:
            break
    records = chain(head, records)
    if head and _has_verdicts(head[-1].cells):
        yield from (_stored_result(record, number) for number, record in enumerate(records))
        return
    for item in read_examples(path, options, id_prefix=id_prefix, records=records):
        yield result_of(error_row(item)) if isinstance(item, BadRow) else ReadExample.of(item)


def _has_verdicts(cells: Mapping[str, Any]) -> bool:
    from misstep.data.stored import is_scored, is_unscored

    return is_scored(cells) and not is_unscored(cells)


def _stored_result(record: Record, number: int) -> Result:
    from misstep.data import BadRow
    from misstep.data.stored import error_row, validated_row

    try:
        if record.error or not _has_verdicts(record.cells):
            raise InputError(record.error or "this row is not scored, though those before it are")
        return result_of(validated_row(record.cells))
    except InputError as error:
        return result_of(error_row(BadRow(number, record.place, str(error), record.cells)))


def write(rows: Iterable[Any], path: str | os.PathLike[str]) -> int:
    """Write a file, which is replaced only if all goes well, and return how many were given.

    Results make a scored file, as JSON Lines or Parquet. Examples go back into the layout that
    they were read from. They, plain rows, a frame or a dataset may also be written as CSV or JSON.

    Raises:
        MisstepError: If the file cannot be written, or results are mixed with other rows.
    """
    from misstep.app.api.rows import own_errors, rows_of
    from misstep.core import names_folder
    from misstep.data.containers import suffix_of, write_rows, write_stored
    from misstep.data.runner import check_outputs

    if not isinstance(path, str | os.PathLike):
        raise UsageError("give the rows first and then the path: write(rows, path)")
    if names_folder(os.fspath(path)):
        raise UsageError(f"cannot write {path}: it names a folder, but one file is written here")
    out, given, count = Path(path).expanduser(), rows_of(rows), 0
    check_outputs({"the output": out}, protected=[])
    if suffix_of(out) in (".xlsx", ".html") or out.name.lower().endswith(".parquet.gz"):
        raise UsageError(f"cannot write {out}: end the name in .jsonl, .parquet, .json or .csv")
    head = []
    for thing in given:  # a bad row goes with either kind
        head.append(thing)
        if not _is_bad(thing):
            break
    is_scored = bool(head) and _is_scored(head[-1])
    if is_scored and suffix_of(out) in (".csv", ".tsv"):
        raise UsageError(
            f"cannot write {out}: a scored file is JSON Lines or Parquet. "
            "For a table, use misstep.to_frame(results).to_csv(...)"
        )

    def checked(rest: Iterator[Any]) -> Iterator[Any]:
        nonlocal count
        for count, thing in enumerate(chain(head, rest), 1):
            if _is_scored(thing) != is_scored and not _is_bad(thing):
                raise InputError(f"row {count}: results and other rows cannot share a file")
            yield thing

    with own_errors(given) as rest:
        if is_scored:
            write_stored(map(_cells, checked(rest)), out)
        else:
            write_rows(_originals(checked(rest)), out)
    return count


def _is_bad(thing: object) -> bool:
    return isinstance(thing, Result) and thing.error is not None


def _is_scored(thing: object) -> bool:
    return isinstance(thing, Result) or (isinstance(thing, Mapping) and _has_verdicts(thing))


def _cells(thing: object) -> Mapping[str, Any]:
    from misstep.app.api.rows import plain

    if isinstance(thing, Result):
        return thing._row
    if not isinstance(thing, Mapping):
        raise InputError(
            f"a row must be a result, an example or a dict, not {type(thing).__name__}"
        )
    return dict(plain(thing))


def _originals(things: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    from misstep.app.api.rows import stored_row
    from misstep.data.stored import restore

    # To `restore`, a row with an error is its `input` and nothing more.
    return restore(
        stored_row(thing, number) or {"error": "", "input": _cells(thing)}
        for number, thing in enumerate(things)
    )
