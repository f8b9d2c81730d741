"""Writing in order the rows that end out of order, so that a kill loses none of them.

Those that wait for an earlier row lie in `OUT.partial.ahead`, and only their places are in memory.
That file can outlast the partial file and its settings, so each entry has a digest of the settings.
"""

import hashlib
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

from misstep.data.runner.batches import BATCH_ROWS, Finished, Numbered
from misstep.data.runner.journal import AHEAD, whole_rows
from misstep.data.runner.paths import writing
from misstep.data.runner.sinks import Row, Sink, Working, encode_rows

_MAX_SPENT_BYTES = 32_000_000
"""Entries whose rows are written are dropped once they pass this, and outweigh the others."""


class _Place(NamedTuple):
    start: int
    length: int


class Reordering:
    def __init__(self, sink: Sink, written: int) -> None:
        """`written` is how many rows `sink` has from the run that is being resumed."""
        self._sink, self._next = sink, written
        self._path = sink.working.beside(AHEAD) if sink.working else None
        self._name = self._path or f"a file in {tempfile.gettempdir()}"
        self._settings = _digest(sink.working.settings if sink.working else {})
        self._file: IO[bytes] | None = None
        self._waiting: dict[int, _Place] = {}
        self._kept: dict[int, _Place] = {}
        """The broken run's rows, until each has been compared with its item."""
        self._size = self._spent = 0
        self._has_leftovers = True
        """Whether rows may be waiting, or their file be left to remove."""
        if self._path is not None and self._path.exists():
            with writing(self._path):
                self._take_over(self._path)

    def left(
        self, items: Iterable[Any], made_from: Callable[[Row, Any], bool]
    ) -> Iterator[Numbered]:
        """Those of the unwritten items that the broken run had not finished ahead of their turn."""
        for index, item in enumerate(items, self._next):
            if (place := self._kept.pop(index, None)) and made_from(self._load(place), item):
                self._waiting[index] = place
                continue
            if place:
                self._sink.pass_over(index)
            yield index, item

    def add(self, finished: Finished) -> Iterator[Row]:
        """The rows that are written now that these have come."""
        if not self._has_leftovers and len(finished) == 1 and finished[0][0] == self._next:
            self._sink.append([finished[0][1]])
            self._next += 1
            yield finished[0][1]
            return
        fresh = dict(finished)
        end = next(i for i in count(self._next) if i not in fresh and i not in self._waiting)
        for index in [index for index in fresh if index > end]:
            self._save(index, fresh.pop(index))
        while self._next < end:
            turn = range(self._next, min(self._next + BATCH_ROWS, end))
            rows = [fresh[i] if i in fresh else self._take(i) for i in turn]
            self._sink.append(rows)
            self._next = turn.stop
            yield from rows
        self._tidy()

    def end(self) -> Iterator[Row]:
        if self._kept:  # the input has ended before them
            self._sink.pass_over(min(self._kept))
        self._kept.clear()
        return self.add([])

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # every write was flushed, so this failure was reported already
                self._file.close()
            self._file = None
        if self._path is not None:
            Path(f"{self._path}.new").unlink(missing_ok=True)  # if compacting was interrupted

    def _take_over(self, path: Path) -> None:
        for line, entry in whole_rows(path):
            if entry.get("settings") == self._settings and entry["index"] >= self._next:
                self._kept[entry["index"]] = _Place(self._size, len(line))
            else:
                self._spent += len(line)
            self._size += len(line)
        os.truncate(path, self._size)  # its last line may be torn

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = self._path.open("a+b") if self._path else tempfile.TemporaryFile()  # noqa: SIM115
        return self._file

    def _save(self, index: int, row: Row) -> None:
        self._has_leftovers = True
        # With no output to resume, the file is private, and a row may hold any object.
        line = _entry(index, self._settings, row) if self._path else pickle.dumps(row)
        with writing(self._name):
            file = self._opened()
            file.seek(self._size)
            file.write(line)
            file.flush()
        self._waiting[index] = _Place(self._size, len(line))
        self._size += len(line)

    def _line(self, place: _Place) -> bytes:
        with writing(self._name):
            file = self._opened()
            file.seek(place.start)
            return file.read(place.length)

    def _load(self, place: _Place) -> Row:
        line = self._line(place)
        return dict(json.loads(line)["row"] if self._path else pickle.loads(line))

    def _take(self, index: int) -> Row:
        place = self._waiting.pop(index)
        self._spent += place.length
        return self._load(place)

    def _tidy(self) -> None:
        if not self._has_leftovers:
            return
        self._has_leftovers = bool(self._waiting or self._kept)
        with writing(self._name):
            if self._waiting or self._kept:
                if self._spent > max(_MAX_SPENT_BYTES, self._size // 2):
                    self._compact()
            elif self._size or self._path:
                self.close()
                self._size = self._spent = 0
                if self._path is not None:
                    self._path.unlink(missing_ok=True)

    def _compact(self) -> None:
        fresh = self._path and Path(f"{self._path}.new")
        file = fresh.open("w+b") if fresh else tempfile.TemporaryFile()  # noqa: SIM115
        for places in self._waiting, self._kept:
            for index, place in places.items():
                places[index] = _Place(file.tell(), place.length)
                file.write(self._line(place))
        self._opened().close()
        self._file, self._size, self._spent = file, file.tell(), 0
        if fresh and self._path:
            file.close()  # Windows cannot rename an open file
            self._file = None
            fresh.replace(self._path)


def keep_all_but(sink: Sink, is_gap: Callable[[Row], bool]) -> None:
    """Keep a finished run's rows but for its gaps, so that resuming it fills only those."""
    if sink.working is not None:
        path, settings = sink.working.beside(AHEAD), _digest(sink.working.settings)
        kept = (pair for pair in enumerate(sink.rows()) if not is_gap(pair[1]))
        with writing(path):
            for index, row in kept:
                with path.open("ab") as file:
                    file.write(_entry(index, settings, row))


def indices_ahead(working: Working) -> set[int]:
    """The positions of the waiting rows that resuming would take."""
    file, digest = working.beside(AHEAD), _digest(working.settings)
    with writing(file):
        entries = whole_rows(file) if file.exists() else ()
        return {entry["index"] for _, entry in entries if entry.get("settings") == digest}


def _entry(index: int, settings: str, row: Row) -> bytes:
    return encode_rows([{"index": index, "settings": settings, "row": row}])


def _digest(settings: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()
