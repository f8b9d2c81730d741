"""The form of a formula: its shape, its value, and the work that is still to be done in it."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator

from misstep.core.maths import (
    Matrix,
    Node,
    Statement,
    Undecided,
    bare,
    evaluate,
    generic_value,
    is_plain,
    is_unknown,
    likeliest,
    literal,
    walk,
    work_limit,
)

MAX_ROOT_INDEX = 10
_TRIGONOMETRIC = frozenset({"sin", "cos", "tan", "cot", "sec", "csc"})


def sample_value(node: Node, seed: int = 0) -> list[complex] | None:
    """The formula's value at an arbitrary point, as a list of entries; None if it has none."""
    point = {name: generic_value(name, seed) for name in node.symbols}
    try:
        with work_limit():
            value = evaluate(node, point).value
        return [
            complex(entry) for entry in (value.entries if isinstance(value, Matrix) else [value])
        ]
    except (Undecided, OverflowError):
        return None


def is_equal(first: Node, second: Node) -> bool:
    left, right = sample_value(first), sample_value(second)
    if left is None or right is None or len(left) != len(right):
        return shape_of(first) == shape_of(second)
    return all(cmath.isclose(a, b, abs_tol=1e-12) for a, b in zip(left, right, strict=True))


def unwrapped(node: Node) -> Node:
    while node.op in ("group", "negate"):
        node = node.args[0]
    return node


def terms_of(node: Node, sign: str = "+") -> Iterator[tuple[str, Node]]:
    node = bare(node)
    if node.op == "negate":
        yield from terms_of(node.args[0], "-" if sign == "+" else "+")
    elif node.op == "add":
        for term in node.args:
            yield from terms_of(term, sign)
    else:
        yield sign, node


def _factors(node: Node) -> list[Node]:
    node = unwrapped(node)
    return (
        [part for arg in node.args for part in _factors(arg)] if node.op == "multiply" else [node]
    )


def shape_of(node: Node) -> str:
    """A key that two formulas share if they differ only in notation, brackets and order."""
    node = bare(node)
    if node.op in ("add", "negate"):
        return f"({' '.join(sorted(sign + shape_of(term) for sign, term in terms_of(node)))})"
    if node.op == "multiply":
        return f"[{' '.join(sorted(map(shape_of, _factors(node))))}]"
    if node.op == "number":
        return f"{node.value}{'.' if node.places else ''}"
    name = "" if node.op == "divide" else node.name
    return f"{node.op}{name}({','.join(map(shape_of, node.args))})"


def relation_shape(statement: Statement) -> str:
    nodes = [side.node for side in statement.sides]
    if len(nodes) < 2 or not all(nodes):
        return ""
    return " ~ ".join(sorted(shape_of(likeliest(node)) for node in nodes if node))


def is_solved(statement: Statement) -> bool:
    """Whether an unknown stands alone on one side, and on no other."""
    nodes = [likeliest(side.node) for side in statement.sides if side.node]
    return any(
        is_unknown(unwrapped(node) if "=" not in statement.relations else node)
        and not any(node.symbols & other.symbols for other in nodes if other is not node)
        for node in nodes
    )


def contains(node: Node, part: Node) -> bool:
    shape, size = shape_of(part), size_of(part)
    return any(one.size >= size and shape_of(one) == shape for one in walk(node))


def size_of(node: Node) -> int:
    return sum(not part.args or part.op == "function" for part in walk(node))


def is_reducible(node: Node) -> bool:
    node = unwrapped(node)
    parts = [literal(arg) for arg in node.args] if node.op == "divide" else []
    if not parts or not parts[0] or not parts[1] or not parts[1].value:
        return False
    return parts[1].value == 1 or (parts[0].value / parts[1].value).denominator != parts[1].value


def cancels(node: Node) -> bool:
    """Whether a whole number divides both lines of a quotient, as in `60π/180`."""
    above = below = 1
    for factor in _factors(node):
        top, *bottom = factor.args if factor.op == "divide" else [factor]
        above *= _coefficient(top)
        below *= math.prod(map(_coefficient, bottom))
    return math.gcd(above, below) > 1


def _coefficient(node: Node) -> int:
    numbers = filter(None, map(literal, _factors(node)))
    return math.prod(int(one.value) for one in numbers if one.value.denominator == 1)


def has_trigonometry(node: Node) -> bool:
    return any(part.op == "function" and part.name in _TRIGONOMETRIC for part in walk(node))


def pending_operations(node: Node, *, reduces: bool = True) -> int:
    """How many operations on plain numbers are still to be carried out."""
    count = 0
    for part in walk(node):
        if is_plain(part):
            count += reduces and part.op == "divide" and is_reducible(part)
        elif part.op == "add":
            numbers = [term for _, term in terms_of(part) if is_plain(term)]
            is_mixed = [term.op for term in part.args] == ["number", "divide"]
            count += (len(numbers) > 1 and not is_mixed) or any(_is(term, 0) for term in numbers)
        elif part.op == "multiply":
            numbers = [factor for factor in _factors(part) if is_plain(factor)]
            count += len(numbers) > 1 or any(_is(factor, 0, 1) for factor in numbers)
        elif part.op == "divide":
            count += all(map(is_plain, part.args)) or _is(part.args[1], 1)
        elif part.op == "power":
            count += _is(part.args[1], 0, 1) or _is(part.args[0], 1)
            count += unwrapped(part.args[0]).name == "i" and is_plain(part.args[1])
    return count


def _is(node: Node, *values: int) -> bool:
    return bare(node).op == "number" and bare(node).value in values


def like_term_count(node: Node) -> int:
    """How many terms, or powers of one unknown, could still be collected."""
    count = 0
    for part in walk(node):
        if part.op == "add":
            kinds = Counter(
                tuple(sorted(shape_of(factor) for factor in _factors(term) if not is_plain(factor)))
                for _, term in terms_of(part)
            )
            count += kinds.total() - len(kinds)
        elif part.op == "multiply":
            bases = [
                shape_of(base)
                for one in _factors(part)
                for base in _bases(one)[:1]
                if is_unknown(base)
            ]
            count += len(bases) - len(set(bases))
    return count


def has_brackets(node: Node) -> bool:
    """Whether a sum is still multiplied by something, or raised to a power."""
    return any(
        unwrapped(arg).op == "add"
        for part in walk(node)
        if part.op in ("multiply", "power")
        for arg in part.args[: 1 if part.op == "power" else None]
    )


def has_reducible_root(node: Node) -> bool:
    roots = [
        (radicand.value, int(index.value))
        for part in walk(node)
        if part.name == "root" and (radicand := literal(part.args[0]))
        if (index := literal(part.args[1])) and index.value < MAX_ROOT_INDEX
    ]
    return any(value % k**index == 0 for value, index in roots for k in range(2, 100))


def is_simplest_root(node: Node) -> bool:
    return node.name == "root" and all(map(literal, node.args)) and not has_reducible_root(node)


def divisor_count(node: Node) -> int:
    """How many quotients have more than a plain number below the line, or powers are negative."""
    return sum(
        (part.op == "divide" and not is_plain(part.args[1]))
        or (part.op == "power" and bare(part.args[1]).op == "negate")
        for part in walk(node)
    )


def _bases(node: Node) -> list[Node]:
    node = unwrapped(node)
    if node.op in ("multiply", "divide"):
        return [base for arg in node.args for base in _bases(arg)]
    return _bases(node.args[0]) if node.op == "power" and literal(node.args[1]) else [node]


def is_factorisation(node: Node) -> bool:
    """Whether it is a product of different numbers, one of them with a power: `2^3 \\cdot 5`."""
    factors = _factors(node)
    bases = [shape_of(base) for base in _bases(node) if literal(base) and not _is(base, 0, 1)]
    has_power = any(factor.op == "power" and not pending_operations(factor) for factor in factors)
    return has_power and len(set(bases)) == len(factors)


def has_factors_of(node: Node, goal: Node) -> bool:
    """Whether each factor of `node` is one of `goal`'s, apart from its sign or scale."""
    found, wanted = _bases(node), _bases(goal)
    if not goal.symbols:
        return {shape_of(base) for base in found} <= {shape_of(base) for base in wanted}
    keeps_content = any(not base.symbols for base in found) or all(base.symbols for base in wanted)
    return keeps_content and all(
        any(_is_multiple(base, other) for other in wanted) for base in found if base.symbols
    )


def _is_multiple(first: Node, second: Node) -> bool:
    a, b, c, d = (sample_value(node, seed) for node in (first, second) for seed in (0, 1))
    return not (a and b and c and d) or cmath.isclose(a[0] * d[0], b[0] * c[0])
