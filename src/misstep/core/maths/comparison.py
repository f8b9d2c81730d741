"""Whether two expressions have the same value, allowing for every reading and for rounding.

Where they do not, the smallest part in which they differ is found, so that a reason can name it.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

from misstep.core.maths.evaluation import NOWHERE, Evaluated, Point, evaluate, readings, value_of
from misstep.core.maths.limits import PastLimit, Undecided
from misstep.core.maths.nodes import (
    Node,
    bare,
    build,
    likeliest,
    literal,
    literals,
    number,
    rewrite,
    walk,
)
from misstep.core.maths.values import Matrix, Value, size_of

_MAX_ROUNDED = 12
_PIECEWISE = frozenset({"floor", "ceil", "max", "min", "mod", "gcd", "lcm"})


class Closeness(Enum):
    EXACT = auto()
    ROUNDED = auto()
    DIFFERENT = auto()


@dataclass(frozen=True, slots=True)
class ValueComparison:
    match: Closeness
    left: Value
    right: Value
    """With `left`, the values under the reading in which the sides are closest."""


def possible_values(node: Node, point: Point = NOWHERE) -> list[tuple[Node, Evaluated]]:
    """Each reading that has a value, with that value. Raises `Undecided` if none has."""
    if not node.forks:
        return [(node, evaluate(node, point))]
    found = []
    for reading in readings(node):
        try:
            found.append((reading, evaluate(reading, point)))
        except PastLimit:
            raise
        except Undecided:
            continue
    if not found:
        raise Undecided
    return found


def distance(left: Value, right: Value) -> Fraction | float:
    if isinstance(left, Matrix) and isinstance(right, Matrix):
        if left.shape != right.shape and left.shape != right.shape[::-1]:
            raise Undecided
        if left.shape != right.shape and 1 not in left.shape:
            raise Undecided
        return max(distance(a, b) for a, b in zip(left.entries, right.entries, strict=True))
    if isinstance(left, Matrix) or isinstance(right, Matrix):
        raise Undecided
    try:
        return size_of(left - right)
    except OverflowError:
        raise Undecided from None


def magnitude(value: Value) -> Fraction | float:
    return max(map(size_of, value.entries)) if isinstance(value, Matrix) else size_of(value)


def compare(
    left: Node,
    right: Node,
    point: Point = NOWHERE,
    *,
    is_rounded: Callable[[Node], bool] = lambda _: False,
    tolerance: Fraction = Fraction(0),
) -> ValueComparison:
    """`is_rounded` picks the written numbers that may be off by less than their last digit.

    `tolerance` is a share of the value by which the sides may differ besides.
    """
    pairs = [(a, b) for a in possible_values(left, point) for b in possible_values(right, point)]
    gaps = [distance(a.value, b.value) for (_, a), (_, b) in pairs]
    for ((_, a), (_, b)), gap in zip(pairs, gaps, strict=True):
        if gap <= a.error + b.error:
            return ValueComparison(Closeness.EXACT, a.value, b.value)
    for ((left_reading, a), (right_reading, b)), gap in zip(pairs, gaps, strict=True):
        slack = _slack(left_reading, a.value, point, is_rounded)
        slack += _slack(right_reading, b.value, point, is_rounded)
        if gap < slack or gap <= tolerance * magnitude(a.value):
            return ValueComparison(Closeness.ROUNDED, a.value, b.value)
    (_, a), (_, b) = pairs[0]
    if (left.forks | right.forks) & {"radians", "percent", "±", "base ten"}:
        shares = [
            gap / (magnitude(a.value) + magnitude(b.value))
            for ((_, a), (_, b)), gap in zip(pairs, gaps, strict=True)
        ]
        (_, a), (_, b) = pairs[shares.index(min(shares))]
    return ValueComparison(Closeness.DIFFERENT, a.value, b.value)


def _slack(
    node: Node, value: Value, point: Point, is_rounded: Callable[[Node], bool]
) -> Fraction | float:
    """How far the value moves if each rounded number moves by one in its last digit."""
    rounded = {numeral for numeral in literals(node) if is_rounded(numeral)}
    if len(rounded) > _MAX_ROUNDED:
        raise Undecided
    slack: Fraction | float = Fraction(0)
    for numeral in sorted(rounded, key=lambda numeral: numeral.name):
        unit = Fraction(1, 10**numeral.places)
        moved = (_with_value(node, numeral, numeral.value + nudge) for nudge in (unit, -unit))
        slack += max(distance(evaluate(version, point).value, value) for version in moved)
    return slack


def _with_value(node: Node, numeral: Node, value: Fraction) -> Node:
    return rewrite(node, lambda part: number(value) if part == numeral else None)


def generic_value(name: str, draw: int = 0) -> Fraction:
    """A value between 0 and 1 that no formula will single out, the same on every run."""
    return Fraction(101 + zlib.crc32(f"{draw}:{name}".encode()) * 7919 % 800, 1009)


def _sample_points(symbols: frozenset[str]) -> Iterator[Point]:
    yield {name: 2 + 3 * generic_value(name) for name in symbols}
    yield {name: generic_value(name, 1) for name in symbols}
    yield {name: 9 - 3 * generic_value(name) for name in symbols}
    yield {name: -3 * generic_value(name, 2) for name in symbols}
    yield {name: 101 + generic_value(name, 3) for name in symbols}


def _whole_points(symbols: frozenset[str]) -> Iterator[Point]:
    for draw, lowest in enumerate((11, 12, 17)):
        ranked = sorted(symbols, reverse=draw != 1)
        yield {
            name: Fraction(lowest + 6 * (len(ranked) - place)) for place, name in enumerate(ranked)
        }


def is_identity(left: Node, right: Node) -> bool | None:
    """True if the sides agree for all values in some range; False if at no point tried.

    Agreeing in one range is enough, since `√(x²) = x` is right where `x` is known to be positive.
    """
    symbols = left.symbols | right.symbols
    refuted = 0
    for points in (_sample_points(symbols), _whole_points(symbols)):
        for point in points:
            try:
                result = compare(left, right, point)
            except Undecided:
                continue
            is_faint = not isinstance(result.left, Fraction) and 0 < magnitude(result.left) < 1e-7
            if result.match is Closeness.EXACT and is_faint:
                continue
            if result.match is Closeness.EXACT:
                return None if _is_piecewise(left) or _is_piecewise(right) else True
            refuted += 1
            if refuted == 2 and _is_rational(left) and _is_rational(right):
                return False
    return False if refuted > 1 and not (_is_piecewise(left) or _is_piecewise(right)) else None


def _is_piecewise(node: Node) -> bool:
    return any(part.op == "function" and part.name in _PIECEWISE for part in walk(node))


def _is_rational(node: Node) -> bool:
    return not any(
        part.symbols
        and (part.op == "function" or (part.op == "power" and not _has_whole_power(part)))
        for part in walk(node)
    )


def _has_whole_power(node: Node) -> bool:
    return node.args[1].op == "number" and node.args[1].value.denominator == 1


_MAX_OPERANDS = 40


def differing_parts(left: Node, right: Node) -> tuple[Node, Node] | None:
    """For `6·14 + 5` and `74 + 5`, the pair `6·14` and `74`. None if they share no part."""
    left, right = bare(left), bare(right)
    if left.op != right.op:
        return None
    if left.op == "fork" and left.name == right.name and left.name in ("radians", "base ten"):
        return differing_parts(likeliest(left), likeliest(right)) if left.symbols else None
    if left.op in ("add", "multiply"):
        pair = _without_shared_operands(left, right)
    elif left.op in ("divide", "negate", "power") or (left.op, left.name) == (
        "function",
        right.name,
    ):
        pair = _changed_argument(left, right)
    else:
        return None
    if pair is None:
        return None
    inner = differing_parts(*pair)
    return inner if inner and not literal(inner[0]) else pair


def _fingerprint(node: Node) -> Value | Node:
    value = value_of(node, {name: 2 + generic_value(name) for name in node.symbols})
    if value is None or "±" in node.forks:
        return node
    return float(f"{value:.11g}") if isinstance(value, float) else value


def _operands(node: Node, op: str) -> list[Node]:
    if node.op != op:
        return [node]
    return [operand for arg in node.args for operand in _operands(arg, op)]


def _without_shared_operands(left: Node, right: Node) -> tuple[Node, Node] | None:
    before, after = _operands(left, left.op), _operands(right, left.op)
    if len(before) + len(after) > _MAX_OPERANDS:
        return None
    prints = [_fingerprint(operand) for operand in after]
    changed = []
    for operand in before:
        mark = _fingerprint(operand)
        if mark in prints and mark != 0:
            del after[prints.index(mark)]
            prints.remove(mark)
        else:
            changed.append(operand)
    if not changed or not after or len(changed) == len(before):
        return None
    return _joined(left, changed), _joined(left, after)


def _joined(like: Node, operands: list[Node]) -> Node:
    if len(operands) > 1 and like.op == "add":
        return build("add", *operands)
    node = operands[0]
    for operand in operands[1:]:
        node = build("multiply", node, operand, name=like.name)
    return node


def _changed_argument(left: Node, right: Node) -> tuple[Node, Node] | None:
    if len(left.args) != len(right.args):
        return None
    pairs = zip(left.args, right.args, strict=True)
    changed = [(a, b) for a, b in pairs if _fingerprint(a) != _fingerprint(b)]
    return changed[0] if len(changed) == 1 else None


def has_same_shape(left: Node, right: Node) -> bool:
    """Whether only numbers and signs differ, as between two equations of one system."""
    left, right = _unsigned(left), _unsigned(right)
    if not left.symbols and not right.symbols:
        return bool(literal(left)) == bool(literal(right))
    return (
        left.op == right.op
        and len(left.args) == len(right.args)
        and (left.op != "symbol" or left.name == right.name)
        and all(has_same_shape(a, b) for a, b in zip(left.args, right.args, strict=True))
    )


def _unsigned(node: Node) -> Node:
    """`node` without its sign or a plain coefficient."""
    while True:
        if node.op == "negate":
            node = node.args[0]
        elif node.op == "multiply" and literal(node.args[0]) and node.args[1].symbols:
            node = node.args[1]
        else:
            return node
