"""The files of a report, which must be all scored files or all search files."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from misstep.core.errors import InputError
from misstep.data.stored.searches import is_searched, read_results

_Row: TypeAlias = dict[str, Any]


class Sources(NamedTuple):
    are_searches: bool
    rows: dict[str, Iterator[_Row]]


def open_sources(files: Mapping[str, Path]) -> Sources:
    """The first row that is no error row decides. Each file is read once, so pipes work."""
    streams = {name: read_results(path) for name, path in files.items()}
    for name, stream in streams.items():
        seen = []
        for place, row in stream:
            seen.append((place, row))
            if "error" not in row:
                streams[name] = chain(seen, stream)
                kind = is_searched(row)
                return Sources(kind, {n: _only(kind, s, place) for n, s in streams.items()})
        streams[name] = iter(seen)
    return Sources(False, {name: (row for _, row in rows) for name, rows in streams.items()})


def _only(searches: bool, rows: Iterable[tuple[str, _Row]], first: str) -> Iterator[_Row]:
    for place, row in rows:
        if "error" not in row and is_searched(row) != searches:
            one, other = ("score", "search") if searches else ("search", "score")
            raise InputError(
                f"{place} is from `misstep {one}` but {first} is from `misstep {other}`; "
                "a report holds one kind, so make one for each"
            )
        yield row
