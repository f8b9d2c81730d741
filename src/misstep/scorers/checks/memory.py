"""What the problem and the steps have established. Checks search only a bounded part of it."""

import re
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from misstep.core.maths.algebra import Polynomial, quotient, with_atoms
from misstep.core.maths.display import shorten, show
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import (
    VECTOR_MARK,
    Node,
    Side,
    Statement,
    bare,
    function,
    is_unknown,
    literals,
    subtract,
)

_REMEMBERED = 24
_MODULUS = re.compile(
    r"(?:\b|\\[pb]?)mod(?:ulo)?\b[\s\\({$]*(\d{1,9})"
    r"|(?:divided by|gf|characteristic|mathbb\{[zf]\}_)[\s\\({$]*(\d{1,9})"
)
_BASE = re.compile(r"\bbase[\s\\({$-]*(\d{1,2})\b|\d_\{?\(?(\d{1,2})\b")
_COMPLEX = re.compile(r"complex (?:number|plane|conj)|imaginary|i\^\{?2\}? ?= ?-1|[-+] ?\d*i\)")
_NAMED_BASES = {"binary": 2, "ternary": 3, "octal": 8, "hexadecimal": 16, "base two": 2} | {
    f"base {name}": base
    for base, name in enumerate(["three", "four", "five", "six", "seven", "eight", "nine"], 3)
}
_NAMED_MODULI = {"units digit": 10, "last digit": 10, "ones digit": 10, "last two digits": 100}


@dataclass(frozen=True)
class Equation:
    left: Node
    right: Node
    step: int = field(compare=False)
    """-1 for the problem."""
    is_chosen: bool = field(default=False, compare=False)
    """Whether it is a case or a trial, as in "if k = 2"."""
    is_derived: bool = field(default=False, compare=False)

    @staticmethod
    def between(left: Side, right: Side, step: int) -> "Equation | None":
        if left.node is None or right.node is None or left.modulus:
            return None
        value = function("mod", right.node, right.modulus) if right.modulus else right.node
        return None if right.modulus and value.symbols else Equation(left.node, value, step)

    def __str__(self) -> str:
        return shorten(f"{show(self.left)} = {show(self.right)}")

    @property
    def residual(self) -> Node:
        return subtract(self.left, self.right)

    @property
    def size(self) -> int:
        return self.left.size + self.right.size

    @cached_property
    def symbols(self) -> frozenset[str]:
        return self.left.symbols | self.right.symbols

    @cached_property
    def algebraic(self) -> tuple[Node, Node]:
        """The sides with parts such as `sin x` as unknowns."""
        return with_atoms(self.left), with_atoms(self.right)

    @cached_property
    def unknowns(self) -> frozenset[str]:
        return self.algebraic[0].symbols | self.algebraic[1].symbols

    @cached_property
    def polynomial(self) -> Polynomial | None:
        """`left - right` with its denominators cleared."""
        if any(VECTOR_MARK in name for name in self.symbols):
            return None
        try:
            return quotient(subtract(*self.algebraic))[0]
        except Undecided:
            return None

    @property
    def is_assignment(self) -> bool:
        return is_unknown(self.left) and not self.right.symbols


@dataclass(frozen=True, slots=True)
class EarlierLine:
    """A statement that a later one may go on from."""

    statement: Statement
    head: Side
    """The first side of its chain, which may have begun on an earlier line."""
    step: int
    lead_in: str
    """The wording between the line before it and itself."""
    equation: Equation | None
    """Its first side and its last, if it is a chain of equalities."""
    is_derived: bool
    """Whether it was shown or said to follow from earlier lines, and is not one of the givens."""


@dataclass(slots=True)
class Conventions:
    """Settings in which ordinary-looking arithmetic means something else."""

    moduli: set[int] = field(default_factory=set)
    bases: set[int] = field(default_factory=set)
    redefines_star: bool = False
    is_complex: bool = False
    has_digits: bool = False
    """Whether `ab` may be a numeral of two digits."""

    def learn(self, text: str) -> None:
        lowered = text.lower()
        self.has_digits |= "digit" in lowered
        self.is_complex |= _COMPLEX.search(lowered) is not None
        if len(self.moduli) < _REMEMBERED:
            self.moduli.update(int(a or b) for a, b in _MODULUS.findall(lowered)[:_REMEMBERED])
        self.moduli.update(value for name, value in _NAMED_MODULI.items() if name in lowered)
        self.bases.update(int(a or b) for a, b in _BASE.findall(lowered))
        self.bases.update(value for name, value in _NAMED_BASES.items() if name in lowered)


@dataclass(slots=True)
class Memory:
    conventions: Conventions = field(default_factory=Conventions)
    given: list[Equation] = field(default_factory=list)
    asked: list[Node] = field(default_factory=list)
    """The lone expressions of the problem."""
    question: str = ""
    """The wording of the problem."""
    question_text: str = ""
    target: Node | None = None
    """What the problem asks for, where it says so."""
    equations: deque[Equation] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    lines: deque[EarlierLine] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    assignments: dict[str, deque[Equation]] = field(default_factory=dict)
    definitions: dict[str, deque[Equation]] = field(default_factory=dict)
    rounded: set[Fraction] = field(default_factory=set)
    """Decimals that came from rounding, and so stand for a nearby value."""
    numbers: set[Fraction] = field(default_factory=set)
    """Every number written so far."""
    quoted_numbers: dict[tuple[str, str], Node] = field(default_factory=dict)
    """The numbers of the problem, by the words around them."""
    given_numbers: frozenset[Fraction] = frozenset()

    def add(self, equation: Equation) -> None:
        if equation.step < 0:
            self.given = [*self.given, equation][:_REMEMBERED]
        else:
            self.equations.append(equation)
        left = bare(equation.left)
        if equation.is_assignment:
            self.assignments.setdefault(left.name, deque(maxlen=8)).append(equation)
        if left.op == "call" and all(arg.op == "symbol" for arg in left.args):
            name = left.name.partition("(")[0]
            self.definitions.setdefault(name, deque(maxlen=8)).append(equation)

    def note_numbers(self, statement: Statement) -> None:
        for node in (side.node for side in statement.sides if side.node):
            self.numbers.update(numeral.value for numeral in literals(node))

    def known(self) -> list[Equation]:
        """The equations in reach, the latest first."""
        return [*reversed(self.equations), *reversed(self.given)]
