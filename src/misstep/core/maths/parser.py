"""Build the tree of one expression from its tokens. It reads all of them or raises `Undecided`.

This is recursive descent and not a grammar file, since real notation needs context: `|` opens or
closes, `f(x)` is a call or a product, and an ambiguity must keep both of its readings.
"""

from collections.abc import Set

from misstep.core.maths.constructs import ConstructParser
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import Node, build, fork, function, number
from misstep.core.maths.tokens import Token, fill_progression, is_whole, mixed_number

_FACTOR_STARTS = ("letter", "name", "open", "function", "command", "begin")
_HUNDRED = number(100)


def parse(tokens: list[Token], functions: Set[str] = frozenset()) -> Node:
    """`functions` holds the letters that this trace is known to use for functions."""
    parser = _Parser(tokens, functions)
    node = parser.expression()
    if parser.place < len(tokens):
        raise Undecided
    return node


class _Parser(ConstructParser):
    def expression(self) -> Node:
        node = self._sum()
        if self.accept("operator", "mod"):
            return function("mod", node, self.term())
        if self.accept("operator", "choose"):
            return function("binom", node, self._sum())
        if self.accept("operator", "over"):
            return build("divide", node, self._sum())
        return node

    def _sum(self) -> Node:
        terms = [self._first_term()]
        gap = 0
        while self.next.kind == "operator" and self.next.text in ("+", "-", "±", "∓"):
            sign = self.take().text
            if sign == "+" and not gap and self.accept("ellipsis"):
                gap = len(terms)
            else:
                terms.append(_signed(sign, self.term()))
        if gap:
            return fill_progression(terms[:gap], terms[gap:])
        return terms[0] if len(terms) == 1 else _sum_of(terms)

    def _first_term(self) -> Node:
        dash = self.next
        if self.place or dash.text != "-" or dash.typeset or self.peek(1).start == dash.end:
            return self.term()
        self.take()
        term = self.term()
        return fork("dash", term, build("negate", term))  # a list's dash, or a minus

    def term(self) -> Node:
        factors = [self._signed_product()]
        signs: list[str] = []
        while self.next.kind == "operator" and self.next.text in ("×", "·", "*", "/", "÷", "of"):
            slash = self.take()
            glued = self.tokens[self.place - 2].end == slash.start and slash.end == self.next.start
            divides_again = bool(signs) and signs[-1] in "/÷"
            signs.append("⁄" if slash.text == "/" and (glued or divides_again) else slash.text)
            factors.append(self._signed_product())
        node = _left_to_right(factors, signs)
        if any(sign in "/⁄÷" for sign in signs[:-1]) and "⁄" in signs[1:]:
            # `3/4 ÷ 1/2` and `6 / 1/2` divide by a fraction.
            node = fork("slash", _fractions_first(factors, signs), node)
        if any(sign in "/⁄÷" for sign in signs[:-1]) and _is_power_of_ten(factors[-1]):
            node = fork("scientific", _powers_of_ten_first(factors, signs), node)
        return node

    def _signed_product(self) -> Node:
        signs = []
        while self.next.kind == "currency" or (
            self.next.kind == "operator" and self.next.text in ("+", "-", "±", "∓")
        ):
            signs.append(self.take().text)
        node = self.product()
        for sign in reversed(signs):
            node = _signed(sign, node)
        return node

    def product(self, *, stop_at_function: bool = False) -> Node:
        node = self.power()
        if is_whole(node) and (fraction := self._proper_fraction()):
            node = self._suffixed(mixed_number(node, fraction))
        while True:
            kind = self.next.kind
            if stop_at_function and (
                kind in ("function", "open")
                or (node.symbols and (kind == "command" or self._is_spaced_factor()))
            ):
                return node
            follows_bracket = kind == "number" and self.tokens[self.place - 1].kind == "close"
            opens_bars = kind == "bar" and not self.open_bars
            if not (kind in _FACTOR_STARTS or follows_bracket or opens_bars):
                return node
            node = build("multiply", node, self.power())

    def _is_spaced_factor(self) -> bool:
        """In `r cos θ r sin θ`, the second `r` is not part of the cosine's argument."""
        return self.peek(-1).end < self.next.start and self.peek(1).kind == "function"

    def _proper_fraction(self) -> Node | None:
        start = self.place
        if self.next.text == "frac":
            fraction = self.atom()
        elif self.next.kind == self.peek(2).kind == "number" and self.peek(1).text == "/":
            top = self.atom()
            self.take()
            fraction = build("divide", top, self.atom())
        else:
            return None
        if fraction.op == "divide" and all(map(is_whole, fraction.args)) and self.next.text != "^":
            return fraction
        self.place = start
        return None

    def power(self) -> Node:
        return self._suffixed(self.atom())

    def _suffixed(self, node: Node) -> Node:
        while True:
            token = self.next
            if token.kind == "operator" and token.text == "^":
                self.take()
                node = self._raised(node)
            elif token.kind == "suffix" and token.text != "'":
                self.take()
                node = self._with_suffix(node, token.text)
            elif token.kind == "unit":
                self.take()
                if self.accept("operator", "^"):
                    self.argument()  # the 2 of `cm^2` belongs to the unit
            elif token.kind == "currency" and self.peek(1).kind != "number":
                self.take()
            else:
                return node

    def _with_suffix(self, node: Node, suffix: str) -> Node:
        if suffix == "%":
            return fork("percent", build("divide", node, _HUNDRED), node)
        if suffix == "°":
            return fork("angle", node, function("degrees", node))
        if self.next.text == "!":
            raise Undecided
        return function("factorial", node)

    def _raised(self, base: Node) -> Node:
        first = self.next
        if first.text == "{":
            exponent = self.atom()
            if self.next.text == "^" and first.end == self.next.start:
                raise Undecided
        else:
            with self.nested():
                negative = self.accept("operator", "-")
                exponent = self.exponent_atom()
                if self.accept("operator", "^"):
                    exponent = self._raised(exponent)
                exponent = build("negate", exponent) if negative else exponent
        if exponent.name == "T" and base.op in ("matrix", "group", "tuple"):
            return function("transpose", base)
        letter_follows = self.next.kind == "letter" and self.next.start == first.end
        if letter_follows and first.kind == "number" and base.op == "number" and not first.typeset:
            raise Undecided  # `2^3x` may be 2^(3x)
        return build("power", base, exponent)


def _sum_of(terms: list[Node]) -> Node:
    node, first, last = build("add", *terms), terms[0], terms[-1]
    if first.op == "multiply" and first.name == "of":
        share, whole = first.args  # `half of 30 - 10` may halve the difference
        return fork("of", node, build("multiply", share, build("add", whole, *terms[1:])))
    change = last.args[0] if last.op == "negate" else last
    if len(terms) == 2 and (change.op, change.name) == ("fork", "percent") and not first.forks:
        grown = build("multiply", first, build("add", number(1), last))  # `80 + 25%` is 100
        return fork("increase", node, grown)
    return node


def _signed(sign: str, node: Node) -> Node:
    if sign in ("+", "$"):
        return node
    negated = build("negate", node)
    if sign == "-":
        return negated
    return fork("±", node, negated) if sign == "±" else fork("±", negated, node)


def _left_to_right(factors: list[Node], signs: list[str]) -> Node:
    node = factors[0]
    for sign, factor in zip(signs, factors[1:], strict=True):
        if sign not in "/⁄÷":
            node = build("multiply", node, factor, name=sign)
            continue
        quotient = build("divide", node, factor, name="÷" if sign == "÷" else "")
        if factor.op == "multiply" and not factor.name:
            # `1/2x` is x/2 to some writers and 1/(2x) to others.
            quotient = fork("juxtaposed", _divide_by_first(node, factor), quotient)
        node = quotient
    return node


def _divide_by_first(dividend: Node, product: Node) -> Node:
    if product.op != "multiply" or product.name:
        return build("divide", dividend, product)
    return build("multiply", _divide_by_first(dividend, product.args[0]), product.args[1])


def _fractions_first(factors: list[Node], signs: list[str]) -> Node:
    joined, joins = [factors[0]], []
    is_fraction = False
    for sign, factor in zip(signs, factors[1:], strict=True):
        if sign == "⁄" and not is_fraction:
            joined[-1] = build("group", _left_to_right([joined[-1], factor], [sign]))
        else:
            joined.append(factor)
            joins.append(sign)
        is_fraction = sign == "⁄" and not is_fraction
    return _left_to_right(joined, joins)


def _is_power_of_ten(node: Node) -> bool:
    return node.op == "power" and node.args[0].value == 10


def _powers_of_ten_first(factors: list[Node], signs: list[str]) -> Node:
    """`3×10^8 / 6×10^14` divides one number by another."""
    joined, joins = [factors[0]], []
    for sign, factor in zip(signs, factors[1:], strict=True):
        if sign in "×·*" and _is_power_of_ten(factor):
            joined[-1] = build("multiply", joined[-1], factor, name=sign)
        else:
            joined.append(factor)
            joins.append(sign)
    return _left_to_right(joined, joins)
