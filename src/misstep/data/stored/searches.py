"""Reading search files: JSON Lines with one row for each problem. See docs/reference/search.md."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError
from misstep.data.stored.files import check_version, read_stored
from misstep.data.stored.scored import is_scored

FORMAT_VERSION = 1


def read_searched(path: str | Path) -> Iterator[dict[str, Any]]:
    """The rows of a search file, error rows included. Any other row raises InputError."""
    return (row for _, row in _read(path, allows_scored=False))


def read_results(path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The places and rows of a scored file or a search file. A pipe cannot be tried as each."""
    return _read(path, allows_scored=True)


def is_searched(cells: Mapping[str, Any]) -> bool:
    return "format_version" in cells and "searched_by" in cells


def _read(path: str | Path, *, allows_scored: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    return read_stored(path, lambda cells: _validated(cells, allows_scored))


def _validated(cells: Mapping[str, Any], allows_scored: bool) -> dict[str, Any]:
    from misstep.data.stored import (
        scored_schema,
        search_schema,  # pydantic is slow to import
    )

    if not is_searched(cells) and not (is_scored(cells) and (allows_scored or "error" in cells)):
        raise InputError(
            "this is not a scored row or a search row; "
            "run `misstep score` or `misstep search` first"
            if allows_scored
            else "this is not a search row; run `misstep search` on the problems first"
        )
    check_version(cells, FORMAT_VERSION)
    if is_searched(cells) and "error" not in cells:
        return search_schema.validated(cells)
    return scored_schema.validated(cells)
