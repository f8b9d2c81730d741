"""The rows of one problem: the key that they share, and gathering them on disk."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError
from misstep.data.problems import example_from_row
from misstep.data.stored.searches import is_searched

# Traces of one problem are rivals only if the policy was given the same things for them.


def passages_of(row: Mapping[str, Any]) -> Sequence[str]:
    """Of a scored row or a search row, which keeps them among the fields of its input."""
    return (
        example_from_row(row["input"]).trace.passages
        if is_searched(row)
        else row.get("passages", ())
    )


def tools_and_passages(row: Mapping[str, Any]) -> list[object]:
    """The tools, in any order, and the passages, as part of a key. Empty if there are neither."""
    tools = sorted(json.dumps(tool, sort_keys=True) for tool in row.get("tools") or ())
    passages = [passage.split() for passage in passages_of(row)]
    return [tools, passages] if tools or passages else []


def group_key(row: Mapping[str, Any], number: int) -> bytes:
    """What the scored rows of one group share. One with no problem is grouped only with its pool.

    `number` is the row's place in its file.
    """
    source = row.get("source") or {}
    key: list[object] = [" ".join(row["problem"].split()), source.get("context") or []]
    if not key[0]:
        pool = source.get("pool") and [source["row"], str(row["id"]).rpartition("/")[0]]
        key.append(pool or number)
    key += tools_and_passages(row)
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).digest()


# Rows put in a file and taken out problem by problem, in flat memory.


_PROBLEMS = "SELECT problem, count(*) FROM rows GROUP BY problem ORDER BY min(position)"


@dataclass(frozen=True, slots=True)
class Shelf:
    """Problems come in the order of their first rows, and a problem's rows in their own."""

    path: Path

    def fill(self, rows: Iterable[tuple[str | None, bytes]]) -> int:
        """Each row comes after its problem's text; one without stands alone. Gives their number."""
        keyed = (
            (position, _key(problem) if problem else position, row)
            for position, (problem, row) in enumerate(rows)
        )
        with self._database() as database, database:
            database.execute("CREATE TABLE rows (position INTEGER PRIMARY KEY, problem, row)")
            count = database.executemany("INSERT INTO rows VALUES (?, ?, ?)", keyed).rowcount
            database.execute("CREATE INDEX by_problem ON rows (problem)")
        return max(count, 0)

    def rows(self) -> Iterator[bytes]:
        query = "SELECT row FROM rows WHERE problem = ? ORDER BY position"
        with self._database() as database:
            for problem, _ in database.execute(_PROBLEMS):
                yield from (row for (row,) in database.execute(query, (problem,)))

    def cuts(self, size: int, *, most: float = float("inf")) -> Iterator[int]:
        """The lengths of runs of `rows`: as many whole problems as fit in `size`, or a larger one.

        Only a problem of more than `most` rows is divided.
        """
        length = 0
        with self._database() as database:
            for _, rows in database.execute(_PROBLEMS):
                if length and length + rows > size:
                    yield length
                    length = 0
                length += rows
                while length > most:
                    yield int(most)
                    length -= int(most)
        if length:
            yield length

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        # No locks, which network disks often lack: nobody reads before the writing is over.
        address = f"{self.path.absolute().as_uri()}?nolock=1"
        try:
            with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
                database.execute("PRAGMA journal_mode = OFF")
                database.execute("PRAGMA synchronous = OFF")
                yield database
        except sqlite3.OperationalError as error:
            raise OutputError(f"cannot write {self.path}: {error}") from error


def _key(problem: str) -> bytes:
    return hashlib.sha256(problem.encode(errors="surrogatepass")).digest()[:16]
