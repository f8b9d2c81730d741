"""One equation rewritten as the next, down to the claimed roots.

A rewrite may drop solutions or use other known equations, so it is refuted only if no branch of
anything established gives it, and the wording says that it comes from the line before.
"""

from misstep.core.maths.algebra import likeness, variables
from misstep.core.maths.comparison import is_identity
from misstep.scorers.checks.agreement import may_convert_units
from misstep.scorers.checks.conclusion import Conclusion
from misstep.scorers.checks.derivation import Cue, Origin, is_separate
from misstep.scorers.checks.entailment import (
    follows,
    follows_by_search,
    has_plain_unknowns,
    is_explained,
)
from misstep.scorers.checks.findings import Finding
from misstep.scorers.checks.memory import Equation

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
