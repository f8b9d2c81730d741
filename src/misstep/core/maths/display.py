"""Write expressions and values as short Unicode text, for the reasons that people read."""

import math
from fractions import Fraction

from misstep.core.maths.nodes import Node, bare
from misstep.core.maths.values import Matrix, Value

_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_MAX_DIGITS_LENGTH = 40
_SUM, _PRODUCT, _POWER, _ATOM = range(4)


def show(node: Node) -> str:
    return _show(bare(node))[0]


def shorten(text: str, longest: int = 90) -> str:
    return text if len(text) <= longest else f"{text[: longest - 25]} … {text[-22:]}"


def superscript(exponent: int) -> str:
    return str(exponent).translate(_SUPERSCRIPTS)


def _at_least(node: Node, binding: int) -> str:
    text, own = _show(node)
    return text if own >= binding else f"({text})"


def _show(node: Node) -> tuple[str, int]:
    """The text, and how tightly it binds."""
    args = node.args
    match node.op:
        case "number":
            text = node.name or show_value(node.value)
            return text, _SUM if node.value < 0 or "/" in text else _ATOM
        case "group":
            return f"({show(node)})", _ATOM
        case "negate":
            inside = _at_least(args[0], _PRODUCT)
            return (f"−({inside})" if inside[0] == "−" else f"−{inside}"), _SUM
        case "add":
            return _show(args[0])[0] + "".join(map(_show_term, args[1:])), _SUM
        case "multiply":
            return _show_product(node), _PRODUCT
        case "divide":
            sign = " ÷ " if node.name else "/"
            return _at_least(args[0], _PRODUCT) + sign + _at_least(args[1], _POWER), _PRODUCT
        case "power":
            exponent = show(args[1]).replace("−", "-")
            raised = exponent.translate(_SUPERSCRIPTS)
            if not exponent.removeprefix("-").isdecimal():
                raised = "^" + _at_least(args[1], _ATOM)
            return _at_least(args[0], _ATOM) + raised, _POWER
        case "fork":
            return _show_fork(node)
        case "function":
            return _show_function(node)
        case "tuple":
            return node.name + ", ".join(map(show, args)) + ")]}"["([{".index(node.name)], _ATOM
        case "matrix":
            return "[" + "; ".join(", ".join(map(show, row.args)) for row in args) + "]", _ATOM
        case "sum" | "product":
            bounds = f"{node.name} = {show(args[0])}…{show(args[1])}"
            sign = "Σ" if node.op == "sum" else "Π"
            return f"{sign}({bounds}) {_at_least(args[2], _PRODUCT)}", _SUM
    return node.name, _ATOM


def _show_term(term: Node) -> str:
    if term.op == "negate":
        return " − " + _show(term)[0][1:]
    if term.op == "fork" and term.name == "±":
        return " " + _show(term)[0].replace("±", "± ", 1).replace("∓", "∓ ", 1)
    return " + " + _show(term)[0]


def _show_product(node: Node) -> str:
    left, right = node.args
    first = _show(left)[0] if left.op == "negate" else _at_least(left, _PRODUCT)
    second = _at_least(right, _PRODUCT)
    if node.name:
        is_share = node.name == "of" and left.op != "number"
        is_dot = node.name == "·" and bare(left).op in ("tuple", "matrix")
        return f"{first} {node.name if is_share or is_dot else '×'} {second}"
    if left.op == "divide":
        first = f"({first})"
    if second[0].isdigit():
        return f"{first} × {second}"
    return f"{first} {second}" if second[:3].isalpha() and len(second) > 2 else first + second


def _show_fork(node: Node) -> tuple[str, int]:
    likelier, other = node.args
    if node.name == "percent":
        return _at_least(other, _ATOM) + "%", _ATOM
    if node.name == "angle":
        return _show(other)
    if node.name == "mixed":
        return " ".join(map(show, likelier.args)), _PRODUCT
    if node.name == "±":
        is_plus_first = other.op == "negate" and other.args[0] == likelier
        sign, magnitude = ("±", likelier) if is_plus_first else ("∓", other)
        return sign + _at_least(magnitude, _PRODUCT), _SUM
    return _show(likelier)


def _show_function(node: Node) -> tuple[str, int]:
    name, args = node.name, node.args
    if name.startswith("="):
        return name[1:], _SUM
    if name == "root" and args[1].value in (2, 3):
        return ("√" if args[1].value == 2 else "∛") + _at_least(args[0], _ATOM), _POWER
    if name in ("factorial", "degrees"):
        return _at_least(args[0], _ATOM) + ("!" if name == "factorial" else "°"), _POWER
    if name == "mod":
        return f"{show(args[0])} mod {show(args[1])}", _SUM
    if name in ("abs", "floor", "ceil"):
        opener, closer = {"abs": ("|", "|"), "floor": ("⌊", "⌋"), "ceil": ("⌈", "⌉")}[name]
        return opener + show(args[0]) + closer, _ATOM
    if name == "log" and len(args) == 2:
        return f"log_{_at_least(args[1], _ATOM)}({show(args[0])})", _ATOM
    return f"{'C' if name == 'binom' else name}({', '.join(map(show, args))})", _ATOM


def show_value(value: Value, *, as_fraction: bool = False, grouped: bool = False) -> str:
    if isinstance(value, Matrix):
        rows = [", ".join(show_value(x, as_fraction=True) for x in row) for row in value.rows]
        return f"({', '.join(rows)})" if value.is_vector else f"[{'; '.join(rows)}]"
    if isinstance(value, complex):
        imaginary = show_value(abs(value.imag)).removeprefix("1") if abs(value.imag) == 1 else None
        tail = (show_value(abs(value.imag)) if imaginary is None else imaginary) + "i"
        if abs(value.real) < 1e-12 * abs(value):
            return "−" + tail if value.imag < 0 else tail
        return f"{show_value(value.real)} {'−' if value.imag < 0 else '+'} {tail}"
    if isinstance(value, float):
        return f"{value:.10g}".replace("-", "−") if abs(value) >= 1e6 else _decimal(value)
    return _show_rational(value, as_fraction, grouped).replace("-", "−")


def _decimal(value: float) -> str:
    text = f"{value:.7g}"
    cut = "…" if abs(float(text) - value) > 1e-11 * abs(value) else ""
    return text.replace("-", "−") + cut


def _show_rational(value: Fraction, as_fraction: bool, grouped: bool) -> str:
    top, bottom = value.numerator, value.denominator
    if max(abs(top), bottom) >= 10**_MAX_DIGITS_LENGTH:
        power = math.log10(abs(top)) - math.log10(bottom)
        return f"{'-' * (top < 0)}{10 ** (power % 1):.5f}… × 10{superscript(math.floor(power))}"
    if bottom == 1:
        return f"{top:,}" if grouped else str(top)
    if as_fraction:
        return f"{top}/{bottom}"
    places = next((count for count in range(1, 13) if 10**count % bottom == 0), None)
    if places is None:
        return _decimal(float(value))
    digits = str(abs(top) * 10**places // bottom).rjust(places + 1, "0")
    return f"{'-' * (top < 0)}{digits[:-places]}.{digits[-places:]}"
