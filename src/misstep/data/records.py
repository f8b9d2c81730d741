"""The options for reading a file, and what reading yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from misstep.core.text.encodings import check_encoding
from misstep.core.text.splitting import check_rule
from misstep.core.trace import Example, TraceId

# What reading a file yields.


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


# How to read a file where the defaults would guess wrong.


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """A column is named as in the file, in any case; `a.b.0` reaches into objects and lists."""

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
