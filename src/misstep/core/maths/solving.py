"""Sample solutions of a few equations, to test what follows from them.

Polynomial equations are solved. For others, such as `√(x + 3) = 2^x`, real roots are searched for.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice

from misstep.core.maths.algebra import (
    ONE,
    Polynomial,
    by_power,
    minus,
    plus,
    raised,
    scaled,
    times,
    total,
    value_at,
    variables,
)
from misstep.core.maths.comparison import generic_value
from misstep.core.maths.evaluation import Point, evaluate
from misstep.core.maths.limits import PastLimit, Undecided, spend
from misstep.core.maths.nodes import Node, walk
from misstep.core.maths.values import Number, real, root

_MAX_BRANCHES = 12
_HIGHEST_DEGREE = 12


def solutions(
    equations: Sequence[Polynomial], unknowns: frozenset[str], draw: int = 4
) -> list[dict[str, Number]]:
    """One point on each branch of `p = 0` for the given polynomials; free unknowns are generic.

    An equation that contradicts earlier ones, or that is too hard once they are used, is dropped.
    """
    names = unknowns.union(*map(variables, equations))
    start: dict[str, Number] = {name: 1 + 2 * generic_value(name, draw) for name in names}
    try:
        return list(islice(_solve(list(equations), start), _MAX_BRANCHES))
    except PastLimit:
        raise
    except (Undecided, ArithmeticError):
        return []


def _solve(equations: list[Polynomial], start: dict[str, Number]) -> Iterator[dict[str, Number]]:
    equations = [equation for equation in equations if variables(equation)]
    if not equations:
        yield dict(start)
        return
    for place, equation in enumerate(equations):
        options = _isolate(equation)
        if options is None:
            continue
        rest = equations[:place] + equations[place + 1 :]
        for variable, top, bottom in options:
            for point in _solve(_eliminate(rest, variable, top, bottom), start):
                if divisor := value_at(bottom, point):
                    point[variable] = value_at(top, point) / divisor
                    yield point
        return
    coefficients = by_power(equations[0], variable := min(variables(equations[0])))
    for found in roots({power: value_at(part, start) for power, part in coefficients.items()}):
        yield {**start, variable: found}


def _isolate(equation: Polynomial) -> list[tuple[str, Polynomial, Polynomial]] | None:
    """The ways to write one variable as a quotient of the others."""
    names = sorted(variables(equation))
    if len(names) == 1:
        coefficients = {power: part[()] for power, part in by_power(equation, names[0]).items()}
        if max(coefficients) > _HIGHEST_DEGREE:
            return None
        return [(names[0], total([((), found)]), ONE) for found in roots(coefficients)]
    linear = []
    for name in names:
        parts = by_power(equation, name)
        if max(parts) == 1:
            linear.append((name, scaled(parts.get(0, {}), Fraction(-1)), parts[1]))
    return [min(linear, key=lambda option: len(variables(option[2])))] if linear else None


def _eliminate(
    equations: list[Polynomial], variable: str, top: Polynomial, bottom: Polynomial
) -> list[Polynomial]:
    reduced = []
    for equation in equations:
        parts = by_power(equation, variable)
        result: Polynomial = {}
        try:
            for power, part in parts.items():
                cleared = times(raised(top, power), raised(bottom, max(parts) - power))
                result = plus(result, times(part, cleared))
        except PastLimit:
            raise
        except Undecided:
            continue
        reduced.append(result)
    return reduced


def roots(coefficients: dict[int, Number]) -> list[Number]:
    """The distinct roots of a polynomial in one variable, exact where they are rational."""
    coefficients = {power: value for power, value in coefficients.items() if value}
    lowest, highest = min(coefficients, default=0), max(coefficients, default=0)
    if highest - lowest > _HIGHEST_DEGREE:
        raise Undecided
    dense = [coefficients.get(power, Fraction(0)) for power in range(highest, lowest - 1, -1)]
    found: list[Number] = [Fraction(0)] if lowest else []
    if len(dense) == 2:
        found.append(-dense[1] / dense[0])
    elif len(dense) == 3 and not any(isinstance(value, complex) for value in dense):
        a, b, c = dense
        spread = root(b * b - 4 * a * c, Fraction(2))
        found += [(-b + spread) / (2 * a), (-b - spread) / (2 * a)]
    elif len(dense) > 2:
        found += _numerical_roots(dense)
    return list(dict.fromkeys(found))


def _numerical_roots(dense: list[Number]) -> list[Number]:
    import numpy as np  # most traces never need it

    spend(50 * len(dense))
    coefficients = np.array([complex(value / dense[0]) for value in dense])
    if not np.isfinite(coefficients).all():
        raise Undecided
    found: list[Number] = []
    for estimate in map(complex, np.roots(coefficients)):
        # A repeated root comes out blurred, so try the nearest simple fraction.
        simple = Fraction(estimate.real).limit_denominator(60)
        terms = (value * simple**power for power, value in enumerate(reversed(dense)))
        if abs(estimate - simple) < 0.02 and sum(terms) == 0:
            found.append(simple)
        else:
            found.append(estimate.real if abs(estimate.imag) < 1e-9 * abs(estimate) else estimate)
    return sorted(found, key=lambda value: (value.real, value.imag))


def is_combination(target: Polynomial, equations: Sequence[Polynomial]) -> bool:
    """Whether adding multiples of `equations` gives `target`, as adding two equations does."""
    basis: list[Polynomial] = []
    try:
        for equation in equations:
            if (reduced := _reduce(equation, basis)) and variables(reduced):
                basis.append(reduced)
        return not _reduce(target, basis)
    except PastLimit:
        raise
    except (Undecided, ArithmeticError):
        return False


def _reduce(polynomial: Polynomial, basis: list[Polynomial]) -> Polynomial:
    for member in basis:
        pivot = max(member)
        if pivot in polynomial:
            polynomial = minus(polynomial, scaled(member, polynomial[pivot] / member[pivot]))
    return polynomial


_SMOOTH = frozenset({"root", "log", "ln", "exp", "abs"})
_SIZES = [0.0137 * 1.9**power for power in range(22)]
_GRID = [-size for size in reversed(_SIZES[:14])] + _SIZES
_HALVINGS = 48


def can_search(node: Node) -> bool:
    return not node.forks and all(
        part.op not in ("call", "sum", "product", "tuple", "matrix")
        and (part.op != "function" or part.name in _SMOOTH or not part.symbols)
        for part in walk(node)
    )


def real_solutions(residual: Node, unknown: str) -> list[Point]:
    """Points at which `residual` crosses zero as `unknown` varies. Some may be missed."""
    point = {name: float(1 + generic_value(name)) for name in residual.symbols}

    def height(x: float) -> float | None:
        try:
            return float(real(evaluate(residual, {**point, unknown: x}).value))
        except PastLimit:
            raise
        except (Undecided, OverflowError):
            return None

    heights = [height(x) for x in _GRID]
    found: list[Point] = []
    for low, high, first, last in zip(_GRID, _GRID[1:], heights, heights[1:], strict=False):
        if first is None or last is None or first * last >= 0:
            continue
        level: float | None = first
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            if (level := height(middle)) is None:
                break
            low, high = (middle, high) if level * first > 0 else (low, middle)
        if level is not None and abs(level) < 1e-9 * (abs(first) + abs(last)):  # not a pole
            found.append({**point, unknown: low})
    return found
