"""The rows of one problem: the key that they share, and gathering them on disk.

Rows wait in SQLite, which sorts them on disk, so memory stays flat. They are pickled, which is
several times faster than JSON, and only the run that wrote them reads them.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from misstep.core import OutputError, Trace, prompt_key, text_key
from misstep.data.reader import example_from_row
from misstep.data.stored.searches import is_searched
from misstep.data.stored.source import stored_trace

Row: TypeAlias = dict[str, Any]
_Row = TypeVar("_Row", bound=Mapping[str, Any])


def passages_of(row: Mapping[str, Any]) -> Sequence[str]:
    """The passages of a scored row, or of a search row, which has them among its input's fields."""
    return (
        example_from_row(row["input"]).trace.passages
        if is_searched(row)
        else row.get("passages", ())
    )


def prompt_of(row: Mapping[str, Any]) -> Trace:
    """What the policy was given for a scored row or a search row, as a trace with no steps."""
    return stored_trace({**row, "steps": (), "passages": passages_of(row)})


def group_key(row: Mapping[str, Any], number: int) -> str:
    """The key that the scored rows of one group share.

    A row with no problem is grouped only with its pool. `number` is its place in its file.
    """
    if row["problem"].strip():
        return prompt_key(prompt_of(row))
    source = row.get("source") or {}
    pool = source.get("pool") and [source["row"], str(row["id"]).rpartition("/")[0]]
    return prompt_key(prompt_of(row), pool or number)


_GROUPS = "SELECT key, count(*) FROM rows GROUP BY key ORDER BY min(position)"
_MEMBERS = "SELECT position, row FROM rows WHERE key = ? ORDER BY position"


class RowGroup(NamedTuple):
    key: str | None
    """None for a row that stands alone."""
    size: int
    members: Iterator[tuple[int, Row]]
    """Each row after its position in the input, in that order. They are read as asked for."""


@dataclass(frozen=True, slots=True)
class Groups:
    """Groups in the order of their first rows. They can be gone through more than once."""

    _database: sqlite3.Connection

    def __iter__(self) -> Iterator[RowGroup]:
        for key, size in self._database.execute(_GROUPS):
            yield RowGroup(key if isinstance(key, str) else None, size, self._members(key))

    def _members(self, key: str | int) -> Iterator[tuple[int, Row]]:
        for position, row in self._database.execute(_MEMBERS, (key,)):
            yield position, pickle.loads(row)


@contextmanager
def group_by(
    rows: Iterable[_Row], key: Callable[[_Row, int], str | None] = group_key
) -> Iterator[Groups]:
    """The rows in groups, wherever they stand. All are read on entry.

    `key` is given each row and its position. A row whose key is None stands alone.
    """
    with _database() as database:
        _fill(database, ((n, key(row, n), pickle.dumps(row)) for n, row in enumerate(rows)))
        yield Groups(database)


def ungrouped(members: Iterable[tuple[int, Row]]) -> Iterator[Row]:
    """The rows by their positions, which undoes `group_by`. None comes before all are read."""
    with _database() as database:
        _fill(database, ((position, None, pickle.dumps(row)) for position, row in members))
        for (row,) in database.execute("SELECT row FROM rows ORDER BY position"):
            yield pickle.loads(row)


@dataclass(frozen=True, slots=True)
class GroupedFile:
    """Bytes grouped by problem, in a named file that another process can read."""

    path: Path

    def fill(self, rows: Iterable[tuple[str | None, bytes]]) -> int:
        """Store pairs of a problem's text and a row, and count them. Rows with none stand alone."""
        keyed = (
            (position, text_key(problem.lower()) if problem else None, row)
            for position, (problem, row) in enumerate(rows)
        )
        with _database(self.path) as database:
            return _fill(database, keyed)

    def rows(self) -> Iterator[bytes]:
        with _database(self.path) as database:
            for key, _ in database.execute(_GROUPS):
                yield from (row for _, row in database.execute(_MEMBERS, (key,)))

    def cuts(self, size: int, *, max_rows: float = float("inf")) -> Iterator[int]:
        """The lengths of runs of `rows`: as many whole problems as fit in `size`, or a larger one.

        Only a problem of more than `max_rows` rows is divided.
        """
        length = 0
        with _database(self.path) as database:
            for _, rows in database.execute(_GROUPS):
                if length and length + rows > size:
                    yield length
                    length = 0
                length += rows
                while length > max_rows:
                    yield int(max_rows)
                    length -= int(max_rows)
        if length:
            yield length


def _fill(database: sqlite3.Connection, rows: Iterable[tuple[int, str | None, bytes]]) -> int:
    with database:
        database.execute("CREATE TABLE rows (position INTEGER PRIMARY KEY, key, row)")
        insert = "INSERT INTO rows VALUES (?, ?, ?)"
        keyed = ((position, position if key is None else key, row) for position, key, row in rows)
        count = database.executemany(insert, keyed).rowcount
        database.execute("CREATE INDEX by_key ON rows (key)")
    return max(count, 0)


@contextmanager
def _database(path: Path | None = None) -> Iterator[sqlite3.Connection]:
    """With no path, a temporary file that is gone even if the process is killed."""
    # No locks, which network disks often lack: nobody reads before the writing is over.
    address = "" if path is None else f"{path.absolute().as_uri()}?nolock=1"
    try:
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("PRAGMA synchronous = OFF")
            yield database
    except sqlite3.OperationalError as error:
        name = path or "a temporary file (TMPDIR names its folder)"
        raise OutputError(f"cannot write {name}: {error}") from error
