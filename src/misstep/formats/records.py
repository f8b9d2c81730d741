"""What reading a file yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from misstep.core.trace import Example, TraceId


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
