"""The rules for a chain of expressions.

Each link of a statement goes to the rule for its kind. An expression may also be carried on across
prose, as in "combining like terms, we get 3k + 2".
"""

import re
from collections.abc import Iterator

from misstep.core.maths import (
    VECTOR_MARK,
    Closeness,
    Node,
    PastLimit,
    Side,
    Undecided,
    differing_parts,
    expanded,
    function,
    is_identity,
    is_plain,
    is_unknown,
    likeness,
    shorten,
    show,
    walk,
)
from misstep.scorers.checks.maths import context, numeric
from misstep.scorers.checks.maths.context import Memory, Site, last_sentence
from misstep.scorers.checks.maths.derivation import opens_new_setting, speaks_of_working
from misstep.scorers.checks.maths.findings import (
    ChainLink,
    Finding,
    Held,
    Precision,
    Refuted,
    compare_written,
    precision_of,
    refute,
)
from misstep.scorers.checks.maths.guards import is_excused
from misstep.scorers.checks.maths.identities import (
    check_symbolic_link,
    false_identity,
    has_explanation,
)
from misstep.scorers.checks.maths.numeric import mismatch

_PLAIN_SUM = re.compile(r"[-+*/×÷−().\d ]+")


def links_of(site: Site) -> Iterator[ChainLink]:
    statement = site.statement
    sides = statement.sides
    if site.continued is not None:
        sides = (site.continued.statement.sides[-1], *sides[1:])
    for place, relation in enumerate(statement.relations):
        left, right = sides[place], sides[place + 1]
        if left.node is not None and right.node is not None:
            yield ChainLink(
                left=left.node,
                relation=relation,
                right=right.node,
                left_side=left,
                right_side=right,
                span=(statement.sides[place].start, right.end),
                is_first=place == 0 and site.continued is None,
                is_last=place == len(statement.relations) - 1,
                verb=statement.verb if place == statement.verb_at else "",
            )


def check_link(site: Site, link: ChainLink) -> Finding | None:
    if not link.left.symbols and not link.right.symbols:
        finding = _check_numbers(site, link)
    elif link.relation == "=" and not site.moduli:
        finding = check_symbolic_link(site, link)
    else:
        return None
    return None if isinstance(finding, Refuted) and is_excused(site, link, finding) else finding


def _check_numbers(site: Site, link: ChainLink) -> Finding | None:
    left, relation, right, span = link.left, link.relation, link.right, link.span
    modulus = site.moduli[0] if len(site.moduli) == 1 else None
    if modulus and relation in ("=", "≡", "≢"):
        if relation == "=" and not link.left_side.modulus and not link.right_side.modulus:
            finding = numeric.check_equality(left, right, span, site.memory)
            if not isinstance(finding, Refuted):
                return finding
        return numeric.check_congruence(left, right, modulus, span, negated=relation == "≢")
    left, right = _reduced(left, link.left_side), _reduced(right, link.right_side)
    if relation in ("=", "≈") and left != right:
        precision = precision_of(relation, site.before[-120:] + site.after[:80])
        return numeric.check_equality(left, right, span, site.memory, precision)
    if relation in ("∣", "∤"):
        return numeric.check_divides(left, right, span, negated=relation == "∤")
    return numeric.check_order(left, relation, right, span) if relation in "<>≤≥≠" else None


def _reduced(node: Node, side: Side) -> Node:
    return function("mod", node, side.modulus) if side.modulus else node


def check_brackets(site: Site) -> Refuted | None:
    """A sum in the middle of a chain of sums has no value if its brackets do not pair up."""
    sides = site.statement.sides
    for before, side, after in zip(sides, sides[1:], sides[2:], strict=False):
        if (
            side.node
            or side.limit
            or not all(s.node and not s.node.symbols for s in (before, after))
        ):
            continue
        written = site.passage.text[side.start : side.end]
        opened, closed = written.count("("), written.count(")")
        if opened and closed and opened != closed and _PLAIN_SUM.fullmatch(written):
            return refute(
                "notation",
                (side.start, side.end),
                expected="brackets that pair up",
                found=written,
                reason=f"the brackets in {shorten(written)} do not pair up",
            )
    return None


_CARRIES_ON = re.compile(
    r"\b(?:(?:expression|this|which|it|sum|product) (?:now |further |then )?"
    r"(?:becomes|simplifies (?:further )?to|reduces to|expands to|is equivalent to|"
    r"can be (?:further )?(?:(?:re)?written|simplified|expanded|factored) (?:further )?(?:as|to))|"
    r"(?:simplified|expanded|factored) (?:expression|form) is|"
    r"(?:like terms|simplif(?:y|ying)|putting it all together|expand(?:ing)?|distribut(?:e|ing)|"
    r"factor(?:ing)?|rewrit(?:e|ing)|cancel(?:l?ing)?)"
    r"(?: [^⟪:]{0,70}?(?:(?:we|to) (?:get|have|obtain)|gives(?: us)?|yields|as|:))?)"
    r" (?:[:\n] )*$"
)
_MAX_PARTS = 60


def check_carried_expression(site: Site) -> Finding | None:
    statement = site.statement
    if site.continued is not None or opens_new_setting(site.lead_in):
        return None
    if statement.is_continuation:
        side = statement.sides[1] if statement.relations[0] == "=" else None
    else:
        carries_on = _CARRIES_ON.search(last_sentence(site.before)) or _starts_the_working(site)
        side = statement.sides[0] if carries_on else None
    if side is None or side.node is None or is_unknown(side.node) or side.modulus:
        return None
    now, span = side.node, (statement.start, side.end)
    if any(VECTOR_MARK in name for name in now.symbols):
        return None
    if not statement.is_continuation and statement.relations and not _is_worked_on(site):
        return None
    for before in _earlier_forms(site):
        if _is_equal(before, now, site.memory):
            return Held(span, f"{show(before)} = {show(now)}", before) if before != now else None
    source = _source(site, now)
    if source is None or context.is_supposed(site.before) or _is_part_of_earlier(site, now):
        return None
    if any(part == source for part in walk(now)) or (
        now.op == "add" and _is_some_terms(now, source)
    ):
        return None  # it builds on the earlier expression
    if now.symbols:
        return None if has_explanation(source, now, site) else false_identity(source, now, span)
    result = compare_written(source, now, site.memory, precision_of("=", site.lead_in))
    return mismatch(source, now, result, span) if result.match is Closeness.DIFFERENT else None


def _starts_the_working(site: Site) -> bool:
    """After "Expand (t + 4)²", the first thing written is a form of that expression."""
    is_first = not site.memory.lines and site.lead_in in ("", "we get ", "we have ", "this is ")
    is_alone = not site.statement.relations and site.after[:1] in "\n."
    return is_first and is_alone and site.memory.question.startswith(("simplify ", "expand "))


def _is_worked_on(site: Site) -> bool:
    """Whether the statement goes on to simplify its first side, and is no equation."""
    first, second = (side.node for side in site.statement.sides[:2])
    if first is None or second is None or site.statement.relations[0] != "=":
        return False
    return _is_equal(first, second, site.memory) is True


def _is_equal(left: Node, right: Node, memory: Memory) -> bool | None:
    if left.symbols or right.symbols:
        return is_identity(left, right)
    try:
        return (
            compare_written(left, right, memory, Precision.EXACT).match is not Closeness.DIFFERENT
        )
    except PastLimit:
        raise
    except Undecided:
        return None


def _earlier_forms(site: Site) -> list[Node]:
    lines = list(site.memory.lines)[-8:]
    sides = [side for line in reversed(lines) for side in (line.statement.sides[-1], line.head)]
    return list(
        dict.fromkeys([*(side.node for side in sides if side.node), *site.memory.asked[-8:]])
    )


def _source(site: Site, now: Node) -> Node | None:
    """The expression that `now` is most plainly a new form of."""
    previous = site.previous
    last = previous.statement.sides[-1] if previous else None
    if last and last.node and previous and not last.modulus and site.statement.is_continuation:
        is_chain = set(previous.statement.relations) <= {"="}
        is_working = previous.statement.is_continuation or not previous.statement.relations
        goes_on = is_working and speaks_of_working(site.lead_in)
        could_be = is_chain and last.node.symbols == now.symbols and not is_plain(last.node)
        if could_be and (goes_on or _resembles(last.node, now)):
            return last.node if _is_equal(last.node, now, site.memory) is False else None
    lone = [
        line.statement.sides[-1].node
        for line in reversed(list(site.memory.lines)[-8:])
        if not line.statement.relations or line.statement.is_continuation
    ]
    for before in [*lone[:1], *([site.memory.target] if site.memory.target else [])]:
        if (
            before
            and before.symbols == now.symbols
            and not is_plain(before)
            and _resembles(before, now)
        ):
            return before if _is_equal(before, now, site.memory) is False else None
    return None


def _resembles(before: Node, now: Node) -> bool:
    parts = differing_parts(before, now)
    if parts and not is_plain(parts[0]) and not is_unknown(parts[0]):
        return True
    expected, found = (expanded(node) if node.symbols else None for node in (before, now))
    return expected is not None and found is not None and likeness(expected, found) >= 0.5


def _is_part_of_earlier(site: Site, now: Node) -> bool:
    """Working on a numerator or on one term alone is no rewrite of the whole."""
    parts = [
        part
        for form in _earlier_forms(site)
        for part in walk(form)
        if part.symbols == now.symbols and part.size > 2
    ]
    return len(parts) > 4 * _MAX_PARTS or any(
        _is_equal(part, now, site.memory) or (part.op == "add" and _is_some_terms(part, now))
        for part in dict.fromkeys(parts)
    )


def _is_some_terms(whole: Node, now: Node) -> bool:
    expected, found = expanded(whole), expanded(now)
    if not expected or not found or not now.symbols:
        return False
    return found.items() < expected.items() and 2 < len(found) + 1 < len(expected)
