"""The rows of one problem: the key that they share, and gathering them on disk."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError
from misstep.core.keys import prompt_key, text_key
from misstep.core.trace import Trace
from misstep.data.problems import example_from_row
from misstep.data.stored.searches import is_searched
from misstep.data.stored.traces import stored_trace


def passages_of(row: Mapping[str, Any]) -> Sequence[str]:
    """Of a scored row or a search row, which keeps them among the fields of its input."""
    return (
        example_from_row(row["input"]).trace.passages
        if is_searched(row)
        else row.get("passages", ())
    )


def prompt_of(row: Mapping[str, Any]) -> Trace:
    """What the policy was given for a scored row or a search row, as a trace with no steps."""
    return stored_trace({**row, "steps": (), "passages": passages_of(row)})


def group_key(row: Mapping[str, Any], number: int) -> str:
    """What the scored rows of one group share. One with no problem is grouped only with its pool.

    `number` is the row's place in its file.
    """
    if row["problem"].strip():
        return prompt_key(prompt_of(row))
    source = row.get("source") or {}
    pool = source.get("pool") and [source["row"], str(row["id"]).rpartition("/")[0]]
    return prompt_key(prompt_of(row), pool or number)


# Rows put in a file and taken out problem by problem, in flat memory.


_PROBLEMS = "SELECT problem, count(*) FROM rows GROUP BY problem ORDER BY min(position)"


@dataclass(frozen=True, slots=True)
class Shelf:
    """Problems come in the order of their first rows, and a problem's rows in their own."""

    path: Path

    def fill(self, rows: Iterable[tuple[str | None, bytes]]) -> int:
        """Each row comes after its problem's text; one without stands alone. Gives their number."""
        keyed = (
            (position, text_key(problem) if problem else position, row)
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
