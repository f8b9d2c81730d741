"""One link between two sides that hold only numbers: `14 × 6 = 86`, `3⁴ < 4³`, `17 ≡ 2 (mod 5)`."""

import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from misstep.core.maths import (
    Closeness,
    Matrix,
    Node,
    PastLimit,
    Undecided,
    Value,
    ValueComparison,
    bare,
    compare,
    differing_parts,
    distance,
    in_base,
    integer,
    is_plain,
    literal,
    literals,
    possible_values,
    real,
    residue,
    rewrite,
    shorten,
    show,
    show_value,
    size_of,
    value_of,
    walk,
)
from misstep.scorers.checks.maths.context import Memory
from misstep.scorers.checks.maths.findings import (
    Finding,
    Held,
    Precision,
    Refuted,
    compare_written,
    refute,
)

_ORDERS: dict[str, Callable[[Fraction | float, int], bool]] = {
    "<": operator.lt,
    ">": operator.gt,
    "≤": operator.le,
    "≥": operator.ge,
    "≠": operator.ne,
}
_KINDS = {
    **dict.fromkeys(["gcd", "lcm", "mod"], "number theory"),
    **dict.fromkeys(["binom", "factorial"], "counting"),
    **dict.fromkeys(["matrix", "tuple"], "matrix"),
    **dict.fromkeys(["sum", "product"], "series"),
}


def check_equality(
    left: Node,
    right: Node,
    span: tuple[int, int],
    memory: Memory,
    precision: Precision = Precision.WHOLE,
) -> Finding | None:
    result = compare_written(left, right, memory, precision)
    if result.match is Closeness.ROUNDED:
        memory.rounded.update(numeral.value for numeral in literals(right) if numeral.places)
    if result.match is not Closeness.DIFFERENT:
        sign = "=" if result.match is Closeness.EXACT else "≈"
        return Held(span, f"{show(left)} {sign} {show(right)}", left)
    if _holds_by_convention(left, right, result, memory):
        return None
    return mismatch(left, right, result, span)


def mismatch(
    left: Node, right: Node, result: ValueComparison, span: tuple[int, int], kind: str = ""
) -> Refuted:
    """The fault of saying that `left` is `right`, told by the smallest part that changed."""
    about, expected, found = left, result.left, result.right
    if literal(left) and (not literal(right) or _kind(right) == "base"):  # `168 = 2³ × 7`
        left, right, expected, found = right, left, found, expected
        about = left
    elif narrowed := _changed_part(left, right):
        about, right, expected, found = narrowed
    found_text = show(right)
    is_bare = show(about) == _like(expected, right) or (literal(about) and _kind(about) != "base")
    if not is_plain(right) and not isinstance(found, Matrix) and _like(found, right) != found_text:
        found_text += f" (which is {_like(found, right)})"
    fault = refute(
        kind or _kind(about, right),
        span,
        about=show(about),
        expected=_like(expected, right),
        found=found_text,
        reason=f"{shorten(show(about))} is not {shorten(found_text)}" if is_bare else "",
        subject=about,
        right=expected,
        wrong=found,
    )
    if about is left:
        return fault
    return replace(fault, subjects=(left, about), rights=(result.left, expected))


def _changed_part(left: Node, right: Node) -> tuple[Node, Node, Value, Value] | None:
    parts = None if left.forks or right.forks else differing_parts(left, right)
    if parts is None or literal(parts[0]):
        return None
    expected, found = map(value_of, parts)
    if expected is None or found is None or expected == found:
        return None
    return *parts, expected, found


def _like(value: Value, written: Node) -> str:
    """`value` in the style in which `written` gives its number."""
    numerals, mark = literals(written), bare(written).name
    if mark == "percent" and isinstance(value, Fraction | float) and size_of(value) <= 2:
        return show_value(value * 100) + "%"
    if mark == "angle":
        return show_value(value) + "°"
    has_decimals = any(numeral.places for numeral in numerals)
    is_fraction = any(part.op == "divide" for part in walk(written)) and not has_decimals
    grouped = any("," in numeral.name for numeral in numerals)
    return show_value(value, as_fraction=is_fraction, grouped=grouped)


def _kind(*sides: Node) -> str:
    for part in (part for side in sides for part in walk(side)):
        if kind := _KINDS.get(part.name if part.op == "function" else part.op):
            return kind
        if part.op == "function" and part.name.startswith("="):
            return "derivative" if part.name.startswith("=d/d") else "series"
        if part.op == "number" and part.name[-1:] in set("₀₁₂₃₄₅₆₇₈₉"):
            return "base"
    return "arithmetic"


def _holds_by_convention(left: Node, right: Node, result: ValueComparison, memory: Memory) -> bool:
    conventions = memory.conventions
    uses_i = [any(part.name == "i" for part in walk(side)) for side in (left, right)]
    if any(uses_i) and not all(uses_i) and not conventions.is_complex:
        return True  # `i` may be an index
    if conventions.redefines_star and any(part.name == "*" for part in walk(left)):
        return True
    if isinstance(result.left, Fraction) and isinstance(result.right, Fraction):
        is_reduced = result.right >= 0 and literal(right) is not None
        for modulus in conventions.moduli:
            if (
                is_reduced
                and result.right < modulus
                and (result.left - result.right) % modulus == 0
            ):
                return True
    return any(_holds_in_base(left, right, base) for base in conventions.bases if 2 <= base <= 36)


def _holds_in_base(left: Node, right: Node, base: int) -> bool:
    def reread(part: Node) -> Node | None:
        return in_base(part.name, base) if part.op == "number" and part.name.isdecimal() else None

    for reread_left, reread_right in ((True, True), (True, False), (False, True)):
        try:
            a = rewrite(left, reread) if reread_left else left
            b = rewrite(right, reread) if reread_right else right
            if compare(a, b).match is Closeness.EXACT:
                return True
        except PastLimit:
            raise
        except Undecided:
            continue
    return False


def check_order(left: Node, relation: str, right: Node, span: tuple[int, int]) -> Finding:
    pairs = [(a, b) for _, a in possible_values(left) for _, b in possible_values(right)]
    claim = f"{show(left)} {relation} {show(right)}"
    for a, b in pairs:
        gap = real(a.value) - real(b.value)
        if gap and size_of(gap) <= a.error + b.error:
            if size_of(gap) > 1e-14 or size_of(real(a.value)) < 1e-3:
                raise Undecided
            gap = Fraction(0)
        if _ORDERS[relation](gap, 0):
            return Held(span, claim)
    a, b = pairs[0]
    is_equal = distance(a.value, b.value) <= a.error + b.error
    truth = "=" if is_equal else "<" if real(a.value) < real(b.value) else ">"
    expected = f"{show_value(a.value)} {truth} {show_value(b.value)}"
    reason = f"{shorten(claim)} is false: {expected}"
    return refute("inequality", span, expected=expected, found=claim, reason=reason)


def check_congruence(
    left: Node, right: Node, modulus: Node, span: tuple[int, int], *, negated: bool = False
) -> Finding | None:
    size = value_of(modulus)
    if size is None or left.forks or right.forks:
        return None
    expected, found = residue(left, integer(size)), residue(right, integer(size))
    about = f"{show(left)} mod {show(modulus)}"
    if (expected == found) != negated:
        return Held(span, f"{about} {'≠' if negated else '='} {show(right)}", left)
    if negated:
        reason = f"{shorten(about)} is {expected}, so the two sides are congruent"
        return refute("number theory", span, expected="≡", found="≢", reason=reason)
    plain = literal(right) is not None
    return refute(
        "number theory",
        span,
        about=about,
        expected=str(expected),
        found=show(right) if plain else f"{show(right)} (which is {found})",
        subject=left,
        right=Fraction(expected),
        wrong=value_of(right) if plain else None,
    )


def check_divides(
    left: Node, right: Node, span: tuple[int, int], *, negated: bool
) -> Finding | None:
    divisor = value_of(left)
    if divisor is None or abs(integer(divisor)) < 2:
        return None
    remainder = residue(right, abs(integer(divisor)))
    truth = f"{shorten(show(right))} is {'not ' if remainder else ''}divisible by {show(left)}"
    if bool(remainder) == negated:
        return Held(span, truth)
    return refute(
        "number theory",
        span,
        expected="not divisible" if remainder else "divisible",
        found="divisible" if remainder else "not divisible",
        reason=f"{truth}: the remainder is {remainder}" if remainder else truth,
    )
