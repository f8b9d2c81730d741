"""Algebra on expression trees: sparse polynomials, and derivatives.

Coefficients are exact or irrational. Every operation counts against the limit on work.
"""

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import TypeAlias

from misstep.core.maths.display import show, show_value, superscript
from misstep.core.maths.evaluation import evaluate
from misstep.core.maths.limits import Undecided, check_bits, spend
from misstep.core.maths.nodes import (
    Node,
    build,
    function,
    likeliest,
    number,
    rewrite,
    subtract,
    symbol,
)
from misstep.core.maths.values import Number, bits_of, integer, scalar, size_of

Monomial: TypeAlias = tuple[tuple[str, int], ...]
Polynomial: TypeAlias = dict[Monomial, Number]

_MAX_TERMS = 120
_HIGHEST_POWER = 12
ONE: Polynomial = {(): Fraction(1)}


def total(terms: Iterable[tuple[Monomial, Number]]) -> Polynomial:
    result: Polynomial = {}
    for monomial, coefficient in terms:
        before = result.pop(monomial, None)
        if before is not None:
            coefficient += before
            if not isinstance(coefficient, Fraction) and abs(coefficient) < 1e-9 * size_of(before):
                continue
        if isinstance(coefficient, Fraction):
            check_bits(bits_of(coefficient))
        if coefficient:
            result[monomial] = coefficient
    if len(result) > _MAX_TERMS:
        raise Undecided
    return result


def plus(left: Polynomial, right: Polynomial) -> Polynomial:
    spend(len(left) + len(right))
    return total([*left.items(), *right.items()])


def scaled(polynomial: Polynomial, factor: Number) -> Polynomial:
    return total((monomial, value * factor) for monomial, value in polynomial.items())


def minus(left: Polynomial, right: Polynomial) -> Polynomial:
    return plus(left, scaled(right, Fraction(-1)))


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    if left == ONE or right == ONE:
        return right if left == ONE else left
    spend(3 * len(left) * len(right))
    return total((_merge(m, n), a * b) for m, a in left.items() for n, b in right.items())


def _merge(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    powers = dict(left)
    for name, power in right:
        powers[name] = powers.get(name, 0) + power
    return tuple(sorted(powers.items()))


def raised(polynomial: Polynomial, power: int) -> Polynomial:
    if power > _HIGHEST_POWER:
        if len(polynomial) != 1 or next(iter(polynomial.values())) != 1:
            raise Undecided
        return {tuple((name, own * power) for name, own in next(iter(polynomial))): Fraction(1)}
    result = ONE
    for _ in range(power):
        result = times(result, polynomial)
    return result


def variables(polynomial: Polynomial) -> set[str]:
    return {name for monomial in polynomial for name, _ in monomial}


def degree(polynomial: Polynomial) -> int:
    return max((sum(power for _, power in monomial) for monomial in polynomial), default=0)


def by_power(polynomial: Polynomial, variable: str) -> dict[int, Polynomial]:
    """The coefficient of each power of `variable`."""
    spend(len(polynomial))
    coefficients: dict[int, Polynomial] = {}
    for monomial, value in polynomial.items():
        rest = tuple(factor for factor in monomial if factor[0] != variable)
        coefficients.setdefault(dict(monomial).get(variable, 0), {})[rest] = value
    return coefficients


def value_at(polynomial: Polynomial, point: Mapping[str, Number]) -> Number:
    spend(2 * len(polynomial))
    result: Number = Fraction(0)
    for monomial, value in polynomial.items():
        for name, power in monomial:
            base = point[name]
            check_bits(power * (bits_of(base) if isinstance(base, Fraction) else 1))
            value *= base**power
        result += value
    return result


def with_atoms(node: Node) -> Node:
    """`node` with each part that is not algebraic, such as `sin x` or `2^n`, as one unknown."""

    def replace(part: Node) -> Node | None:
        if not part.symbols:
            return part
        if part.op == "power" and _whole_exponent(part) is not None:
            return build("power", with_atoms(part.args[0]), part.args[1])
        if part.op == "function" and part.name.startswith("="):
            return with_atoms(part.args[0])
        return symbol(show(part)) if part.op in ("power", "function", "sum", "product") else None

    return rewrite(likeliest(node), replace)


def _whole_exponent(node: Node) -> int | None:
    try:
        return None if node.args[1].symbols else integer(evaluate(node.args[1]).value)
    except Undecided:
        return None


def quotient(node: Node) -> tuple[Polynomial, Polynomial]:
    """`node` as a numerator and a denominator, multiplied out but not cancelled."""
    try:
        return _quotient(node)
    except ArithmeticError:
        raise Undecided from None


def _quotient(node: Node) -> tuple[Polynomial, Polynomial]:
    if not node.symbols:
        return total([((), scalar(evaluate(node).value))]), ONE
    if node.op in ("symbol", "call"):
        return {((node.name, 1),): Fraction(1)}, ONE
    if node.op not in ("group", "fork", "negate", "add", "multiply", "divide", "power"):
        raise Undecided
    top, bottom = _quotient(node.args[0])
    if node.op == "negate":
        return scaled(top, Fraction(-1)), bottom
    if node.op == "power":
        power = _whole_exponent(node)
        if power is None:
            raise Undecided
        top, bottom = (bottom, top) if power < 0 else (top, bottom)
        return raised(top, abs(power)), raised(bottom, abs(power))
    for other_top, other_bottom in map(_quotient, node.args[1:] if node.op != "fork" else ()):
        if node.op == "multiply":
            top, bottom = times(top, other_top), times(bottom, other_bottom)
        elif node.op == "divide":
            top, bottom = times(top, other_bottom), times(bottom, other_top)
        elif bottom == other_bottom:
            top = plus(top, other_top)
        else:
            top = plus(times(top, other_bottom), times(other_top, bottom))
            bottom = times(bottom, other_bottom)
    if not bottom:
        raise Undecided
    return (top, bottom) if variables(bottom) else (scaled(top, 1 / bottom[()]), ONE)


def expanded(node: Node) -> Polynomial | None:
    """`node` multiplied out, if it is a polynomial."""
    try:
        top, bottom = quotient(with_atoms(node))
    except Undecided:
        return None
    return top if bottom == ONE else None


def show_polynomial(polynomial: Polynomial) -> str:
    def rank(monomial: Monomial) -> tuple[int, list[tuple[str, int]]]:
        return -sum(power for _, power in monomial), [(name, -power) for name, power in monomial]

    text = ""
    for monomial in sorted(polynomial, key=rank):
        value = polynomial[monomial]
        is_negative = not isinstance(value, complex) and value < 0
        amount = show_value(-value if is_negative else value, as_fraction=True)
        gap = "" if all(len(name) == 1 for name, _ in monomial) else "·"
        letters = gap.join(name + superscript(power) * (power > 1) for name, power in monomial)
        if letters:
            amount = "" if amount == "1" else (amount if amount.isdigit() else f"({amount})") + gap
        text += (" − " if is_negative else " + ") + amount + letters
    return "−" + text[3:] if text.startswith(" −") else text[3:] or "0"


def likeness(right: Polynomial, wrong: Polynomial, *, up_to_scale: bool = False) -> float:
    """The share of terms that two polynomials have in common, coefficients included."""
    shared = right.keys() & wrong.keys()
    ratios = {right[term] / wrong[term] for term in shared} if up_to_scale else {Fraction(1)}
    differing = min((len(minus(right, scaled(wrong, ratio))) for ratio in ratios), default=None)
    count = len(right.keys() | wrong.keys())
    return 0.0 if differing is None or not count else 1 - differing / count


_ZERO, _ONE, _TWO = number(0), number(1), number(2)


def _times(left: Node, right: Node) -> Node:
    return build("multiply", left, right, name="·")


def _over(top: Node, bottom: Node) -> Node:
    return build("divide", top, bottom)


def _squared(node: Node) -> Node:
    return build("power", node, _TWO)


def _arcsine_slope(x: Node) -> Node:
    return _over(_ONE, function("root", subtract(_ONE, _squared(x)), _TWO))


_SLOPES: dict[str, Callable[[Node], Node]] = {
    "sin": lambda x: function("cos", x),
    "cos": lambda x: build("negate", function("sin", x)),
    "tan": lambda x: _squared(function("sec", x)),
    "cot": lambda x: build("negate", _squared(function("csc", x))),
    "sec": lambda x: _times(function("sec", x), function("tan", x)),
    "csc": lambda x: build("negate", _times(function("csc", x), function("cot", x))),
    "exp": lambda x: function("exp", x),
    "ln": lambda x: _over(_ONE, x),
    "arcsin": _arcsine_slope,
    "arccos": lambda x: build("negate", _arcsine_slope(x)),
    "arctan": lambda x: _over(_ONE, build("add", _ONE, _squared(x))),
}


def derivative(node: Node, variable: str, *, shown: bool = False) -> Node:
    """Other letters may depend on `variable`, so they make the derivative undecided.

    With `shown`, the result displays as `d/dx(…)`.
    """
    if node.symbols - {variable} or node.forks - {"radians"}:
        raise Undecided
    slope = _slope(likeliest(node), variable)
    return function(f"=d/d{variable} ({show(node)})", slope) if shown else slope


def _slope(node: Node, variable: str) -> Node:
    if not node.symbols:
        return _ZERO
    if node.op == "symbol":
        return _ONE
    first, last = node.args[0], node.args[-1]
    if node.op in ("group", "negate", "add"):
        return build(node.op, *(_slope(arg, variable) for arg in node.args))
    inner = _slope(first, variable)
    if node.op == "multiply":
        return build("add", _times(inner, last), _times(first, _slope(last, variable)))
    if node.op == "divide":
        top = subtract(_times(inner, last), _times(first, _slope(last, variable)))
        return _over(top, _squared(last))
    if node.op == "power" and not last.symbols:
        return _times(_times(last, build("power", first, subtract(last, _ONE))), inner)
    if node.op == "power":
        return _times(node, _slope(_times(last, function("ln", first)), variable))
    if node.name == "root" and not last.symbols:
        return _over(_times(node, inner), _times(last, first))
    if node.name.startswith("="):
        return inner
    if node.op == "function" and node.name in _SLOPES:
        return _times(_SLOPES[node.name](first), inner)
    raise Undecided
