"""`A = 50 - 15` and then `A = 45`: one side is kept, and the other worked further."""

from misstep.core.maths.comparison import Closeness, differing_parts, is_identity
from misstep.core.maths.display import show
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.nodes import Node, bare, is_plain, is_unknown, walk
from misstep.scorers.checks.agreement import Precision, compare_written, may_convert_units
from misstep.scorers.checks.conclusion import Conclusion
from misstep.scorers.checks.derivation import Cue, Origin, is_separate
from misstep.scorers.checks.entailment import has_plain_unknowns, is_explained
from misstep.scorers.checks.findings import Finding, Held
from misstep.scorers.checks.identities import false_identity, has_explanation
from misstep.scorers.checks.numeric import mismatch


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
