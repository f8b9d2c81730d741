"""Rules for claims made in words: a pattern over a step's wording, and a test of its numbers.

In a pattern `#` is one expression, `#=` may also be a chain, `##` is a list, and the parts marked
with `~` are spelled out below. A match is refuted only where it is a whole clause, and asserted.
The rules for calculations are here too: "the sum of 3 and 4 is 8", "8.2 rounded up is 8".
"""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths import (
    Node,
    Statement,
    Undecided,
    build,
    derivative,
    evaluate,
    function,
    in_base,
    integer,
    is_identity,
    is_unknown,
    literal,
    number,
    real,
    show,
    show_value,
    size_of,
    subtract,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import Memory, Passage
from misstep.scorers.checks.maths.findings import Finding, Held, Refuted, Span, refute
from misstep.scorers.checks.maths.identities import false_identity
from misstep.scorers.checks.maths.numeric import check_equality

_PARTS = {
    "#=": r"(?:⟨\d+⟩|⟪\d+⟫)",
    "##": r"⟨\d+⟩(?: (?:, and|,|and) ⟨\d+⟩){1,200}",
    "#": r"⟨\d+⟩",
    "~not ": r"(?:also |indeed |clearly |already |itself )?(?P<not>not )?"
    r"(?:also |exactly |evenly )?",
    "~which is ": r"(?:[,(] which )?is ",
    "~is ": r"(?:is|equals|is equal to|are) (?:[:\n] )*",
    "~gives ": r"(?:, )?(?:which )?(?:gives us|gives|yields|leaves|results in|is|equals|makes|"
    r"(?:we|you|to) (?:get|obtain|have)) (?:[:\n] )*",
    "~remainder ": r"(?:[,.(] )*(?:with |and |leaving |with the |and the )?(?:an? )?"
    r"remainder (?:of |is )?",
}
_CLAUSE_END = re.compile(
    r"$|[.;:)\n⇒]|, (?!(?:and |or )?⟨\d+⟩ (?:[,.]|and ⟨|or ⟨))|\( |(?:and|but) (?!⟨\d+⟩ [,.])"
    r"|(?:so|because|since|as|which|while|we|it|respectively) "
)
_INSIDE_A_PHRASE = re.compile(r"(?:\b(?:of|by|from|than|to|times|twice)|(?<!, )\band) (?:the )?$")
_LARGEST_BITS = 4_000


@dataclass(frozen=True, slots=True)
class PhraseClaim:
    """A match of one rule."""

    match: re.Match[str]
    statements: list[Statement]
    nodes: list[Node]
    """The last side of each statement."""
    span: Span
    memory: Memory

    @property
    def integers(self) -> list[int]:
        return [whole_value(node) for node in self.nodes]

    def equals(self, worked_out: Node) -> Finding | None:
        """Judge the claim that `worked_out` is its last number."""
        return check_equality(worked_out, self.nodes[-1], self.span, self.memory)


def whole_value(node: Node) -> int:
    value = integer(evaluate(node).value)
    if node.forks or value.bit_length() > _LARGEST_BITS:
        raise Undecided
    return value


class PhraseRule:
    """`keyword` spares most steps the patterns. With `letters`, unknowns are allowed."""

    def __init__(
        self,
        keyword: str,
        judge: Callable[[PhraseClaim], Finding | None],
        *patterns: str,
        letters: bool = False,
    ) -> None:
        self._keyword, self._judge, self._letters = keyword, judge, letters
        self._patterns = [re.compile(rf"(?<!\S){_spelled_out(pattern)} ") for pattern in patterns]

    def matches(self, passage: Passage) -> Iterable[re.Match[str]]:
        if self._keyword not in passage.wording:
            return ()
        return [match for pattern in self._patterns for match in pattern.finditer(passage.wording)]

    def judge(self, match: re.Match[str], passage: Passage, memory: Memory) -> Finding | None:
        statements = passage.mentioned(match[0])
        nodes = []
        for statement in statements:
            node = statement.sides[-1].node
            if node is None or (node.symbols and not self._letters):
                return None
            if set(statement.relations) - {"="} or any(side.modulus for side in statement.sides):
                return None
            nodes.append(node)
        finding = self._judge(
            PhraseClaim(match, statements, nodes, passage.span(*match.span()), memory)
        )
        return (
            None if isinstance(finding, Refuted) and not _is_asserted(passage, match) else finding
        )


def _spelled_out(pattern: str) -> str:
    for part, meaning in _PARTS.items():
        pattern = pattern.replace(part, meaning)
    return pattern


def _is_asserted(passage: Passage, match: re.Match[str]) -> bool:
    before = passage.wording_before(match.start())
    after = passage.wording[match.end() : match.end() + 200]
    if match[0].startswith("⟨"):
        if not context.opens_a_clause(before) and "remainder" not in match[0]:
            return False
    elif not match[0].startswith("⟪") and _INSIDE_A_PHRASE.search(before):
        return False
    if context.is_conditional(before) or context.is_question(after) or not _CLAUSE_END.match(after):
        return False
    # "91 is prime, so it is not a solution" rejects a candidate, and not the claim.
    is_a_reason = any(word in match[0] for word in ("prime", "divis"))
    denial = after[:20] if is_a_reason else after[:40]
    return not context.is_rejected(denial, sentences=1) or (is_a_reason and " so " in denial)


_PLACES = {
    **dict.fromkeys(["whole number", "integer", "dollar"], 0),
    "tenth": 1,
    "hundredth": 2,
    "cent": 2,
    "thousandth": 3,
    "ten": -1,
    "hundred": -2,
    "thousand": -3,
}
_BASES = {"binary": 2, "octal": 8}
_ROUNDING = (
    rf"(?:(?P<way>up|down) )?(?:to the nearest (?P<place>{'|'.join(_PLACES)}) |"
    r"to # decimal places? )?"
)


def _distance(claim: PhraseClaim) -> Finding | None:
    if real(evaluate(claim.nodes[2]).value) < 0:
        return None
    return claim.equals(function("abs", subtract(*claim.nodes[:2])))


def _mean(claim: PhraseClaim) -> Finding | None:
    terms = claim.nodes[:-1]
    return claim.equals(build("divide", build("add", *terms), number(len(terms))))


def _power(claim: PhraseClaim) -> Finding | None:
    degree = number(2 if claim.match["power"] == "square" else 3)
    if claim.match["root"]:
        return claim.equals(function("root", claim.nodes[0], degree))
    return claim.equals(build("power", claim.nodes[0], degree))


def _rounding(claim: PhraseClaim) -> Finding | None:
    way, place = claim.match["way"], claim.match["place"]
    exact, *decimals, rounded = claim.nodes
    place = f"{show(decimals[0])} decimal places" if decimals else place
    value, found = real(evaluate(exact).value), literal(rounded)
    if found is None or not (way or place) or value < 0 or exact.forks or rounded.forks:
        return None
    if place is None and (
        found.places or (found.value % 5 == 0 and size_of(found.value - value) > 1)
    ):
        return None  # it was rounded to some other place
    places = min(whole_value(decimals[0]), 100) if decimals else _PLACES[place or "integer"]
    unit = Fraction(10) ** -places
    units = value / unit
    nearest = [math.floor(units + Fraction(1, 2)), round(units)]  # halves go up, or to even
    choices = {"up": [math.ceil(units)], "down": [math.floor(units)]}.get(way, nearest)
    how = way or f"to {place if decimals else f'the nearest {place}'}"
    about = f"{show(exact)} rounded {how}"
    if found.value / unit in choices:
        return Held(claim.span, f"{about} is {found.name}", exact)
    return refute(
        "rounding",
        claim.span,
        about=about,
        expected=show_value(choices[0] * unit),
        found=found.name,
        subject=exact,
        right=choices[0] * unit,
        wrong=found.value,
    )


def _identity(claim: PhraseClaim, worked_out: Node, kind: str = "algebra") -> Finding | None:
    found = claim.nodes[-1]
    if not worked_out.symbols and not found.symbols:
        return claim.equals(worked_out)
    identity = is_identity(worked_out, found) if found.symbols <= claim.nodes[0].symbols else None
    if identity:
        return Held(claim.span, f"{show(worked_out)} = {show(found)}", worked_out)
    if identity is None or (kind == "algebra" and found.symbols != worked_out.symbols):
        return None
    return false_identity(worked_out, found, claim.span, kind)


def _derivative(claim: PhraseClaim) -> Finding | None:
    curve = claim.nodes[0]
    if len(curve.symbols) != 1 or is_unknown(curve):
        return None
    return _identity(claim, derivative(curve, min(curve.symbols), shown=True), "derivative")


def _base(claim: PhraseClaim) -> Finding | None:
    first, *base, last = claim.nodes
    radix = _BASES.get(claim.match["base"]) or int(base[0].value)
    if first.op != "number" or last.op != "number" or not 2 <= radix <= 36:
        return None
    attempts = []
    # "1011 in binary is 11" and "11 in binary is 1011" are both said.
    for numeral, value in ((first, last), (last, first)):
        with suppress(Undecided):
            attempts.append(
                check_equality(in_base(numeral.name, radix), value, claim.span, claim.memory)
            )
    return next(
        (held for held in attempts if not isinstance(held, Refuted)), next(iter(attempts), None)
    )


def _triangular(claim: PhraseClaim) -> Finding | None:
    count = claim.integers[0]
    return claim.equals(function(f"=1 + 2 + … + {count}", number(count * (count + 1) // 2)))


def _magnitude(claim: PhraseClaim) -> Finding | None:
    return (
        claim.equals(function("abs", claim.nodes[0]))
        if claim.nodes[0].op in ("tuple", "matrix")
        else None
    )


SPOKEN_ARITHMETIC = (
    PhraseRule(
        "sum of", lambda claim: claim.equals(build("add", *claim.nodes[:-1])), "sum of ## ~is #"
    ),
    PhraseRule(
        "add",
        lambda claim: claim.equals(build("add", *claim.nodes[:-1])),
        "add(?:ing)? (?:##|# to #) (?:together )?~gives #",
    ),
    PhraseRule(
        "⟩ ",
        lambda claim: claim.equals(build("multiply", *claim.nodes[:2], name="×")),
        "product of # and # ~is #",
        "multiply(?:ing)? # (?:by|and|with) # ~gives #",
    ),
    PhraseRule(
        "subtract",
        lambda claim: claim.equals(subtract(claim.nodes[1], claim.nodes[0])),
        "subtract(?:ing)? # from # ~gives #",
    ),
    PhraseRule("difference", _distance, "difference (?:between|of) # and # ~is #"),
    PhraseRule(
        "divid",
        lambda claim: claim.equals(build("divide", *claim.nodes[:2], name="÷")),
        "divid(?:e|ing) # by # (?!leaves )~gives #(?! ~remainder )",
    ),
    PhraseRule(" of ", _mean, "(?:average|mean) of ## ~is #"),
    PhraseRule(" of ", _power, "(?P<power>square|cube)(?P<root> root)? of # ~is #"),
    PhraseRule(
        "round",
        _rounding,
        f"#= (?:, which )?(?:rounded|rounds) {_ROUNDING}(?:~gives |to )#",
        f"round(?:ing)? # {_ROUNDING}(?:~gives |to )#",
        rf"#= (?:\w+ ){{0,2}}(?:[.,\n] )+round(?:ing|ed) (?:this )?{_ROUNDING}(?:, )?"
        r"(?:[a-z]+ ){1,4}#(?: [a-z]+)?",
    ),
    PhraseRule(
        "ing ",
        lambda claim: None if is_unknown(claim.nodes[0]) else _identity(claim, claim.nodes[0]),
        "(?:expanding|factoring|simplifying|combining like terms in) # ~gives #",
        letters=True,
    ),
    PhraseRule(" in ", _base, f"# in (?P<base>{'|'.join(_BASES)}|base #) ~is #(?: in decimal)?"),
    PhraseRule(
        "first", _triangular, "sum of the first # (?:positive integers|natural numbers) ~is #"
    ),
    PhraseRule(" of ", _magnitude, "(?:magnitude|norm|length) of (?:the vector )?# ~is #"),
    PhraseRule(
        "determinant",
        lambda claim: claim.equals(function("det", claim.nodes[0])),
        "determinant of (?:the matrix )?# ~is #",
    ),
    PhraseRule(
        "derivative", _derivative, "(?<!second )(?<!third )derivative of # ~is #", letters=True
    ),
)
