"""Powers, roots and the named functions, each refusing work past the limits before it starts."""

import cmath
import math
from collections.abc import Callable
from fractions import Fraction

from misstep.core.maths.limits import Undecided, check_bits
from misstep.core.maths.values import Matrix, Number, Value, integer, real, scalar, size_of, snapped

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
