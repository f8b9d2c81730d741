"""A statement is sides joined by relations, such as `x + 2 = 5 < 7`."""

from dataclasses import dataclass
from typing import Literal

from misstep.core.maths.nodes import Node


@dataclass(frozen=True, slots=True)
class Side:
    node: Node | None
    """None if it could not be read whole."""
    start: int
    end: int
    units: frozenset[str] = frozenset()
    modulus: Node | None = None
    is_boxed: bool = False
    limit: str = ""
    """The limit that it is past, if that is why it was not read."""


@dataclass(frozen=True, slots=True)
class Statement:
    """`relations[k]` joins `sides[k]` to `sides[k + 1]`. A lone expression has one side."""

    sides: tuple[Side, ...]
    relations: tuple[str, ...]
    typeset: bool
    is_mark: bool = False
    """Whether it is a calculator mark."""
    verb: Literal["", "is", "rewrites"] = ""
    """How relation number `verb_at` was put, if in words."""
    verb_at: int = -1

    @property
    def start(self) -> int:
        return self.sides[0].start

    @property
    def end(self) -> int:
        return self.sides[-1].end

    @property
    def is_continuation(self) -> bool:
        """Whether it starts with a relation, as the line `= 3w + 9` does."""
        return self.sides[0].start == self.sides[0].end
