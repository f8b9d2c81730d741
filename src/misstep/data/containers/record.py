"""One row as a container holds it, and what a container may ask about columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from misstep.data.limits import MAX_UNREAD_CHARS


@dataclass(frozen=True, slots=True)
class Doubt:
    """A table's number that reads one way with a decimal point and another with a comma."""

    written: str
    rejected: str | None
    """The reading that the table's other numbers speak against; None if they do not tell."""


@dataclass(frozen=True, slots=True)
class Record:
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
    kept = text[:MAX_UNREAD_CHARS].strip().encode(errors="replace").decode()
    return Record(place, {"unread": kept} if kept else {}, error)


class Vocabulary(Protocol):
    """Column names tell a header from a title, and a row from an object that wraps the rows."""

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
