"""Hold an equation against the lines that it is said to come from."""

import re

from misstep.core.maths.nodes import symbol, walk
from misstep.scorers.checks import stance
from misstep.scorers.checks.agreement import Precision, may_convert_units, precision_of
from misstep.scorers.checks.conclusion import Conclusion
from misstep.scorers.checks.derivation import find_source, lists_roots
from misstep.scorers.checks.findings import Finding, Refuted
from misstep.scorers.checks.memory import Equation
from misstep.scorers.checks.restating import check_restated
from misstep.scorers.checks.rewriting import check_by_algebra, check_by_search
from misstep.scorers.checks.site import Site
from misstep.scorers.checks.systems import check_combined, check_put_in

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
    is_asserted = not stance.is_supposed(site.before) and not stance.is_question(site.after)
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
        or stance.is_conditional(before)
        or not stance.opens_a_clause(before)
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
