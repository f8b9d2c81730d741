"""What reading takes and gives: its options, records of cells, examples, bad rows and notices."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from misstep.core import Example, TraceId
from misstep.core.text import check_encoding, check_rule
from misstep.data.values import MAX_UNREAD_CHARS

_log = logging.getLogger("misstep.reading")


@dataclass(frozen=True, slots=True)
class Doubt:
    """A table's number that reads one way with a decimal point and another with a comma."""

    written: str
    rejected: str | None
    """The reading that the table's other numbers speak against; None if they do not tell."""


@dataclass(slots=True)  # not frozen, which would double the time to make one
class Record:
    """One row as its container holds it, before anyone asks what its columns mean."""

    place: str
    cells: dict[str, Any]
    error: str | None = None
    """Why the row could not be parsed; `cells` then holds what could be kept."""
    container: Literal["typed", "table", "text"] = "typed"
    """In a table every cell is text, whatever it stands for."""
    is_padded: bool = False
    """In Parquet an object has the keys of all the others in its column, as nulls."""
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    hides_thinking: bool = False
    """The file's writer has cut the thinking off its replies."""
    written: Mapping[str, str] = field(default_factory=dict)
    """As the file has them, the cells whose decimal comma has become a point."""


def unread(place: str, error: str, text: str = "") -> Record:
    """A record for a row that cannot be parsed, with the start of its text."""
    kept = text[:MAX_UNREAD_CHARS].strip().encode(errors="replace").decode()
    return Record(place, {"unread": kept} if kept else {}, error)


class ColumnNames(Protocol):
    """What a container may ask about column names.

    They tell a header from a title, and a row from an object that wraps the rows.
    """

    @property
    def demands_columns(self) -> bool:
        """Whether the user named columns, which plain text does not have."""

    def count_known(self, names: Iterable[str]) -> int: ...

    def holds_reference(self, name: str) -> bool: ...

    def holds_score(self, name: str) -> bool: ...

    def has_solution(self, names: Iterable[str]) -> bool: ...

    def wraps_rows(self, names: Iterable[str], key: str, first: Mapping[str, Any]) -> bool:
        """Whether the list under `key`, which begins with `first`, holds the file's rows.

        `names` are the keys known to stand beside it.
        """


@dataclass(frozen=True, slots=True)
class Roles:
    """The layout that a row was read in, and the columns that gave its parts."""

    layout: str
    problem: str | None
    solution: str | None
    reference: str | None

    def __str__(self) -> str:
        parts = {"problem": self.problem, "solution": self.solution, "reference": self.reference}
        named = (f"{part} {name!r}" if name else f"no {part}" for part, name in parts.items())
        return f"layout {self.layout}, {', '.join(named)}"


@dataclass(frozen=True, slots=True)
class SourcedExample:
    """An example, where it was read, and how to write it back as it came."""

    example: Example
    place: str
    """`file:line`, or `file, row N` for Parquet."""
    source: Mapping[str, Any]
    """The `source` of a scored row."""
    roles: Roles | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row, or one solution of a pool, that cannot be scored."""

    id: TraceId
    place: str
    message: str
    """The cause, without the place."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """Whatever could be read."""
    blank: Example | None = None
    """If only the solution is missing: what the model was given, and the reference."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """How to read a file where the defaults would guess wrong.

    A column is named as in the file, in any case; `a.b.0` reaches into objects and lists.
    """

    problem_column: str | None = None
    solution_column: str | None = None
    """`NAME:steps` or `NAME:pool` also says whether a list holds steps or whole solutions."""
    answer_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    split: str = "auto"
    """The rule for free text. Steps that come as a list are never split or merged."""
    min_step_chars: int = 0
    encoding: str | None = None
    """Of a file's text. UTF-8, UTF-16 and Windows-1252 are found without it."""

    def __post_init__(self) -> None:
        check_rule(self.split, self.min_step_chars)
        if self.encoding is not None:
            check_encoding(self.encoding)


def notify(message: str, *, news: str = "") -> None:
    """Tell the user how a file was read. The command line shows it, and a program gets a log.

    `news` is the part of `message` that is worth a line only if it has changed.
    """
    _log.info("%s", message, extra={"news": news})


class _Showing(logging.Handler):
    """Some commands read a file twice, and many read several files of one layout."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._seen: set[str] = set()
        self._latest = ""

    def emit(self, record: logging.LogRecord) -> None:
        message, news = record.getMessage(), getattr(record, "news", "")
        if message not in self._seen and not (news and news == self._latest):
            self._show(message)
            self._latest = news or self._latest
        self._seen.add(message)


@contextmanager
def showing_notices(show: Callable[[str], None]) -> Iterator[None]:
    """Give each distinct notice to `show`, and not to the log."""
    handler, level, propagates = _Showing(show), _log.level, _log.propagate
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        _log.propagate = propagates


@contextmanager
def without_notices() -> Iterator[None]:
    """Drop the notices, for a job's own working files, of which the user has nothing to check."""
    was_disabled, _log.disabled = _log.disabled, True
    try:
        yield
    finally:
        _log.disabled = was_disabled
