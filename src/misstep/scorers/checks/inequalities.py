"""Inequalities in one unknown: one rewritten as the next, and a root held against its case."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths.algebra import degree, expanded, variables
from misstep.core.maths.display import shorten, show, show_value
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.nodes import Statement, literals, subtract
from misstep.core.maths.values import size_of
from misstep.scorers.checks import stance
from misstep.scorers.checks.derivation import Cue, cue_of
from misstep.scorers.checks.findings import Finding, Held, refute
from misstep.scorers.checks.site import Site

_HOLDS: dict[str, Callable[[Fraction, Fraction | float], bool]] = {
    "<": operator.lt,
    "≤": operator.le,
    ">": operator.gt,
    "≥": operator.ge,
}
_TURNED = {"<": ">", "≤": "≥", ">": "<", "≥": "≤"}
_OPENS_A_CASE = re.compile(r"\b(?:case (?:\S+ ){0,3}|if |for |when )$")
_LEAVES_A_CASE = re.compile(r"\b(?:case|if|when|otherwise|next|now|at|but|however|other)\b")
_YIELDS = re.compile(
    r"(?:\b(?:so|then|thus|hence|get|gives(?: us)?|find|obtain)|[:⇒]) (?:[,\n] )*$"
)
_HEDGES = re.compile(
    r"\b(?:not|no|but|however|although|cannot|outside|check\w*|verif\w+|only)\b|n't"
)


@dataclass(frozen=True, slots=True)
class Bound:
    """`unknown relation value`, as in `x < 3`."""

    unknown: str
    relation: str
    value: Fraction | float

    def __str__(self) -> str:
        return f"{self.unknown} {self.relation} {show_value(self.value, as_fraction=True)}"

    def admits(self, value: Fraction) -> bool:
        return _HOLDS[self.relation](value, self.value)


def _bounds(statement: Statement) -> list[Bound]:
    """Each link solved for its unknown, if all are linear inequalities in the same one."""
    bounds = []
    for place, relation in enumerate(statement.relations):
        left, right = statement.sides[place].node, statement.sides[place + 1].node
        if relation not in _HOLDS or left is None or right is None:
            return []
        if (left.forks | right.forks) - {"base ten", "logarithm"}:
            return []
        line = expanded(subtract(left, right))
        if not line or degree(line) != 1 or variables(line) != left.symbols | right.symbols:
            return []
        unknown, *others = variables(line)
        slope, offset = line[((unknown, 1),)], line.get((), Fraction(0))
        if others or isinstance(slope, complex) or isinstance(offset, complex):
            return []
        edge = -offset / slope
        edge = edge if isinstance(edge, Fraction) else float(f"{edge:.9g}")
        bounds.append(Bound(unknown, relation if slope > 0 else _TURNED[relation], edge))
    return bounds if len({bound.unknown for bound in bounds}) == 1 else []


def _written(statement: Statement) -> str:
    sides = [show(side.node) for side in statement.sides if side.node]
    pairs = zip(sides, (*statement.relations, ""), strict=True)
    return shorten(" ".join(f"{side} {relation}" for side, relation in pairs).strip())


def check_inequality(site: Site) -> Finding | None:
    statement, previous = site.statement, site.previous
    if previous is None or statement.relations[0] not in _HOLDS:
        return None
    now, before = _bounds(statement), _bounds(previous.statement)
    if not now or len(now) != len(before) or now[0].unknown != before[0].unknown:
        return None
    span, found, source = (
        (statement.start, statement.end),
        _written(statement),
        _written(previous.statement),
    )
    if set(now) == set(before):
        return Held(span, f"{found} follows from {source}") if found != source else None
    is_solved = all(
        side.node and (side.node.op == "symbol" or not side.node.symbols)
        for side in previous.statement.sides
    )
    cue = cue_of(site.lead_in)
    is_turned = {(b.value, _TURNED[b.relation]) for b in now} == {
        (b.value, b.relation) for b in before
    }
    is_derived = cue in (Cue.STRONG, Cue.WEAK) or (
        cue is Cue.ADJACENT and (is_turned or previous.is_derived)
    )
    if is_solved or not is_derived or stance.is_supposed(site.before):
        return None
    has_decimals = any(
        n.places for side in statement.sides if side.node for n in literals(side.node)
    )
    if all(any(_is_close(old, new, has_decimals) for old in before) for new in now):
        return None
    if any(
        set(now) <= set(_bounds(line.statement))
        for line in site.memory.lines
        if line.statement.relations
    ):
        return None
    expected = " and ".join(map(str, before))
    reason = f"{found} does not follow from {source}, which gives {expected}"
    return refute("inequality", span, expected=expected, found=found, reason=reason)


def _is_close(old: Bound, new: Bound, has_decimals: bool) -> bool:
    """Whether `new` is `old` after rounding, or for a whole unknown."""
    same_way = (old.relation in "<≤") == (new.relation in "<≤")
    gap = size_of(old.value - new.value)
    return same_way and (gap < 1 or (gap == 1 and old.relation != new.relation))


def check_case(site: Site) -> Finding | None:
    """A root outside its case, as in "for w < 0: w = 6", with no word that it is dropped."""
    statement = site.statement
    head, last = statement.sides[0].node, statement.sides[-1].node
    if head is None or last is None or head.op != "symbol" or set(statement.relations) != {"="}:
        return None
    value = None if last.symbols or last.forks else value_of(last)
    case = _case_in_force(site, head.name) if isinstance(value, Fraction) else None
    if case is None or not isinstance(value, Fraction) or not _YIELDS.search(site.lead_in):
        return None
    if all(bound.admits(value) or bound.value == value for bound in _bounds(case)):
        return None
    later = site.passage.between(site.index, None)
    later += site.next_passage.wording if site.next_passage else ""
    if _HEDGES.search(later) or stance.is_rejected(later, sentences=len(later)):
        return None
    found = f"{head.name} = {show(last)}"
    return refute(
        "root",
        (statement.start, statement.end),
        expected=_written(case),
        found=found,
        reason=f"{found} is outside its case, {_written(case)}",
        wrong=value,
    )


def _case_in_force(site: Site, unknown: str) -> Statement | None:
    """The condition on `unknown` that this step or the last one opened, if none has replaced it."""
    lead_in = site.lead_in
    for line in reversed(site.memory.lines):
        if site.step - line.step > 1 or _LEAVES_A_CASE.search(lead_in):
            return None
        bounds = _bounds(line.statement)
        if bounds and bounds[0].unknown == unknown:
            return line.statement if _OPENS_A_CASE.search(line.lead_in[-40:]) else None
        if line.equation is None or line.equation.is_assignment:
            return None
        lead_in = line.lead_in
    return None
