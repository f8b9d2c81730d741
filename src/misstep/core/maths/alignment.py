"""Find the smallest part in which two expressions differ, so that a fault can be told by it."""

from misstep.core.maths.comparison import generic_value
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.nodes import Node, bare, build, likeliest, literal
from misstep.core.maths.values import Value

_MAX_OPERANDS = 40


def differing_parts(left: Node, right: Node) -> tuple[Node, Node] | None:
    """For `6·14 + 5` and `74 + 5`, the pair `6·14` and `74`. None if they share no part."""
    left, right = bare(left), bare(right)
    if left.op != right.op:
        return None
    if left.op == "fork" and left.name == right.name and left.name in ("radians", "base ten"):
        return differing_parts(likeliest(left), likeliest(right)) if left.symbols else None
    if left.op in ("add", "multiply"):
        pair = _without_shared_operands(left, right)
    elif left.op in ("divide", "negate", "power") or (left.op, left.name) == (
        "function",
        right.name,
    ):
        pair = _changed_argument(left, right)
    else:
        return None
    if pair is None:
        return None
    inner = differing_parts(*pair)
    return inner if inner and not literal(inner[0]) else pair


def _fingerprint(node: Node) -> Value | Node:
    value = value_of(node, {name: 2 + generic_value(name) for name in node.symbols})
    if value is None or "±" in node.forks:
        return node
    return float(f"{value:.11g}") if isinstance(value, float) else value


def _operands(node: Node, op: str) -> list[Node]:
    if node.op != op:
        return [node]
    return [operand for arg in node.args for operand in _operands(arg, op)]


def _without_shared_operands(left: Node, right: Node) -> tuple[Node, Node] | None:
    before, after = _operands(left, left.op), _operands(right, left.op)
    if len(before) + len(after) > _MAX_OPERANDS:
        return None
    prints = [_fingerprint(operand) for operand in after]
    changed = []
    for operand in before:
        mark = _fingerprint(operand)
        if mark in prints and mark != 0:
            del after[prints.index(mark)]
            prints.remove(mark)
        else:
            changed.append(operand)
    if not changed or not after or len(changed) == len(before):
        return None
    return _joined(left, changed), _joined(left, after)


def _joined(like: Node, operands: list[Node]) -> Node:
    if len(operands) > 1 and like.op == "add":
        return build("add", *operands)
    node = operands[0]
    for operand in operands[1:]:
        node = build("multiply", node, operand, name=like.name)
    return node


def _changed_argument(left: Node, right: Node) -> tuple[Node, Node] | None:
    if len(left.args) != len(right.args):
        return None
    pairs = zip(left.args, right.args, strict=True)
    changed = [(a, b) for a, b in pairs if _fingerprint(a) != _fingerprint(b)]
    return changed[0] if len(changed) == 1 else None


def has_same_shape(left: Node, right: Node) -> bool:
    """Whether only numbers and signs differ, as between two equations of one system."""
    left, right = _unsigned(left), _unsigned(right)
    if not left.symbols and not right.symbols:
        return bool(literal(left)) == bool(literal(right))
    return (
        left.op == right.op
        and len(left.args) == len(right.args)
        and (left.op != "symbol" or left.name == right.name)
        and all(has_same_shape(a, b) for a, b in zip(left.args, right.args, strict=True))
    )


def _unsigned(node: Node) -> Node:
    """`node` without its sign or a plain coefficient."""
    while True:
        if node.op == "negate":
            node = node.args[0]
        elif node.op == "multiply" and literal(node.args[0]) and node.args[1].symbols:
            node = node.args[1]
        else:
            return node
