"""One quantity given two values: what is recalled or concluded is not what was established."""

import re

from misstep.core.maths.comparison import Closeness, is_identity
from misstep.core.maths.display import shorten, show
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import Node, bare, is_unknown
from misstep.scorers.checks import stance
from misstep.scorers.checks.agreement import compare_written, may_convert_units
from misstep.scorers.checks.entailment import is_explained
from misstep.scorers.checks.findings import Finding, refute
from misstep.scorers.checks.memory import Equation, Memory
from misstep.scorers.checks.site import Site

_RECALLS = re.compile(
    r"\b(?:since|because|recall(?:ing)?(?: that)?|we (?:already )?(?:know|found|determined|"
    r"established|showed)"
    r"(?: that)?|given that|we are given(?: that)?|substitut(?:e|ing)|calculate|compute|evaluate|"
    r"plug(?:ging)?(?: in)?|using|"
    r"from (?:above|before|earlier) ,) (?:⟪\d+⟫ (?:, |and |, and ))*$"
)
_RETRIES = re.compile(
    r"\b(?:try|trying|test\w*|check\w*|case|next|another|instead|correct\w*|actually|mistake|"
    r"wait)\b"
)


def is_same(left: Node, right: Node, memory: Memory) -> bool:
    """Whether two values may be one, with the benefit of every doubt."""
    if left.symbols or right.symbols:
        return left.symbols != right.symbols or is_identity(left, right) is not False
    try:
        return any(
            compare_written(a, b, memory).match is not Closeness.DIFFERENT
            for a, b in ((left, right), (right, left))
        )
    except Undecided:
        return True


def check_recalled_value(site: Site) -> Finding | None:
    statement = site.statement
    claim = Equation.between(statement.sides[0], statement.sides[1], site.step)
    if claim is None or statement.relations[0] != "=" or not is_unknown(claim.left):
        return None
    is_boxed = "boxed" in site.passage.text[max(statement.start - 8, 0) : statement.end]
    if not is_boxed and not _RECALLS.search(site.before[-80:]):
        return None
    if _RETRIES.search(site.before) or stance.is_conditional(site.before):
        return None
    earlier = [
        e
        for e in site.memory.known()
        if e.left == claim.left and e.right.symbols == claim.right.symbols
    ]
    if not earlier or not all(is_same(earlier[0].right, e.right, site.memory) for e in earlier):
        return None  # a name that has had several values is a variable, not a quantity
    if len(site.memory.assignments.get(bare(claim.left).name, ())) > len(earlier):
        return None
    if is_same(earlier[0].right, claim.right, site.memory) or is_explained(claim, site.memory):
        return None
    if (
        earlier[0].is_chosen
        or earlier[0] in site.values_in_sentence
        or (is_boxed and claim.right.symbols)
    ):
        return None
    is_settled = earlier[0].is_derived or earlier[0].step < 0 or is_boxed or claim.right.symbols
    values = value_of(earlier[0].right), value_of(claim.right)
    if not is_settled or site.after.startswith(("for ", "in ")):
        return None  # the letter may have been used again for another thing
    if may_convert_units(frozenset(), statement.sides[1].units, *values):
        return None
    where = "the problem" if earlier[0].step < 0 else f"step {earlier[0].step + 1}"
    expected, found = shorten(show(earlier[0].right)), shorten(show(claim.right))
    return refute(
        "answer" if is_boxed else "carried value",
        (statement.start, statement.sides[1].end),
        expected=expected,
        found=found,
        reason=f"{shorten(show(claim.left))} is {expected} in {where}, not {found}",
        subject=claim.left,
        right=values[0],
        wrong=values[1],
    )
