"""Numbers and small matrices, with their powers, roots and named functions.

Rationals are exact, and only irrational values are floating point. An operation refuses work past
the limits before it starts.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from misstep.core.maths.limits import Undecided, check_bits, spend

Number: TypeAlias = Fraction | float | complex
_LARGEST_SQUARE = 6


@dataclass(frozen=True, slots=True)
class Matrix:
    """A point or a vector is a matrix of one column."""

    rows: tuple[tuple[Number, ...], ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def is_vector(self) -> bool:
        return len(self.rows[0]) == 1

    @property
    def entries(self) -> list[Number]:
        return [entry for row in self.rows for entry in row]

    def transposed(self) -> "Matrix":
        return Matrix(tuple(zip(*self.rows, strict=True)))

    def scaled(self, factor: Number) -> "Matrix":
        return Matrix(tuple(tuple(entry * factor for entry in row) for row in self.rows))

    def plus(self, other: "Matrix") -> "Matrix":
        if self.shape != other.shape:
            raise Undecided
        pairs = zip(self.rows, other.rows, strict=True)
        return Matrix(tuple(tuple(a + b for a, b in zip(*pair, strict=True)) for pair in pairs))

    def times(self, other: "Matrix") -> "Matrix":
        if self.shape[1] != other.shape[0]:
            raise Undecided
        spend(len(self.rows) * len(other.entries))
        columns = other.transposed().rows
        return Matrix(tuple(tuple(_dot(row, column) for column in columns) for row in self.rows))

    def dot(self, other: "Matrix") -> Number:
        if self.shape != other.shape:
            raise Undecided
        return _dot(tuple(self.entries), tuple(other.entries))

    def cross(self, other: "Matrix") -> "Matrix":
        if not self.shape == other.shape == (3, 1):
            raise Undecided
        (a, b, c), (x, y, z) = self.entries, other.entries
        return Matrix(((b * z - c * y,), (c * x - a * z,), (a * y - b * x,)))

    def determinant(self) -> Number:
        size = len(self.rows)
        if self.shape != (size, size) or size > _LARGEST_SQUARE:
            raise Undecided
        spend(size * size)
        terms = (entry * self._cofactor(0, column) for column, entry in enumerate(self.rows[0]))
        return sum(terms, Fraction(0))

    def inverse(self) -> "Matrix":
        scale, places = 1 / self.determinant(), range(len(self.rows))
        return Matrix(tuple(tuple(self._cofactor(j, i) * scale for j in places) for i in places))

    def _cofactor(self, row: int, column: int) -> Number:
        rest = tuple(r[:column] + r[column + 1 :] for i, r in enumerate(self.rows) if i != row)
        minor = Matrix(rest).determinant() if rest else Fraction(1)
        return -minor if (row + column) % 2 else minor


Value: TypeAlias = Number | Matrix


def _dot(left: tuple[Number, ...], right: tuple[Number, ...]) -> Number:
    return sum((a * b for a, b in zip(left, right, strict=True)), Fraction(0))


def scalar(value: Value) -> Number:
    if isinstance(value, Matrix):
        raise Undecided
    return value


def real(value: Value) -> Fraction | float:
    value = scalar(value)
    if not isinstance(value, complex):
        return value
    if abs(value.imag) > 1e-12 * abs(value):
        raise Undecided
    return value.real


def snapped(value: Value) -> Fraction | float:
    """A real value, made exact if it is a whole number but for rounding error."""
    value = real(value)
    if isinstance(value, float):
        if abs(value) > 1e9:
            raise Undecided
        if abs(value - round(value)) < 1e-13 * max(1.0, abs(value)):
            return Fraction(round(value))
    return value


def integer(value: Value) -> int:
    value = snapped(value)
    if not isinstance(value, Fraction) or value.denominator != 1:
        raise Undecided
    return value.numerator


def size_of(value: Number) -> Fraction | float:
    """`abs`, with a result that type checkers can compare."""
    return abs(value) if isinstance(value, Fraction) else float(abs(value))


_LARGEST_MATRIX_POWER = 64


def bits_of(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def power(base: Value, exponent: Value) -> Value:
    exponent = scalar(exponent)
    if isinstance(base, Matrix):
        return _matrix_power(base, integer(exponent))
    if base == 0 and exponent == 0:
        raise Undecided
    if isinstance(exponent, Fraction) and exponent.denominator == 1:
        count = exponent.numerator
        if not isinstance(base, Fraction):
            if base in (1j, -1j):
                count %= 4
            elif abs(count) > 10_000:
                raise Undecided  # rounding error grows with the exponent
            return base**count
        if base in (0, 1, -1):
            return base ** (count if abs(count) < 3 else (2 + count % 2) * (1 if count > 0 else -1))
        check_bits(min(abs(count), 10**9) * math.log2(max(abs(base.numerator), base.denominator)))
        return base**count
    if isinstance(exponent, Fraction) and exponent.denominator <= 1000:
        return power(root(base, Fraction(exponent.denominator)), Fraction(exponent.numerator))
    if not isinstance(base, complex) and base < 0:
        raise Undecided
    return complex(base) ** complex(exponent)


def _matrix_power(base: Matrix, count: int) -> Matrix:
    if not 0 < abs(count) <= _LARGEST_MATRIX_POWER:
        raise Undecided
    result = base = base.inverse() if count < 0 else base
    for _ in range(abs(count) - 1):
        result = result.times(base)
        check_bits(max((bits_of(x) for x in result.entries if isinstance(x, Fraction)), default=0))
    return result


def root(radicand: Value, index: Value) -> Number:
    degree, value = integer(index), real(radicand)
    if not 1 <= degree <= 1000 or (value < 0 and degree % 2 == 0 and degree != 2):
        raise Undecided
    if value < 0:
        return root(-value, index) * (1j if degree == 2 else -1)
    if isinstance(value, Fraction):
        top, bottom = _whole_root(value.numerator, degree), _whole_root(value.denominator, degree)
        if top is not None and bottom is not None:
            return Fraction(top, bottom)
    return math.pow(value, 1 / degree)


def _whole_root(value: int, degree: int) -> int | None:
    guess = math.isqrt(value) if degree == 2 else round(math.pow(value, 1 / degree))
    return guess if guess**degree == value else None


def _factorial(value: Value) -> Fraction:
    count = integer(value)
    if count < 0:
        raise Undecided
    check_bits(math.lgamma(min(count, 10**9) + 1) / math.log(2))
    return Fraction(math.factorial(count))


def _binomial(top: Value, bottom: Value) -> Fraction:
    n, k = integer(top), integer(bottom)
    if n < 0:
        raise Undecided
    if not 0 <= k <= n:
        return Fraction(0)
    check_bits(min(n, min(k, n - k) * n.bit_length(), 10**9))
    return Fraction(math.comb(n, k))


def _logarithm(value: Value, base: Value = Fraction(10)) -> Fraction | float:
    return snapped(_natural_log(value) / _natural_log(base))


def _natural_log(value: Value) -> float:
    value = real(value)
    if isinstance(value, Fraction):
        return math.log(value.numerator) - math.log(value.denominator)
    return math.log(value)


def _magnitude(value: Value) -> Number:
    if not isinstance(value, Matrix):
        return size_of(value)
    return root(value.dot(value), Fraction(2)) if value.is_vector else value.determinant()


def _matrix(value: Value) -> Matrix:
    if not isinstance(value, Matrix):
        raise Undecided
    return value


def _periodic(wave: Callable[[float], float], value: Value) -> float:
    angle = float(real(value))
    if abs(angle) > 1e5:
        raise Undecided
    height = wave(angle)
    return 0.0 if abs(height) < 1e-15 * max(1.0, abs(angle)) else height


def _sin(value: Value) -> float:
    return _periodic(math.sin, value)


def _cos(value: Value) -> float:
    return _periodic(math.cos, value)


def _least_common_multiple(*values: Value) -> Fraction:
    numbers = [integer(value) for value in values]
    check_bits(sum(n.bit_length() for n in numbers))
    return Fraction(math.lcm(*numbers))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "root": root,
    "factorial": _factorial,
    "binom": _binomial,
    "log": _logarithm,
    "ln": _natural_log,
    "exp": lambda x: cmath.exp(complex(scalar(x))),
    "abs": _magnitude,
    "floor": lambda x: Fraction(math.floor(snapped(x))),
    "ceil": lambda x: Fraction(math.ceil(snapped(x))),
    "gcd": lambda *values: Fraction(math.gcd(*map(integer, values))),
    "lcm": _least_common_multiple,
    "mod": lambda x, modulus: Fraction(integer(x) % integer(modulus)),
    "max": lambda *values: max(map(real, values)),
    "min": lambda *values: min(map(real, values)),
    "det": lambda x: _matrix(x).determinant(),
    "transpose": lambda x: _matrix(x).transposed(),
    "degrees": lambda x: math.radians(real(x)),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    "cot": lambda x: _cos(x) / _sin(x),
    "sec": lambda x: 1 / _cos(x),
    "csc": lambda x: 1 / _sin(x),
    "arcsin": lambda x: math.asin(real(x)),
    "arccos": lambda x: math.acos(real(x)),
    "arctan": lambda x: math.atan(real(x)),
    "sinh": lambda x: math.sinh(real(x)),
    "cosh": lambda x: math.cosh(real(x)),
    "tanh": lambda x: math.tanh(real(x)),
}
