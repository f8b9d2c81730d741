"""What a trace asserts. Formulas, orderings and plain statements all become linear constraints."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias

PROBLEM = -1
"""The step number of a premise."""
SIZE = "#"
"""The name, on any scale, of the number of places on it."""

NEGATED = {">": "≤", "≥": "<", "<": "≥", "≤": ">", "=": "≠", "≠": "="}
TURNED = {">": "<", "≥": "≤", "<": ">", "≤": "≥", "=": "=", "≠": "≠"}


class ClaimKind(Enum):
    STATE = auto()
    """A plain statement. Its variable is above 0 if it holds, and below 0 if its opposite does."""
    ORDER = auto()
    """As in "Ann is older than Bob". Its variables are places, counted from the low end."""
    RANK = auto()
    """As in "Ann is the second oldest", which fixes a place."""
    COMPARISON = auto()
    """`A > B`, with a lone unknown on each side."""
    ALGEBRA = auto()
    """Any other formula."""


FORMULAS = (ClaimKind.COMPARISON, ClaimKind.ALGEBRA)


class Variable(NamedTuple):
    scale: str
    """Empty for the unknowns of formulas."""
    name: str


@dataclass(frozen=True, slots=True)
class Constraint:
    """The sum of `terms` stands in `relation`, one of `> ≥ = ≠`, to `bound`."""

    kind: ClaimKind
    terms: tuple[tuple[Variable, Fraction], ...]
    relation: str
    bound: Fraction

    @property
    def scale(self) -> str:
        return self.terms[0][0].scale

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable, _ in self.terms]


def constrain(
    kind: ClaimKind,
    terms: Mapping[Variable, Fraction | int],
    relation: str,
    bound: Fraction | int = 0,
) -> Constraint:
    """In one form, so that `A > B` equals `B < A`."""
    ordered = sorted(terms.items())
    first = Fraction(ordered[0][1])
    factor = 1 / first if relation in "=≠" else (-1 if relation in "<≤" else 1) / abs(first)
    scaled = tuple((variable, weight * factor) for variable, weight in ordered)
    return Constraint(kind, scaled, TURNED[relation] if factor < 0 else relation, bound * factor)


@dataclass(frozen=True, slots=True, eq=False)
class LogicClaim:
    constraint: Constraint
    step: int
    span: tuple[int, int]
    text: str
    about: frozenset[str]
    """The words and letters that name what it is about."""
    revises: bool = False
    """It follows a word such as "actually", so it replaces what it conflicts with."""
    is_concluded: bool = False
    """It follows a word such as "so", so it falls when what came before it is taken back."""


Lapse: TypeAlias = Callable[[LogicClaim], bool]
"""Picks the earlier claims that no longer hold from here on."""
