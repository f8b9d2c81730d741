"""Reading back the files that Misstep wrote, whose rows carry a format version."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError
from misstep.data.containers.detection import name_of, read_records, suffix_of
from misstep.data.layouts.names import KnownColumns
from misstep.data.records import ReadOptions
from misstep.data.values import describe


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
