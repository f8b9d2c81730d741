"""An equation said to come from several others, by substituting, adding or solving them."""

import re

from misstep.core.maths.solving import is_combination
from misstep.scorers.checks.conclusion import Conclusion
from misstep.scorers.checks.entailment import fixes, has_plain_unknowns, is_explained, related
from misstep.scorers.checks.findings import Finding
from misstep.scorers.checks.memory import Equation
from misstep.scorers.checks.passage import last_sentence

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
