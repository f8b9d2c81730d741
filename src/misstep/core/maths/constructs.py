"""The half of the parser that reads operands: numbers, names, brackets, functions and commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from contextlib import contextmanager

from misstep.core.maths.algebra import derivative
from misstep.core.maths.display import show
from misstep.core.maths.limits import MAX_NESTING, PastLimit, Undecided
from misstep.core.maths.nodes import (
    VECTOR_MARK,
    Node,
    bare,
    build,
    choose,
    fork,
    function,
    number,
    symbol,
)
from misstep.core.maths.notation import TokenKind
from misstep.core.maths.tokens import Token, in_base, is_whole, read_numeral

_END = Token("break", "", -1, -1, False)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "⌊": "⌋", "⌈": "⌉", "⟨": "⟩", "\\{": "\\}"}
_TRIGONOMETRIC = frozenset({"sin", "cos", "tan", "cot", "sec", "csc"})
_FUNCTION_LETTERS = frozenset("fgφσΦΓ")


class ConstructParser(ABC):
    def __init__(self, tokens: list[Token], functions: Set[str]) -> None:
        self.tokens = list(tokens)
        self.functions = functions
        self.place = 0
        self.open_bars = 0
        self._depth = 0

    @abstractmethod
    def expression(self) -> Node: ...

    @abstractmethod
    def term(self) -> Node: ...

    @abstractmethod
    def product(self, *, stop_at_function: bool = False) -> Node: ...

    @abstractmethod
    def power(self) -> Node: ...

    @property
    def next(self) -> Token:
        return self.tokens[self.place] if self.place < len(self.tokens) else _END

    def peek(self, ahead: int) -> Token:
        return self.tokens[self.place + ahead] if self.place + ahead < len(self.tokens) else _END

    def take(self) -> Token:
        token = self.next
        if token is _END:
            raise Undecided
        self.place += 1
        return token

    def accept(self, kind: TokenKind, text: str | None = None) -> bool:
        found = self.next.kind == kind and text in (None, self.next.text)
        self.place += found
        return found

    def expect(self, kind: TokenKind, text: str | None = None) -> None:
        if not self.accept(kind, text):
            raise Undecided

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise PastLimit(f"brackets are nested past the limit of {MAX_NESTING}")
        yield
        self._depth -= 1

    def atom(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return self._numeral(token)
        if token.kind == "name":
            return symbol(token.text + self._subscript())
        with self.nested():
            match token.kind:
                case "letter":
                    return self._letter(token)
                case "open":
                    return self._bracketed(token.text)
                case "bar":
                    self.open_bars += 1
                    inside = self.expression()
                    self.expect("bar", token.text)
                    self.open_bars -= 1
                    return function("abs", inside)
                case "function":
                    return self._function(token.text)
                case "command":
                    return self._command(token.text)
                case "begin":
                    return self._matrix(token.text)
        raise Undecided

    def exponent_atom(self) -> Node:
        """An exponent without braces, in which `x^n(x + 1)` calls nothing."""
        if self.next.kind == "letter" and self.peek(1).text == "(":
            return symbol(self.take().text)
        return self.atom()

    def argument(self) -> Node:
        """A command's argument: a group, or one character as in `\\frac12`."""
        token = self.next
        if token.kind == "number" and len(token.text) > 1 and token.text.isdigit():
            rest = Token("number", token.text[1:], token.start + 1, token.end, token.typeset)
            self.tokens[self.place] = rest
            return read_numeral(token.text[0])
        return self.exponent_atom()

    def _numeral(self, token: Token) -> Node:
        node = read_numeral(token.text)
        if not self.accept("operator", "_"):
            return node
        base = bare(self.atom())
        if not is_whole(base) or not 2 <= base.value <= 36:
            raise Undecided
        return in_base(token.text, int(base.value))

    def _subscript(self) -> str:
        if not self.accept("operator", "_"):
            return ""
        if self.next.text not in ("{", "("):
            return "_" + self.take().text
        start, depth = self.place, 0
        while depth or self.place == start:
            kind = self.take().kind
            depth += (kind == "open") - (kind == "close")
        index = "".join(token.text for token in self.tokens[start + 1 : self.place - 1])
        return f"_{index}" if index.isalnum() else f"_({index})"

    def _letter(self, token: Token) -> Node:
        name = token.text + self._subscript()
        while self.accept("suffix", "'"):
            name += "'"
        if self.next.text == "(" and self._is_called(name):
            self.take()
            return self._call(name, self._list(")"))
        is_function = name in self.functions or name in _FUNCTION_LETTERS
        if is_function and self.next.text == "^" and "(" in (self.peek(k).text for k in (2, 4, 5)):
            raise Undecided  # an inverse, a power or an iterate
        if name == "π":
            return Node("constant", name="π")
        if name == "e" and self.next.text != "^" and not any(t.text == "ln" for t in self.tokens):
            return symbol(name)
        if name in ("e", "i"):
            return Node("constant", name=name) if f"={name}" not in self.functions else symbol(name)
        if len(name) == 2 and name.isupper() and name.isalpha():
            name = "".join(sorted(name))  # `BA` is the segment `AB`
        return symbol(name)

    def _is_called(self, name: str) -> bool:
        depth, has_list, mentions_itself, end = 0, False, False, self.place
        for end in range(self.place, min(len(self.tokens), self.place + 200)):
            token = self.tokens[end]
            depth += (token.kind == "open") - (token.kind == "close")
            has_list |= token.kind == "comma" and depth == 1
            is_called_again = end + 1 < len(self.tokens) and self.tokens[end + 1].text == "("
            mentions_itself |= token.text == name and not is_called_again
            if not depth:
                break
        inside = self.tokens[self.place + 1 : end]
        if has_list or "'" in name or ("_" in name and all(t.kind != "letter" for t in inside)):
            return True
        is_whole_side = self.place == 1 and len(inside) == 1 and end == len(self.tokens) - 1
        if mentions_itself or name == "π":
            return is_whole_side and name == "π"
        is_known = name in self.functions or name[0] in _FUNCTION_LETTERS
        return is_known or is_whole_side or (len(inside) == 1 and (name.isupper() or "_" in name))

    def _call(self, name: str, args: list[Node]) -> Node:
        may_choose = name == "C" and name not in self.functions and len(args) == 2
        if may_choose and all(map(is_whole, args)) and args[0].value >= args[1].value:
            return function("binom", *args)
        return call(name, args)

    def _list(self, closer: str) -> list[Node]:
        bars, self.open_bars = self.open_bars, 0
        items = [self.expression()]
        while self.accept("comma"):
            items.append(self.expression())
        self.expect("close", closer)
        self.open_bars = bars
        return items

    def _bracketed(self, opener: str) -> Node:
        items = self._list(_CLOSERS[opener])
        if opener == "[" and len(items) > 1 and all(item.name == "[" for item in items):
            return _rectangular(items)  # `[[1, 2], [3, 4]]`
        if opener == "\\{" or (opener in "{[" and len(items) > 1):
            return build("tuple", *items, name="{" if "{" in opener else "[")
        if len(items) > 1:
            return build("tuple", *items, name="(")
        if opener in "⌊⌈":
            return function("floor" if opener == "⌊" else "ceil", items[0])
        if opener == "{":
            return items[0]
        inside = items[0]
        if opener == "[" and inside.op == "symbol":
            return symbol(f"[{inside.name}]")
        group = build("group", inside)
        if opener == "[" and bare(inside).op in ("divide", "number", "function"):
            return fork("floor", group, function("floor", inside))
        return group

    def _function(self, name: str) -> Node:
        base = self.argument() if name == "log" and self.accept("operator", "_") else None
        if base and self.next.kind == "number" and self.peek(-1).text == "_":
            raise Undecided  # `\log_28` is the logarithm of 8, but `log_10 x` has base 10
        exponent = self.argument() if self.accept("operator", "^") else None
        if exponent and exponent.op == "negate":
            if name not in ("sin", "cos", "tan") or exponent.args[0].value != 1:
                raise Undecided
            name, exponent = f"arc{name}", None
        if self.next.text in ("(", "[", "{"):
            args = self._list(_CLOSERS[self.take().text])
            if self.next.text in ("^", "°", "!") and not exponent and name in ("log", "ln"):
                raise Undecided  # `log(x)^2` may square x
        elif name in ("gcd", "lcm", "max", "min"):
            raise Undecided
        else:
            negative = self.accept("operator", "-")
            args = [self.product(stop_at_function=True)]
            args = [build("negate", args[0])] if negative else args
            if self.next.text in ("(", "/") and not self.next.typeset:
                raise Undecided
        node = _known_function(name, args, base)
        return build("power", node, exponent) if exponent else node

    def _command(self, name: str) -> Node:
        match name:
            case "frac":
                return self._fraction()
            case "binom":
                return function("binom", self.argument(), self.argument())
            case "root":
                degree = self._list("]")[0] if self.accept("open", "[") else number(2)
                has_braces = self.next.kind != "number"
                return function("root", self.argument() if has_braces else self.atom(), degree)
            case "√" | "∛":
                node = function("root", self.exponent_atom(), number(2 if name == "√" else 3))
                if self.next.kind == "letter" and self.peek(-1).kind != "close":
                    raise Undecided  # nothing shows where the root ends
                return node
            case "boxed":
                return self.atom()
            case "sum" | "product":
                return self._series(name == "sum")
            case "vector" | "overline" | "∠" | "△":
                inside = self.exponent_atom()
                if inside.op not in ("symbol", "constant"):
                    raise Undecided
                label = inside.name + self._subscript()
                if name == "∠":
                    return symbol("∠" + min(label, label[::-1]) if label.isalpha() else "∠" + label)
                marks = {"vector": VECTOR_MARK, "overline": "\u0305", "△": "△"}
                return symbol(label + marks[name])
        raise Undecided

    def _fraction(self) -> Node:
        texts = [self.peek(ahead).text for ahead in range(7)]
        if texts[:5] == ["{", "d", "}", "{", "d"] and texts[6] == "}":
            self.place += 7
            return derivative(self.product(), texts[5], shown=True)
        if texts[:2] == ["{", "d"] and texts[3:6] == ["}", "{", "d"] and self.peek(7).text == "}":
            self.place += 8
            return symbol(f"d{texts[2]}/d{texts[6]}")
        return build("divide", self.argument(), self.argument())

    def _series(self, is_sum: bool) -> Node:
        self.expect("operator", "_")
        self.expect("open", "{")
        index = self.take().text
        self.expect("relation", "=")
        first = self._list("}")[0]
        self.expect("operator", "^")
        last = self.argument()
        functions, self.functions = self.functions, {*self.functions, f"={index}"}
        body = self.term()
        self.functions = functions
        if any(index in name and name != index for name in body.symbols):
            raise Undecided  # a term such as `a_i`, which changes with the index
        ahead = {token.text for token in self.tokens[self.place : self.place + 12]}
        if self.next.text in ("+", "-") and index in ahead and not ahead & {"sum", "product"}:
            raise Undecided  # the next term may be inside the sum
        return build("sum" if is_sum else "product", first, last, body, name=index)

    def _matrix(self, environment: str) -> Node:
        rows = []
        while not self.accept("end", environment):
            cells = [self.expression()]
            while self.accept("cell"):
                cells.append(self.expression())
            rows.append(build("tuple", *cells, name="("))
            if not self.accept("row") and self.next.kind != "end":
                raise Undecided
        matrix = _rectangular(rows)
        return function("det", matrix) if environment == "vmatrix" else matrix


def _rectangular(rows: list[Node]) -> Node:
    if len({len(row.args) for row in rows}) != 1:
        raise Undecided
    return build("matrix", *rows)


def call(name: str, args: list[Node]) -> Node:
    return build("call", *args, name=f"{name}({', '.join(map(show, args))})")


def _known_function(name: str, args: list[Node], base: Node | None) -> Node:
    if name in ("gcd", "lcm", "max", "min"):
        if len(args) == 1 and args[0].op == "number":
            args = [read_numeral(digits) for digits in args[0].name.split(",")]  # `gcd(120,180)`
        if len(args) < 2:
            raise Undecided
        return function(name, *args)
    if len(args) != 1:
        raise Undecided
    argument = args[0]
    if name in ("sqrt", "cbrt"):
        return function("root", argument, number(2 if name == "sqrt" else 3))
    if name == "log" and base:
        return function("log", argument, base)
    if name == "log":
        natural = fork("logarithm", function("ln", argument), function("log", argument, number(2)))
        return fork("base ten", function("log", argument), natural)
    node = function(name, argument)
    if name in _TRIGONOMETRIC and "angle" in argument.forks:
        return function(name, choose(argument, {"angle": 1}))
    if name in _TRIGONOMETRIC:
        return fork("radians", node, function(name, function("degrees", argument)))
    if name.startswith("arc"):
        return fork("radians", node, build("divide", node, function("degrees", number(1))))
    return node
