"""Walk a statement link by link, and hand each link to the check for its kind."""

import re
from collections.abc import Iterator

from misstep.core.maths.display import shorten
from misstep.core.maths.nodes import Node, Side, function
from misstep.scorers.checks import numeric
from misstep.scorers.checks.agreement import precision_of
from misstep.scorers.checks.excuses import is_excused
from misstep.scorers.checks.findings import Finding, Refuted, refute
from misstep.scorers.checks.identities import check_symbolic_link
from misstep.scorers.checks.link import ChainLink
from misstep.scorers.checks.site import Site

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
