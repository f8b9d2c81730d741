"""Derivatives of expression trees."""

from collections.abc import Callable

from misstep.core.maths.display import show
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import Node, build, function, likeliest, number, subtract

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
