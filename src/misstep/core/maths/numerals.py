"""Read a number as written: grouped, repeating, scientific, or in another base."""

import re
from fractions import Fraction

from misstep.core.maths.limits import MAX_LITERAL_DIGITS, PastLimit, Undecided
from misstep.core.maths.nodes import Node, build, fork, number

_PARTS = re.compile(
    r"(?P<whole>[^.eE]*)(?:\.(?P<decimals>[0-9]*)"
    r"(?:\\(?:overline|bar)\{(?P<repeating>[0-9]+)\}|(?P<cut>\.\.\.|…|\\[lc]?dots))?)?"
    r"(?:[eE](?P<exponent>[-+]?[0-9]+))?"
)


def read_numeral(text: str) -> Node:
    if len(text) > MAX_LITERAL_DIGITS:
        raise PastLimit(f"a written number is past the limit of {MAX_LITERAL_DIGITS:,} digits")
    if text.isdigit():
        return number(int(text), text)
    parts = _PARTS.fullmatch(text.replace("(", r"\bar{").replace(")", "}"))
    if parts is None:
        raise Undecided
    groups = re.findall("[0-9]+", parts["whole"])
    decimals, repeating = parts["decimals"] or "", parts["repeating"]
    value = Fraction(int("".join(groups) + decimals or "0"), 10 ** len(decimals))
    written = ",".join(groups) + (f".{decimals}" if parts["decimals"] is not None else "")
    if repeating:
        value += Fraction(int(repeating), 10 ** len(decimals) * (10 ** len(repeating) - 1))
        return number(value, f"{written}({repeating})")
    plain = number(value, written + ("…" if parts["cut"] else ""), len(decimals))
    if parts["exponent"]:
        exponent = int(parts["exponent"])
        scaled = build("power", number(10, "10"), number(exponent, str(exponent)))
        return build("multiply", plain, scaled, name="×")
    return plain


def in_base(digits: str, base: int) -> Node:
    """`101₂`. Digits that the base lacks make the numeral unreadable."""
    whole, _, decimals = digits.partition(".")
    try:
        value = Fraction(int(whole + decimals, base), base ** len(decimals))
    except ValueError:
        raise Undecided from None
    subscript = str(base).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
    return number(value, digits + subscript)


def mixed_number(whole: Node, fraction: Node) -> Node:
    return fork("mixed", build("add", whole, fraction), build("multiply", whole, fraction))


def is_whole(node: Node) -> bool:
    return node.op == "number" and node.value.denominator == 1 and not node.places


def fill_progression(leading: list[Node], trailing: list[Node]) -> Node:
    """The sum `2 + 4 + … + 30`, if the terms shown leave no doubt about the rest."""
    if len(leading) < 2 or not trailing or not all(map(is_whole, leading + trailing)):
        raise Undecided
    first, last = leading[0].value, trailing[-1].value
    stride = leading[1].value - first
    if not stride:
        raise Undecided
    certain = len(leading) > 2 or (
        abs(stride) == 1 and (first != 1 or last.numerator.bit_count() > 1)
    )
    if len(leading) == 2 and stride == first != 1:
        certain = (last / first).numerator.bit_count() > 1  # else it may be doubling
    count = (last - first) / stride + 1
    if (
        not certain
        or count.denominator != 1
        or count < len(leading) + len(trailing)
        or any(term.value != first + stride * place for place, term in enumerate(leading))
        or any(term.value != last - stride * place for place, term in enumerate(trailing[::-1]))
    ):
        raise Undecided
    written = " + ".join([*(term.name for term in leading), "…", *(term.name for term in trailing)])
    return build("function", number((first + last) * count / 2), name=f"={written}")
