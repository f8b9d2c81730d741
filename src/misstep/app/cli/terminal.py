"""Talking to people: lines, progress, errors and exit statuses.

All that is printed passes through `printable` and never through Rich's markup.
"""

import codecs
import io
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

import typer
from rich.console import Console, RenderableType
from rich.progress import Progress, SpinnerColumn, TextColumn
from rich.text import Text

from misstep.core import MisstepError, printable
from misstep.data import showing_notices

BAD_ROWS, FAILED, FOUND, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

_PROGRESS_AFTER_SECONDS = 1.0
_MESSAGE_WIDTH = 2_000
_IN_ASCII = {"×": "x", "·": "*", "÷": "/", "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "…": "..."}


def prepare_streams() -> None:
    """Make sure that any text can be printed, whatever the terminal's encoding."""
    codecs.register_error("misstep", _spell_out)
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the shell, as with `>&-`
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115
        elif name != "stdin" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="misstep")
    if not sys.stderr.isatty():  # in a log, each redraw of a bar would be a line
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    characters = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(c, ascii(c)[1:-1]) for c in characters), error.end


def _silence(stream: IO[str]) -> None:
    """Point a dead stream at nothing, so that later writes and the flush at exit do not fail."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), stream.fileno())


class _Console(Console):
    def __init__(self, stream: IO[str], *, essential: bool) -> None:
        super().__init__(file=stream, markup=False, emoji=False, highlight=False)
        self._essential = essential

    def on_broken_pipe(self) -> None:
        self.quiet = True
        _silence(self.file)
        if self._essential:
            raise BrokenPipeError


class Terminal:
    """One command's output. A job that writes files goes on when its reader has left."""

    def __init__(self, *, stdout_has_data: bool = False, writes_files: bool = False) -> None:
        self._stdout = sys.stdout
        self._errors = _Console(sys.stderr, essential=False)
        self._people = (
            self._errors if stdout_has_data else _Console(sys.stdout, essential=not writes_files)
        )
        data_on_screen = stdout_has_data and sys.stdout.isatty()
        self._shows_progress = sys.stderr.isatty() and not data_on_screen
        self._progress: Progress | None = None
        self._started = time.monotonic()
        self._done = 0

    def say(self, *parts: str | tuple[str, str]) -> None:
        """One line, from texts and (text, style) pairs."""
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        line = Text.assemble(*((printable(text), style) for text, style in pairs))
        # On a shared screen only the progress line's own console can print above it.
        shared = self._progress is not None and self._people.file.isatty()
        (self._errors if shared else self._people).print(line, soft_wrap=True)

    def show(self, table: RenderableType) -> None:
        self._people.print(table)

    def show_json(self, result: Mapping[str, Any]) -> None:
        print(json.dumps(result, indent=2, allow_nan=False), file=self._stdout)

    def warn(self, message: str) -> None:
        try:
            self._errors.print(Text(printable(message, _MESSAGE_WIDTH)), soft_wrap=True)
        except OSError:  # there is nowhere left to say it, but the exit status still tells
            _silence(self._errors.file)

    def advance(self, rows: int = 1) -> None:
        self._done += rows
        elapsed = time.monotonic() - self._started
        if not self._shows_progress or elapsed < _PROGRESS_AFTER_SECONDS:
            return
        self.show_progress(
            f"{self._done:,} rows in {elapsed:,.0f} s ({self._done / elapsed:,.0f} a second)"
        )

    def show_progress(self, status: str) -> bool:
        """Put `status` on the live line. False if there is no screen for one."""
        if not self._shows_progress:
            return False
        if self._progress is None:
            self._progress = Progress(
                SpinnerColumn("line"),
                TextColumn("{task.description}"),
                console=self._errors,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._progress.add_task(status, total=None)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], description=status)
        return True

    def end_progress(self) -> None:
        if self._progress is not None:
            self._progress.stop()
        self._progress, self._shows_progress = None, False

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Turn any failure into a message and an exit status. MISSTEP_DEBUG=1 lets it through."""
        try:
            try:
                with showing_notices(self.warn):
                    yield
                sys.stdout.flush()
            finally:
                self.end_progress()
        except BrokenPipeError:
            _silence(sys.stdout)
            raise typer.Exit(PIPE_CLOSED) from None
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("MISSTEP_DEBUG"):
                raise
            raise typer.Exit(self.report_failure(error)) from None

    def report_failure(self, error: BaseException) -> int:
        """Say what went wrong, and return the exit status for it."""
        try:
            sys.stdout.flush()
        except OSError:
            _silence(sys.stdout)
        for line in (f"misstep: {_explain(error)}", *getattr(error, "__notes__", ())):
            self.warn(line)
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILED


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, MisstepError):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename}: {cause}" if error.filename else f"cannot go on: {cause}"
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error, {type(error).__name__}: {error} (set MISSTEP_DEBUG=1 to see where)"
