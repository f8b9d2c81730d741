"""The value of an expression, under each of its readings."""

import cmath
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from types import MappingProxyType
from typing import TypeAlias

from misstep.core.maths.limits import MAX_SUM_TERMS, PastLimit, Undecided, check_bits, spend
from misstep.core.maths.nodes import Node, choose
from misstep.core.maths.values import (
    FUNCTIONS,
    Matrix,
    Number,
    Value,
    bits_of,
    integer,
    power,
    scalar,
    size_of,
)

Point: TypeAlias = Mapping[str, Value]
NOWHERE: Point = MappingProxyType({})

_CONSTANTS: dict[str, Number] = {"π": math.pi, "e": math.e, "i": 1j}
_MAX_FORKS = 5
_RELATIVE_ERROR = 1e-10


@dataclass(frozen=True, slots=True)
class Evaluated:
    value: Value
    error: float
    """A generous bound on floating-point error; 0 if the value is exact."""


def readings(node: Node) -> Iterator[Node]:
    """Each way to read `node`, the likeliest first."""
    if not node.forks:
        yield node
        return
    questions = sorted(node.forks)
    if len(questions) > _MAX_FORKS:
        raise Undecided
    for answers in product((0, 1), repeat=len(questions)):
        spend(node.size)
        yield choose(node, dict(zip(questions, answers, strict=True)))


def evaluate(node: Node, point: Point = NOWHERE) -> Evaluated:
    """The value under the likeliest reading. Raises `Undecided` where there is none."""
    spend(node.size)
    evaluator = _Evaluator(point)
    try:
        value = evaluator.value(node)
    except (ArithmeticError, ValueError):
        raise Undecided from None
    return Evaluated(value, evaluator.largest_inexact * _RELATIVE_ERROR)


def value_of(node: Node, point: Point = NOWHERE) -> Value | None:
    try:
        return evaluate(node, point).value
    except PastLimit:
        raise
    except Undecided:
        return None


class _Evaluator:
    def __init__(self, point: Point) -> None:
        self.point = point
        self.largest_inexact = 0.0

    def value(self, node: Node) -> Value:
        if node.op == "number":
            return node.value
        value = self._compute(node)
        if isinstance(value, Fraction):
            check_bits(bits_of(value))
            return value
        if isinstance(value, Matrix):
            for entry in value.entries:
                self._note(entry)
            return value
        self._note(value)
        if isinstance(value, complex) and abs(value.imag) <= 1e-14 * abs(value.real):
            return value.real
        return value

    def _note(self, value: Number) -> None:
        if isinstance(value, Fraction):
            check_bits(bits_of(value))
        elif cmath.isfinite(value):
            self.largest_inexact = max(self.largest_inexact, abs(value))
        else:
            raise Undecided

    def _compute(self, node: Node) -> Value:
        args = node.args
        match node.op:
            case "group" | "fork":
                return self.value(args[0])
            case "symbol" | "call":
                if node.name not in self.point:
                    raise Undecided
                return self.point[node.name]
            case "constant":
                return _CONSTANTS[node.name]
            case "add":
                total = self.value(args[0])
                for arg in args[1:]:
                    total = _add(total, self.value(arg))
                return total
            case "negate":
                value = self.value(args[0])
                return value.scaled(Fraction(-1)) if isinstance(value, Matrix) else -value
            case "multiply":
                return _multiply(self.value(args[0]), self.value(args[1]), node.name)
            case "divide":
                return _multiply(self.value(args[0]), 1 / scalar(self.value(args[1])), "")
            case "power":
                return power(self.value(args[0]), self.value(args[1]))
            case "function" if node.name.startswith("="):
                return self.value(args[0])
            case "function":
                return FUNCTIONS[node.name](*map(self.value, args))
            case "tuple" if node.name == "(":
                return Matrix(tuple((scalar(self.value(arg)),) for arg in args))
            case "matrix":
                return Matrix(tuple(tuple(scalar(self.value(x)) for x in r.args) for r in args))
            case "sum" | "product":
                return self._series(node)
        raise Undecided

    def _series(self, node: Node) -> Value:
        first, last = integer(self.value(node.args[0])), integer(self.value(node.args[1]))
        if last - first >= MAX_SUM_TERMS:
            raise PastLimit(f"a sum or product is past the limit of {MAX_SUM_TERMS:,} terms")
        if last < first:
            raise Undecided
        spend((last - first + 1) * node.args[2].size)
        outer = self.point
        self.point = point = dict(outer)
        total: Number = Fraction(node.op == "product")
        for index in range(first, last + 1):
            point[node.name] = Fraction(index)
            term = scalar(self.value(node.args[2]))
            total = total + term if node.op == "sum" else total * term
            self._note(total)
        self.point = outer
        return total


def _add(left: Value, right: Value) -> Value:
    if isinstance(left, Matrix) and isinstance(right, Matrix):
        return left.plus(right)
    total = scalar(left) + scalar(right)
    if isinstance(total, Fraction):
        check_bits(bits_of(total))
    elif size_of(total) < 1e-13 * size_of(scalar(left)):
        return 0.0  # a root would magnify what rounding left over
    return total


def _multiply(left: Value, right: Value, sign: str) -> Value:
    if not isinstance(left, Matrix):
        return right.scaled(left) if isinstance(right, Matrix) else left * right
    if not isinstance(right, Matrix):
        return left.scaled(right)
    if left.is_vector and right.is_vector:
        if sign not in ("×", "·"):
            raise Undecided
        return left.cross(right) if sign == "×" else left.dot(right)
    result = left.times(right)
    return result.rows[0][0] if result.shape == (1, 1) else result
