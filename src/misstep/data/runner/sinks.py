"""Where a job's rows go, as JSON Lines."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

from misstep.data.containers.writer import encode_row
from misstep.data.outputs import standard_output
from misstep.data.runner.paths import STANDARD_STREAM, writing

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Working:
    """Where a run that can be resumed keeps its state."""

    partial: Path
    settings: Mapping[str, object]

    def beside(self, name: str) -> Path:
        return Path(f"{self.partial}.{name}")


class Sink(Protocol):
    @property
    def working(self) -> Working | None: ...

    def rows(self) -> Iterator[Row]:
        """The whole rows so far, those of the run that is being resumed included."""

    def append(self, rows: Sequence[Row]) -> None: ...

    def keep_only(self, count: int) -> None:
        """Drop all but the first rows, so that no later run goes on from the others."""

    def reject(self, index: int) -> None:
        """The broken run's row at `index` is not this run's, so none from there on is used."""

    def pass_over(self, index: int) -> None:
        """As `reject`, for a row that the broken run had finished ahead of its turn."""


def encode_rows(rows: Sequence[Row]) -> bytes:
    return b"\n".join([*map(encode_row, rows), b""])


class _Stream:
    working = None

    def __init__(self, name: Path | None, stream: IO[bytes] | None, copy: IO[bytes] | None) -> None:
        targets = [(name or "", stream), (f"a file in {tempfile.gettempdir()}", copy)]
        self._targets = [(label, target) for label, target in targets if target is not None]
        self._copy = copy

    def rows(self) -> Iterator[Row]:
        if self._copy is not None:
            self._copy.seek(0)
            yield from map(json.loads, self._copy)

    def append(self, rows: Sequence[Row]) -> None:
        if not self._targets:
            return
        data = encode_rows(rows)
        for name, target in self._targets:
            with writing(name):
                target.write(data)
                target.flush()

    def keep_only(self, count: int) -> None:
        """No run goes on from a stream."""

    def reject(self, index: int) -> None:
        """A stream has no rows of a broken run."""

    pass_over = reject


@contextmanager
def stream_sink(path: Path | None, *, keep: bool) -> Iterator[Sink]:
    """A sink that leads to a pipe, a device or nowhere. With `keep`, rows can be read back."""
    files = ExitStack()
    try:
        stream: IO[bytes] | None = None
        if path == STANDARD_STREAM:
            stream = standard_output().buffer
        elif path is not None:
            with writing(path):
                stream = files.enter_context(path.open("wb"))
        copy = files.enter_context(tempfile.TemporaryFile()) if keep else None  # noqa: SIM115
        yield _Stream(path, stream, copy)
    finally:
        with suppress(OSError):  # every write was flushed, so this failure was reported already
            files.close()
