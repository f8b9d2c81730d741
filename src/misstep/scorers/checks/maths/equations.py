"""The rules for an equation or an inequality that is derived from earlier lines.

A restatement keeps one side and works the other further: `A = 50 - 15`, then `A = 45`.

A rewrite turns one equation into the next, down to the claimed roots. It may drop solutions or use
other known equations, so it is refuted only if no branch of anything established gives it, and the
wording says that it comes from the line before.

An equation may also come from several others, by substituting, adding or solving them. An
inequality in one unknown is held against the one before it, and a root against its case.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths import (
    Closeness,
    Node,
    Statement,
    bare,
    degree,
    differing_parts,
    expanded,
    is_combination,
    is_identity,
    is_plain,
    is_unknown,
    likeness,
    literals,
    shorten,
    show,
    show_value,
    size_of,
    subtract,
    symbol,
    value_of,
    variables,
    walk,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import Equation, Site, last_sentence
from misstep.scorers.checks.maths.derivation import (
    Conclusion,
    Cue,
    Origin,
    cue_of,
    find_source,
    fixes,
    follows,
    follows_by_search,
    has_plain_unknowns,
    is_explained,
    is_separate,
    lists_roots,
    related,
)
from misstep.scorers.checks.maths.findings import (
    Finding,
    Held,
    Precision,
    Refuted,
    compare_written,
    may_convert_units,
    precision_of,
    refute,
)
from misstep.scorers.checks.maths.identities import false_identity, has_explanation
from misstep.scorers.checks.maths.numeric import mismatch


def check_restated(conclusion: Conclusion, source: Origin) -> Finding | None:
    earlier, claim = source.equation, conclusion.claim
    if earlier.left == claim.left and earlier.right != claim.right:
        if not earlier.right.symbols and not claim.right.symbols:
            return _check_numbers(conclusion, source)
        return _check_expressions(conclusion, source, claim.left, earlier.right, claim.right)
    if earlier.right == claim.right and earlier.left != claim.left:
        return _check_expressions(conclusion, source, claim.right, earlier.left, claim.left)
    return None


def _check_expressions(
    conclusion: Conclusion, source: Origin, kept: Node, before: Node, now: Node
) -> Finding | None:
    earlier, claim, site = source.equation, conclusion.claim, conclusion.site
    if not now.symbols or before.symbols != now.symbols or is_unknown(before) or is_unknown(now):
        return None
    identity = is_identity(before, now)
    if identity:
        return Held(conclusion.span, f"{show(before)} = {show(now)}", before)
    if identity is None or source.cue is Cue.NONE or conclusion.follows_from([earlier]):
        return None
    if differing_parts(before, now) is None:
        if not kept.symbols and value_of(kept) in (0, 1):
            return None  # squaring or scaling both sides leaves a 0 or a 1 as it is
        if not is_unknown(kept) and not has_plain_unknowns(claim):
            return None
    if len(claim.unknowns) == 1 and not kept.symbols and has_plain_unknowns(earlier, claim):
        return None  # its roots tell it better
    if is_separate(source, claim) or is_explained(claim, site.memory, earlier):
        return None
    if has_explanation(before, now, site):
        return None
    return false_identity(before, now, conclusion.span)


def _check_numbers(conclusion: Conclusion, source: Origin) -> Finding | None:
    site, before, now = conclusion.site, source.equation.right, conclusion.claim.right
    if is_plain(before) and (bare(before).op != "divide" or not is_plain(now)):
        return None  # a new value replaces the old one
    precision = Precision.WHOLE if conclusion.precision is Precision.EXACT else conclusion.precision
    result = compare_written(before, now, site.memory, precision)
    if result.match is not Closeness.DIFFERENT:
        return Held(conclusion.span, f"{show(before)} = {show(now)}", before)
    may_be_new = is_plain(before) or now.size > before.size + 4 or _outline(before) == _outline(now)
    if not source.cue.derives or (may_be_new and source.cue is not Cue.STRONG):
        return None
    if may_convert_units(source.units, site.statement.sides[1].units, result.left, result.right):
        return None
    if is_explained(conclusion.claim, site.memory):
        return None
    return mismatch(before, now, result, conclusion.span)


def _outline(node: Node) -> list[str]:
    """The same for one formula filled with other numbers, as for the second of two roots."""
    return [part.op for part in walk(node) if part.op not in ("negate", "group", "fork")]


_MAX_RIVALS = 6


def check_by_algebra(conclusion: Conclusion, source: Origin) -> Finding | None:
    earlier, claim, site = source.equation, conclusion.claim, conclusion.site
    if not claim.unknowns <= earlier.unknowns or earlier.is_assignment or earlier == claim:
        return None
    if not earlier.polynomial or not variables(earlier.polynomial) or not claim.polynomial:
        return None
    outcome = conclusion.follows_from([earlier])
    if outcome:
        return conclusion.held(earlier)
    if outcome is None or source.cue is Cue.NONE or not _are_comparable(earlier, claim):
        return None
    if may_convert_units(source.units, site.statement.sides[-1].units) or is_separate(
        source, claim
    ):
        return None
    is_one_branch = follows([claim], earlier, site.memory)
    if is_one_branch or is_explained(claim, site.memory, earlier):
        return None
    return conclusion.refuted([earlier])


def _are_comparable(earlier: Equation, claim: Equation) -> bool:
    """Whether algebra alone leads from one to the other, with no value or identity put in."""
    before, now = earlier.polynomial or {}, claim.polynomial or {}
    if has_plain_unknowns(earlier, claim):
        return claim.unknowns == earlier.unknowns or variables(now) == variables(before)
    return (
        earlier.unknowns == claim.unknowns
        and len(earlier.unknowns - earlier.symbols) < 3
        and likeness(before, now, up_to_scale=True) >= 0.6
    )


def check_by_search(conclusion: Conclusion, source: Origin) -> Finding | None:
    """For equations with roots, logarithms or unknown exponents."""
    earlier, claim, memory = source.equation, conclusion.claim, conclusion.site.memory
    is_algebraic = has_plain_unknowns(earlier, claim) and earlier.unknowns == claim.unknowns
    if is_algebraic or not source.cue.derives or earlier.is_assignment:
        return None
    if earlier.symbols != claim.symbols or earlier == claim:
        return None
    if is_identity(claim.left, claim.right) or is_identity(earlier.left, earlier.right):
        return None
    outcome = follows_by_search(earlier, claim, memory, conclusion.precision)
    if outcome:
        return conclusion.held(earlier)
    if outcome is None or is_separate(source, claim) or is_explained(claim, memory):
        return None
    rivals = [
        known for known in memory.known() if known != earlier and known.symbols == claim.symbols
    ]
    if any(follows_by_search(rival, claim, memory) for rival in rivals[:_MAX_RIVALS]):
        return None
    return conclusion.refuted([earlier])


_COMBINES = re.compile(
    r"\b(?:solv\w+ (?:this|these|the) (?:system|(?:two |three )?equations)|"
    r"(?:add|subtract)\w* (?:\S+ ){0,4}equations?|(?:substitut|plug)\w* (?:\S+ ){0,6}into|"
    r"(?:substitut|plug)\w* (?:back|this|these|it))\b[^⟪]*(?:⟪\d+⟫[^⟪]*)?"
    r"(?:get|obtain|find|have|gives?|yields|us|:) (?:that |[:\n] )*$"
    r"|\bsubstituting (?:⟪\d+⟫ |for ⟨\d+⟩ )?(?:[,:\n] )+(?:we (?:get|have|obtain) (?:[:\n] )*)?$"
)
_CONCLUDES = re.compile(
    r"(?:\b(?:then|we (?:get|have|find|obtain)|gives(?: us)?|yields)|⇒) (?:that |[:\n] )*$"
)
_DOUBTS = re.compile(r"\b(?:if|try|check\w*|suppos\w+|assum\w+|formula|theorem|let|since)\b")
_MAX_PREMISES = 12


def check_put_in(conclusion: Conclusion) -> Finding | None:
    """A claim such as "if k = 9, then x = 961", held against each known equation in `k` and `x`."""
    site, claim = conclusion.site, conclusion.claim
    values = [value for value in site.values_in_sentence if not value.symbols & claim.symbols]
    if not values or not _CONCLUDES.search(site.lead_in) or not _is_algebraic(claim):
        return None
    in_reach = claim.symbols.union(*(value.symbols for value in values))
    refuting = None
    for known in site.memory.known():
        if claim.symbols < known.symbols <= in_reach and has_plain_unknowns(known):
            premises = [known, *(value for value in values if value.symbols <= known.symbols)]
            outcome = conclusion.follows_from(premises)
            if outcome:
                return conclusion.held(known)
            if outcome is None or not fixes(premises, claim.unknowns):
                return None
            refuting = refuting or premises
    if refuting is None or is_explained(claim, site.memory):
        return None
    return conclusion.refuted(refuting)


def check_combined(conclusion: Conclusion) -> Finding | None:
    site, claim = conclusion.site, conclusion.claim
    sentence = last_sentence((site.before or site.opening).rstrip(" .\n") + " ")
    if not _COMBINES.search(sentence) or _DOUBTS.search(sentence) or not _is_algebraic(claim):
        return None
    current = [
        e
        for e in related(claim, site.memory)
        if not e.is_chosen or e.step >= site.step - 1 or not e.is_assignment
    ]
    premises = _latest_that_fix(claim, current[:_MAX_PREMISES])
    outcome = conclusion.follows_from(premises) if len(premises) > 1 else None
    if outcome:
        return conclusion.held(premises[0])
    if outcome is None or is_explained(claim, site.memory):
        return None
    for premise in premises[:-1]:
        rest = [other for other in premises if other is not premise]
        premises = rest if fixes(rest, claim.unknowns) else premises
    return conclusion.refuted(premises[::-1])


def _is_algebraic(claim: Equation) -> bool:
    return bool(claim.polynomial) and has_plain_unknowns(claim)


def _latest_that_fix(claim: Equation, known: list[Equation]) -> list[Equation]:
    """The fewest of the latest equations that settle the claim's unknowns, or none."""
    premises: list[Equation] = []
    for equation in known:
        if not has_plain_unknowns(equation) or "±" in equation.right.forks:
            return []
        system = [premise.polynomial for premise in premises if premise.polynomial]
        if equation.polynomial and not is_combination(equation.polynomial, system):
            premises.append(equation)
            if fixes(premises, claim.unknowns):
                return premises
    return []


_CALLS_IT_A_ROOT = re.compile(r"[⟨⟪](\d+)[⟩⟫] is (?:indeed |also )?a (?:root|solution) (?:of|to) $")


def check_equation(site: Site) -> Finding | None:
    statement = site.statement
    if statement.is_continuation or statement.is_mark or statement.relations[0] not in ("=", "≈"):
        return None
    claim = Equation.between(statement.sides[0], statement.sides[1], site.step)
    if claim is None or not claim.symbols:
        return None
    source = find_source(site, claim)
    if source and site.memory.conventions.has_digits and _has_adjacent_letters(source.equation):
        return None
    relation = "≈" if source and source.is_approximate else statement.relations[0]
    wording = (source.lead_in if source else site.lead_in) + site.after[:60]
    precision = precision_of(relation, wording, Precision.EXACT)
    conclusion = Conclusion(site, claim, (statement.start, statement.sides[1].end), precision)
    finding = source and (
        check_restated(conclusion, source)
        or check_by_algebra(conclusion, source)
        or check_by_search(conclusion, source)
    )
    finding = finding or check_put_in(conclusion) or check_combined(conclusion)
    is_asserted = not context.is_supposed(site.before) and not context.is_question(site.after)
    if not isinstance(finding, Refuted):
        return finding
    right = finding.rights[0] if finding.rights else None
    changes_unit = may_convert_units(frozenset(), statement.sides[1].units, right, finding.wrong)
    return finding if is_asserted and not (claim.is_assignment and changes_unit) else None


def check_listed_root(site: Site) -> Finding | None:
    """One number in "the roots are 2 and 3"."""
    statement = site.statement
    node = statement.sides[0].node
    earlier = site.previous.equation if site.previous else next(iter(site.memory.given), None)
    if node is None or node.symbols or earlier is None or len(earlier.symbols) != 1:
        return None
    claim = Equation(symbol(min(earlier.symbols)), node, site.step)
    source = (
        find_source(site, claim) if "are " in site.lead_in or "roots " in site.lead_in else None
    )
    if source is None or not lists_roots(source.lead_in):
        return None
    conclusion = Conclusion(site, claim, (statement.start, statement.end), Precision.EXACT)
    return check_by_algebra(conclusion, source)


def check_named_root(site: Site) -> Finding | None:
    """The claim that "x = 5 is a root of x² − 4x + 3 = 0", judged when the equation is reached."""
    match, sides = _CALLS_IT_A_ROOT.search(site.before[-60:]), site.statement.sides
    equation = Equation.between(sides[0], sides[-1], site.step) if match else None
    if match is None or equation is None or len(equation.symbols) != 1:
        return None
    root, before = site.passage.statements[int(match[1])], site.passage.before(int(match[1]))
    value = root.sides[-1].node
    if (
        value is None
        or value.symbols
        or context.is_conditional(before)
        or not context.opens_a_clause(before)
    ):
        return None
    claim = Equation(symbol(min(equation.symbols)), value, site.step)
    conclusion = Conclusion(site, claim, (root.start, site.statement.end), Precision.EXACT)
    outcome = conclusion.follows_from([equation])
    if outcome is None or equation.unknowns != equation.symbols:
        return None
    return conclusion.held(equation) if outcome else conclusion.refuted([equation])


def _has_adjacent_letters(equation: Equation) -> bool:
    return any(
        part.op == "multiply" and not part.name and all(arg.op == "symbol" for arg in part.args)
        for side in (equation.left, equation.right)
        for part in walk(side)
    )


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
    if is_solved or not is_derived or context.is_supposed(site.before):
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
    if _HEDGES.search(later) or context.is_rejected(later, sentences=len(later)):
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
