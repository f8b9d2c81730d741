"""Numbers and small matrices. Rationals are exact; only irrational values are floating point."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from misstep.core.maths.limits import Undecided, spend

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
