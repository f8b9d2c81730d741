"""Rows put in a file and taken out problem by problem, in flat memory."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from misstep.core.errors import OutputError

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
