"""A line on stderr that counts the rows of long work, in a terminal or a notebook."""

import sys
import time
from collections.abc import Generator, Iterable
from typing import TypeVar

from misstep.core.printable import counted

_Row = TypeVar("_Row")
AFTER_SECONDS = 1.0
_EVERY_SECONDS = 0.25


def tracked(rows: Iterable[_Row], shown: bool | None) -> Generator[_Row, None, None]:
    """By default nothing is shown in a log, where each redraw would stay."""
    if shown is None:
        shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not shown:
        yield from rows
        return
    started = time.monotonic()
    due, done, is_drawn = started + AFTER_SECONDS, 0, False
    try:
        for done, row in enumerate(rows, 1):
            if (now := time.monotonic()) >= due:
                due, is_drawn = now + _EVERY_SECONDS, True
                _draw(done, now - started, "")
            yield row
    finally:
        if is_drawn:
            _draw(done, time.monotonic() - started, "\n")


def _draw(done: int, seconds: float, end: str) -> None:
    line = f"{counted(done, 'row')} in {seconds:,.0f} s ({done / max(seconds, 1e-9):,.0f} a second)"
    print(f"\r{line:<48}", end=end, file=sys.stderr, flush=True)
