"""Writing scored rows back in the layout that they were read from."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError
from misstep.formats.containers.writing import write_rows
from misstep.formats.source import original_row


def write_originals(rows: Iterable[Mapping[str, Any]], out: Path | None) -> None:
    """Write in the container that `out`'s extension names, or JSON Lines to standard output."""
    write_rows(restore(rows), out)


def restore(rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The input rows. Neighbours that came from one pool become one row again."""
    pool: dict[str, Any] | None = None
    last: Mapping[str, Any] = {}
    for row in rows:
        original, source = original_row(row), row.get("source") or {}
        if pool is not None and _continues(pool, last, original, source):
            pool = _add_member(pool, original, source["pool"]["lists"])
            for path in source["pool"].get("paths", ()):
                _list_at(pool, path).extend(_list_at(original, path))
        else:
            if pool is not None:
                yield pool
            pool = copy.deepcopy(original) if source.get("pool") else None
            if pool is None:
                yield original
        last = source
    if pool is not None:
        yield pool


def _continues(
    pool: dict[str, Any], last: Mapping[str, Any], member: dict[str, Any], source: Mapping[str, Any]
) -> bool:
    """Row numbers repeat where scored files were joined, so the shared cells must agree too."""
    if not source.get("pool") or source["row"] != last["row"]:
        return False
    lists = source["pool"]["lists"]
    own = [*lists, *(path[0] for path in source["pool"].get("paths", ()))]
    return (
        source["pool"]["index"] != last["pool"]["index"]
        and lists == last["pool"]["lists"]
        and all(pool.get(name, value) == value for name, value in member.items() if name not in own)
    )


def _list_at(cells: Any, path: list[str | int]) -> list[Any]:
    try:
        for key in path:
            cells = cells[key]
    except (LookupError, TypeError):
        cells = None
    if not isinstance(cells, list):
        raise InputError("not a valid scored row: source.pool.paths does not fit the row")
    return cells


def _add_member(pool: dict[str, Any], member: dict[str, Any], lists: list[str]) -> dict[str, Any]:
    columns = list(member)
    for position, column in enumerate(columns):
        if column in lists:
            pool.setdefault(column, []).extend(member[column])
        elif column not in pool:
            pool[column] = member[column]
            for later in columns[position + 1 :]:  # keep the original order of the columns
                if later in pool:
                    pool[later] = pool.pop(later)
    return pool
