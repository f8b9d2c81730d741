"""Whether an equation follows from others, judged at sample solutions of those others."""

from collections.abc import Sequence
from fractions import Fraction

from misstep.core.maths.comparison import Closeness, distance, magnitude
from misstep.core.maths.evaluation import Point, readings, value_of
from misstep.core.maths.limits import PastLimit, Undecided
from misstep.core.maths.nodes import Node, literals
from misstep.core.maths.solving import can_search, is_combination, real_solutions, solutions
from misstep.scorers.checks.agreement import Precision, compare_written, looks_rounded
from misstep.scorers.checks.memory import Equation, Memory

_MAX_PREMISES = 12
_SOLVER_ERROR = 1e-6


def versions(equation: Equation) -> list[Equation]:
    """The equation under each of its readings; `±` makes two."""
    forks = (equation.left.forks | equation.right.forks) - {"radians", "base ten", "logarithm"}
    if not forks:
        return [equation]
    return [
        Equation(left, right, equation.step)
        for left in readings(equation.left)
        for right in readings(equation.right)
    ][:4]


def follows(
    premises: Sequence[Equation],
    claim: Equation,
    memory: Memory,
    precision: Precision = Precision.EXACT,
) -> bool | None:
    """True if `claim` holds on some branch of the premises, False if on none, else None."""
    precision = _allowing_for_inputs(precision, memory, *premises)
    outcomes = [
        _follows([first, *premises[1:]], version, memory, precision)
        for first in versions(premises[0])
        for version in versions(claim)
    ]
    return True if True in outcomes else None if None in outcomes else False


def _follows(
    premises: Sequence[Equation], claim: Equation, memory: Memory, precision: Precision
) -> bool | None:
    polynomials = [premise.polynomial for premise in premises if premise.polynomial]
    if not polynomials:
        return None
    if claim.polynomial and is_combination(claim.polynomial, polynomials[:1]):
        return True
    outcomes = [
        holds_at(*claim.algebraic, point, memory, precision)
        for point in solutions(polynomials, claim.unknowns)
    ]
    return True if True in outcomes else False if False in outcomes else None


def follows_by_search(
    source: Equation, claim: Equation, memory: Memory, precision: Precision = Precision.EXACT
) -> bool | None:
    """`follows` for equations with roots, logarithms or unknown exponents."""
    residuals = [source.residual, claim.residual]
    if (
        source.symbols != claim.symbols
        or len(source.symbols) > 2
        or not all(map(can_search, residuals))
    ):
        return None
    precision = _allowing_for_inputs(precision, memory, source, claim)
    unknown = min(source.symbols)
    root = value_of(claim.right) if claim.is_assignment else None
    if root is not None and holds_at(source.left, source.right, {unknown: root}, memory, precision):
        return True
    outcomes = [
        holds_at(claim.left, claim.right, point, memory, precision)
        for point in real_solutions(residuals[0], unknown)
    ]
    if True in outcomes or False not in outcomes:
        return True in outcomes or None
    is_special_case = any(
        holds_at(source.left, source.right, point, memory, precision)
        for point in real_solutions(residuals[1], unknown)
    )
    return None if is_special_case else False


def fixes(premises: Sequence[Equation], unknowns: frozenset[str]) -> bool:
    """Whether the premises leave `unknowns` only a few possible values."""
    system = [premise.polynomial for premise in premises if premise.polynomial]
    first, second = (
        [[point[name] for name in sorted(unknowns)] for point in solutions(system, unknowns, draw)]
        for draw in (4, 5)
    )
    return bool(first) and first == second


def _allowing_for_inputs(precision: Precision, memory: Memory, *equations: Equation) -> Precision:
    sides = (side for equation in equations for side in (equation.left, equation.right))
    is_rough = any(looks_rounded(numeral, memory) for side in sides for numeral in literals(side))
    return Precision.APPROXIMATE if is_rough else precision


def holds_at(
    left: Node, right: Node, point: Point, memory: Memory, precision: Precision
) -> bool | None:
    try:
        result = compare_written(left, right, memory, precision, point)
        if result.match is not Closeness.DIFFERENT:
            return True
        if all(isinstance(value, Fraction) for value in point.values()):
            return False
        scale = 1 + magnitude(result.left) + sum(map(magnitude, point.values()))
        return distance(result.left, result.right) <= _SOLVER_ERROR * scale
    except PastLimit:
        raise
    except Undecided:
        return None


def related(claim: Equation, memory: Memory) -> list[Equation]:
    """The known equations that share an unknown with `claim`, or with one that does."""
    known = [equation for equation in memory.known() if equation.polynomial]
    reach = claim.unknowns.union(*(e.unknowns for e in known if e.unknowns & claim.unknowns))
    return [equation for equation in dict.fromkeys(known) if equation.unknowns & reach]


def is_explained(
    claim: Equation,
    memory: Memory,
    source: Equation | None = None,
    *,
    ignoring_values_of: frozenset[str] = frozenset(),
) -> bool:
    """Whether anything established so far, alone or with `source`, gives `claim`."""
    known = [
        equation
        for equation in related(claim, memory)
        if not (equation.is_assignment and equation.symbols <= ignoring_values_of)
    ]
    for equation in known:
        if claim.unknowns <= equation.unknowns and follows([equation], claim, memory):
            return True
    near = known[:_MAX_PREMISES]
    polynomials = [equation.polynomial for equation in known if equation.polynomial]
    if claim.polynomial and is_combination(claim.polynomial, polynomials):
        return True
    for anchor in [source] if source else near[:2]:
        for equation in known:
            are_enough = (
                equation != anchor and claim.unknowns <= anchor.unknowns | equation.unknowns
            )
            if are_enough and follows([anchor, equation], claim, memory):
                return True
    if len(known) < 3:
        return False
    assigned_first = sorted(known, key=lambda equation: not equation.is_assignment)
    systems = (near, assigned_first[:_MAX_PREMISES], known[::-1][:_MAX_PREMISES])
    return any(follows(system, claim, memory) for system in systems)


def has_plain_unknowns(*equations: Equation) -> bool:
    """Whether the unknowns are independent. `sin x` and `cos x` are not, nor `x` and `√x`."""
    symbols = frozenset().union(*(equation.symbols for equation in equations))
    unknowns = frozenset().union(*(equation.unknowns for equation in equations))
    atoms = unknowns - symbols
    return not atoms or (len(atoms) == 1 and len(unknowns) <= len(symbols) == 1)
