"""The expression tree, and the statements that join expressions by relations: `x + 2 = 5 < 7`.

Notation is often ambiguous: `20%` may count as 20 or as 0.2, and `sin 30` may be in degrees. Such a
place becomes a *fork*, a node that holds both readings, and a claim is refuted only if it fails
under every reading.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

from misstep.core.maths.limits import MAX_NODES, MAX_TREE_DEPTH, PastLimit

Operation: TypeAlias = Literal[
    "number",  # `value`, written as `name` with `places` decimals
    "constant",  # π, e or i
    "symbol",
    "call",  # a function of the writer's own: an unknown named `name`, such as `f(2)`
    "function",  # a function that we know
    "group",  # brackets as written
    "add",
    "negate",
    "multiply",  # `name` is the sign as written, or empty
    "divide",
    "power",
    "fork",  # `name` is the question; the first child is the likelier reading
    "tuple",
    "matrix",  # the children are tuples, one a row
    "sum",  # `name` is the index; the children are the bounds and the term
    "product",
]

_NONE: frozenset[str] = frozenset()
_ZERO = Fraction(0)
VECTOR_MARK = "\u20d7"


@dataclass(frozen=True, slots=True)
class Node:
    op: Operation
    args: tuple["Node", ...] = ()
    name: str = ""
    value: Fraction = _ZERO
    places: int = 0
    symbols: frozenset[str] = field(default=_NONE, compare=False)
    forks: frozenset[str] = field(default=_NONE, compare=False)
    size: int = field(default=1, compare=False)
    depth: int = field(default=1, compare=False)


def number(value: Fraction | int, written: str = "", places: int = 0) -> Node:
    return Node("number", (), written, Fraction(value), places)


def symbol(name: str) -> Node:
    return Node("symbol", name=name, symbols=frozenset((name,)))


def build(op: Operation, *args: Node, name: str = "") -> Node:
    symbols, forks, size, depth = _NONE, _NONE, 1, 0
    for arg in args:
        if arg.symbols:
            symbols |= arg.symbols
        if arg.forks:
            forks |= arg.forks
        size += arg.size
        depth = max(depth, arg.depth)
    if size > MAX_NODES:
        raise PastLimit(f"a formula is past the limit of {MAX_NODES:,} parts")
    if depth >= MAX_TREE_DEPTH:
        raise PastLimit(f"a formula is past the limit of {MAX_TREE_DEPTH} nested operations")
    if op == "fork":
        forks |= {name}
    elif op == "call":
        symbols, forks = frozenset((name,)), _NONE
    elif op in ("sum", "product"):
        symbols -= {name}
    return Node(op, args, name, _ZERO, 0, symbols, forks, size, depth + 1)


def fork(question: str, likelier: Node, other: Node) -> Node:
    return build("fork", likelier, other, name=question)


def function(name: str, *args: Node) -> Node:
    return build("function", *args, name=name)


def subtract(left: Node, right: Node) -> Node:
    return build("add", left, build("negate", right))


def walk(node: Node) -> Iterator[Node]:
    """Every node in reading order, taking the likelier side of each fork."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(node.args[:1] if node.op == "fork" else reversed(node.args))


def rewrite(node: Node, replace: Callable[[Node], Node | None]) -> Node:
    """A copy in which each outermost node that `replace` answers for is replaced."""
    replacement = replace(node)
    if replacement is not None:
        return replacement
    if not node.args or node.op == "call":
        return node
    return build(node.op, *(rewrite(arg, replace) for arg in node.args), name=node.name)


def substitute(node: Node, values: Mapping[str, Node]) -> Node:
    def replace(part: Node) -> Node | None:
        if part.op in ("symbol", "call"):
            return values.get(part.name, part)
        return part if part.symbols.isdisjoint(values) else None

    return rewrite(node, replace)


def choose(node: Node, answers: Mapping[str, int]) -> Node:
    """One reading of `node`: the forks named in `answers` are replaced by that child."""

    def replace(part: Node) -> Node | None:
        if part.op == "fork" and part.name in answers:
            return choose(part.args[answers[part.name]], answers)
        return part if part.forks.isdisjoint(answers) else None

    return rewrite(node, replace)


def likeliest(node: Node) -> Node:
    return choose(node, dict.fromkeys(node.forks, 0)) if node.forks else node


def bare(node: Node) -> Node:
    """`node` without the brackets around it."""
    while node.op == "group":
        node = node.args[0]
    return node


def literal(node: Node) -> Node | None:
    """The number that `node` is, apart from brackets, a sign, or a percent or degree mark."""
    while node.op in ("group", "negate") or node.name in ("percent", "angle", "dash"):
        if not node.args:
            return None
        node = node.args[node.name == "percent"]
    return node if node.op == "number" else None


def is_plain(node: Node) -> bool:
    """Whether `node` only names a number, such as `-3`, `20%` or `3/4`, and computes nothing."""
    if literal(node):
        return True
    while node.op in ("group", "negate") or (node.op, node.name) == ("fork", "dash"):
        node = node.args[0]
    if node.op == "fork" and node.name == "mixed":
        return True
    return node.op == "divide" and not node.name and all(literal(arg) for arg in node.args)


def is_unknown(node: Node) -> bool:
    return bare(node).op in ("symbol", "call")


def literals(node: Node) -> list[Node]:
    return [part for part in walk(node) if part.op == "number" and part.name]


@dataclass(frozen=True, slots=True)
class Side:
    node: Node | None
    """None if it could not be read whole."""
    start: int
    end: int
    units: frozenset[str] = frozenset()
    modulus: Node | None = None
    is_boxed: bool = False
    limit: str = ""
    """The limit that it is past, if that is why it was not read."""


@dataclass(frozen=True, slots=True)
class Statement:
    """`relations[k]` joins `sides[k]` to `sides[k + 1]`. A lone expression has one side."""

    sides: tuple[Side, ...]
    relations: tuple[str, ...]
    typeset: bool
    is_mark: bool = False
    """Whether it is a calculator mark."""
    verb: Literal["", "is", "rewrites"] = ""
    """How relation number `verb_at` was put, if in words."""
    verb_at: int = -1

    @property
    def start(self) -> int:
        return self.sides[0].start

    @property
    def end(self) -> int:
        return self.sides[-1].end

    @property
    def is_continuation(self) -> bool:
        """Whether it starts with a relation, as the line `= 3w + 9` does."""
        return self.sides[0].start == self.sides[0].end
