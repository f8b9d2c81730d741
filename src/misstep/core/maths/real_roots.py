"""Real solutions of an equation that is not algebraic, such as `√(x + 3) = 2^x`, by search."""

from misstep.core.maths.comparison import generic_value
from misstep.core.maths.evaluation import Point, evaluate
from misstep.core.maths.limits import PastLimit, Undecided
from misstep.core.maths.nodes import Node, walk
from misstep.core.maths.values import real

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
