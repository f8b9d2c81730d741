"""What a job shows to a Python program: warnings in the log, and progress on stderr."""

import logging
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

from misstep.core.events import Listener
from misstep.core.printable import counted, printable

AFTER_SECONDS = 1.0
_EVERY_SECONDS = 0.25
_MAX_WARNINGS = 20
_MESSAGE_WIDTH = 2_000
_log = logging.getLogger("misstep")


class PythonListener(Listener):
    """A context manager, whose end closes the line of progress."""

    def __init__(self, progress: bool | None) -> None:
        """By default no progress is shown in a log, where each redraw would stay."""
        if progress is None:
            progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.kept: list[Mapping[str, Any]] = []
        self._shows, self._started = progress, time.monotonic()
        self._due = self._started + AFTER_SECONDS
        self._done = self._warnings = self._width = 0
        self._status: str | None = None

    def warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            self._end_line()
            _log.warning("%s", printable(message, _MESSAGE_WIDTH))

    def note(self, message: str) -> None:
        _log.info("%s", message)
        if self._shows:
            self._end_line()
            print(printable(message), file=sys.stderr)

    def advance(self, rows: int = 1) -> None:
        self._done += rows
        self._status = None
        self._draw_if_due()

    def status(self, text: str) -> None:
        self._status = printable(text)
        self._draw_if_due()

    def keep(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.kept += rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_line()
        if (untold := self._warnings - _MAX_WARNINGS) > 0:
            _log.warning("... and %s", counted(untold, "more warning"))

    def _draw_if_due(self) -> None:
        if self._shows and (now := time.monotonic()) >= self._due:
            self._due = now + _EVERY_SECONDS
            self._draw("")

    def _end_line(self) -> None:
        if self._width:
            self._draw("\n")
            self._width = 0

    def _draw(self, end: str) -> None:
        seconds = max(time.monotonic() - self._started, 1e-9)
        line = self._status or (
            f"{counted(self._done, 'row')} in {seconds:,.0f} s "
            f"({self._done / seconds:,.0f} a second)"
        )
        self._width = max(self._width, len(line))
        print(f"\r{line:<{self._width}}", end=end, file=sys.stderr, flush=True)
