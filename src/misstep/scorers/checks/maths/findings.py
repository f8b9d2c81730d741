"""What a rule examines and reports: a link between two sides, and a claim held or refuted.

Two numbers are compared as a reader would, who allows for rounding and for a change of unit.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import TypeAlias

from misstep.core import Evidence
from misstep.core.maths import (
    MEASURES,
    NOWHERE,
    Closeness,
    Node,
    Point,
    Side,
    Value,
    ValueComparison,
    compare,
    distance,
    is_plain,
    literal,
    literals,
    magnitude,
    shorten,
    walk,
)
from misstep.scorers.checks.maths.context import Equation, Memory

Span: TypeAlias = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Held:
    span: Span
    claim: str
    subject: Node | None = None
    """What was worked out, by which a step is known to redo a fault or to build on one."""


@dataclass(frozen=True, slots=True)
class Refuted:
    """Besides the evidence, what a later step would have to say to correct it."""

    evidence: Evidence
    reason: str
    subjects: tuple[Node, ...] = ()
    """What was worked out, and then the part of it that went wrong."""
    rights: tuple[Value, ...] = ()
    """The true value of each subject."""
    wrong: Value | None = None
    premises: tuple[Equation, ...] = ()

    @property
    def span(self) -> Span:
        return self.evidence.span


Finding: TypeAlias = Held | Refuted


def refute(
    kind: str,
    span: Span,
    *,
    expected: str,
    found: str,
    about: str = "",
    reason: str = "",
    subject: Node | None = None,
    right: Value | None = None,
    wrong: Value | None = None,
    premises: Sequence[Equation] = (),
) -> Refuted:
    """Without a `reason`, it reads "`about` is `expected`, not `found`"."""
    expected, found = shorten(expected), shorten(found)
    return Refuted(
        Evidence(kind, span, expected, found),
        reason or f"{shorten(about)} is {expected}, not {found}",
        () if subject is None else (subject,),
        () if right is None else (right,),
        wrong,
        tuple(premises),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class ChainLink:
    left: Node
    relation: str
    right: Node
    left_side: Side
    right_side: Side
    span: Span
    is_first: bool
    is_last: bool
    verb: str
    """How the relation was put, if in words."""


_CUT_SHORT = re.compile(r"\.\d*(?:33|66|67)$|…$|^(?:3\.14|1\.41|1\.73|2\.72|2\.24|0\.87|0\.71)$")
_ROUNDING_WORDS = re.compile(
    r"\b(?:approx\w*|roughly|about|around|round\w*|estimat\w+|nearest|nearly|whole|full|complete)\b"
)
_APPROXIMATE = Fraction(1, 100)
_THREE_DIGITS = Fraction(1, 300)
_ESTIMATED = Fraction(1, 5)
_FLOAT_NOISE = Fraction(1, 10**11)
_FLOAT_DIGITS = 15
_FACTORS = {
    "time": (7, 12, 24, 60, 3600),
    "money": (100,),
    "length": (3, 12, 100, 1000, 5280),
    "mass": (16, 1000),
    "volume": (1000,),
    "power": (1000,),
    "prefixed": (10**3, 10**6, 10**9),
    "data": (8, 10**3, 10**6, 10**9, 2**10, 2**20, 2**30),
}


class Precision(Enum):
    """How loosely a result is stated. Decimals may be rounded or cut off at every level."""

    EXACT = auto()
    WHOLE = auto()
    """A whole number may be rounded to the nearest, or cut off."""
    ROUNDED = auto()
    """The words speak of rounding, so it may be upwards, or to tens or thousands."""
    APPROXIMATE = auto()
    """Written with `≈`: the inputs may be rounded too."""


def precision_of(relation: str, wording: str, least: Precision = Precision.WHOLE) -> Precision:
    if relation == "≈":
        return Precision.APPROXIMATE
    return Precision.ROUNDED if _ROUNDING_WORDS.search(wording) else least


def looks_rounded(numeral: Node, memory: Memory) -> bool:
    if numeral.places > 2 or numeral.value in memory.rounded:
        return True
    return _CUT_SHORT.search(numeral.name) is not None


def compare_written(
    left: Node,
    right: Node,
    memory: Memory,
    precision: Precision = Precision.WHOLE,
    point: Point = NOWHERE,
) -> ValueComparison:
    inputs = set() if is_plain(left) else set(literals(left))
    approximate = precision is Precision.APPROXIMATE

    def is_rounded(numeral: Node) -> bool:
        is_result = approximate or numeral not in inputs
        return numeral.places > 0 and (is_result or looks_rounded(numeral, memory))

    tolerance = Fraction(0)
    if approximate and not _is_plain_calculation(left, right):
        is_estimate = not (point or literal(right) or any(n.places for n in literals(right)))
        tolerance = _ESTIMATED if is_estimate else _APPROXIMATE
    if not tolerance and is_plain(right) and _uses_a_remembered_constant(left):
        tolerance = _THREE_DIGITS
    if not tolerance and (_is_printed_float(right) or _is_printed_float(left)):
        tolerance = _FLOAT_NOISE
    result = compare(left, right, point, is_rounded=is_rounded, tolerance=tolerance)
    if result.match is Closeness.DIFFERENT and _is_rounded_to_whole(result, right, precision):
        return ValueComparison(Closeness.ROUNDED, result.left, result.right)
    return result


def _is_printed_float(node: Node) -> bool:
    """A calculator or a program prints 0.1 × 3 as 0.30000000000000004."""
    numeral = literal(node)
    if numeral is None or numeral.places < _FLOAT_DIGITS // 2:
        return False
    return len(re.sub(r"\D", "", numeral.name).lstrip("0")) >= _FLOAT_DIGITS


def _uses_a_remembered_constant(node: Node) -> bool:
    """People take π for 3.14 and √3 for 1.73, and then write `64π = 200.96`."""
    return not node.symbols and any(
        part.name == "π" or (part.name == "root" and part.args[0].value in (2, 3, 5))
        for part in walk(node)
    )


def _is_plain_calculation(left: Node, right: Node) -> bool:
    """In `199 × 3.14159 ≈ 625.18` every digit shown can be worked out, so every digit counts."""
    result = literal(right)
    is_rational = all(part.op not in ("function", "constant", "power") for part in walk(left))
    return (
        result is not None
        and result.places > 0
        and is_rational
        and not left.symbols
        and not literal(left)
    )


def _is_rounded_to_whole(result: ValueComparison, right: Node, precision: Precision) -> bool:
    numeral, exact = literal(right), result.left
    if numeral is None or numeral.places or not isinstance(exact, Fraction | float):
        return False
    written = result.right
    if numeral.value and isinstance(written, Fraction | float) and written:
        # `33%` is rounded to a whole percent, not to a whole 1.
        digits = numeral.value if written > 0 else -numeral.value
        exact, written = exact * digits / written, digits
    gap = distance(exact, written)
    if precision in (Precision.EXACT, Precision.WHOLE):
        return precision is Precision.WHOLE and (written == math.trunc(exact) or gap <= 0.5)
    zeros = len(numeral.name.replace(",", "")) - len(numeral.name.replace(",", "").rstrip("0"))
    return gap < 1 or (bool(numeral.value) and gap <= Fraction(10**zeros, 2))


def may_convert_units(
    left_units: frozenset[str],
    right_units: frozenset[str],
    right: Value | None = None,
    wrong: Value | None = None,
) -> bool:
    """Whether unlike units could explain a mismatch, as in `2 × 30 minutes = 1 hour`."""
    left, other = _measures(left_units), _measures(right_units)
    dimensions = sorted(measure.partition(":")[0] for measure in left | other)
    if len(set(dimensions)) < len(dimensions):
        return True
    if "count" in dimensions and not (left == other and len(left_units) == 1 == len(right_units)):
        return True
    if right is None or wrong is None:
        return False
    low, high = sorted((magnitude(right), magnitude(wrong)))
    if left == other:
        return "count" in dimensions and high > 100 * low  # `1.2 million + 300,000`
    return bool(low) and any(high / low in _FACTORS.get(name, ()) for name in dimensions)


def _measures(units: frozenset[str]) -> set[str]:
    return {MEASURES[unit] for unit in units if unit in MEASURES}
