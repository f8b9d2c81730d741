"""Reading back the files that Misstep wrote, whose rows carry a format version."""

import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from misstep.core import InputError
from misstep.data.containers.detection import name_of, read_records, suffix_of
from misstep.data.layouts.names import KnownColumns
from misstep.data.records import ReadOptions
from misstep.data.values import describe

_Validated = TypeVar("_Validated")


def read_stored(
    path: str | Path, read: Callable[[Mapping[str, Any]], dict[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place, and what `read` makes of it. An InputError is given its place."""
    is_empty = True
    for record in read_records(path, KnownColumns(ReadOptions())):
        is_empty = False
        try:
            if record.error:
                raise InputError(record.error)
            row = read(record.cells)
        except InputError as error:
            raise InputError(f"{record.place}: {error}") from None
        yield record.place, row
    if is_empty:
        raise InputError(f"{name_of(path)} has no rows")


def holds_scores(path: Path) -> bool:
    """Whether a JSON file begins with a row of scores for steps, and with no steps."""
    if suffix_of(path) not in (".jsonl", ".ndjson", ".json") or not path.is_file():
        return False
    known = KnownColumns(ReadOptions())
    try:
        first = next(read_records(path, known), None)
    except InputError:
        return False
    cells = first.cells if first else {}
    others = [value for name, value in cells.items() if name not in ("scores", "step_labels")]
    are_short = all(not isinstance(v, list | dict) and len(str(v)) < 100 for v in others)
    has_id = "id" in cells or "query_index" in cells
    return has_id and len(others) < len(cells) and are_short and not known.has_solution(cells)


def check_version(cells: Mapping[str, Any], known: int) -> None:
    if not isinstance(version := cells["format_version"], int | float):
        raise InputError(f"format_version must be the number {known}, but is {describe(version)}")
    if version != known:
        raise InputError(
            f"format version {describe(version)} is not known to this release, "
            f"which reads version {known}; upgrade misstep"
        )


def validate_mended(
    validate: Callable[[Any], _Validated], row: Mapping[str, Any]
) -> tuple[_Validated, Mapping[str, Any]]:
    """What pydantic's `validate` gives, and the row with 2 for 2.0 and true for 1.0 where needed.

    A data frame makes floats of a column with gaps, and stored rows may have been through one.
    """
    try:
        return validate(row), row
    except ValidationError as error:
        faults = error.errors()
    mended = copy.deepcopy(dict(row))
    for fault in faults:
        value, wanted = fault["input"], fault["type"]
        if wanted == "int_type" and isinstance(value, float) and _is_exactly_whole(value):
            _put(mended, fault["loc"], int(value))
        elif wanted == "bool_type" and isinstance(value, float) and value in (0, 1):
            _put(mended, fault["loc"], bool(value))
    return validate(mended), mended


def _is_exactly_whole(value: float) -> bool:
    return value.is_integer() and abs(value) < 2**53


def _put(holder: Any, path: tuple[int | str, ...], value: object) -> None:
    """The path may go on past the value, to name a member of a union."""
    for key in path:
        if not isinstance(holder[key], dict | list):
            holder[key] = value
            return
        holder = holder[key]
