"""Claims in SMT-LIB. Variables are numbered, so no text of the trace gets into a script."""

from fractions import Fraction
from itertools import combinations

from misstep.core.maths.english import singular
from misstep.scorers.checks.logic.claims import SIZE, ClaimKind, LogicClaim, Variable

_RELATIONS = {">": ">", "≥": ">=", "=": "=", "≠": "distinct"}
_MAX_HOLDERS = 60


def _number(value: Fraction) -> str:
    size = abs(value)
    text = str(size) if size.denominator == 1 else f"(/ {size.numerator} {size.denominator})"
    return f"(- {text})" if value < 0 else text


def script_for(claims: list[LogicClaim]) -> str:
    """Switch `ck` turns on claim k."""
    constraints = [claim.constraint for claim in claims]
    variables = dict.fromkeys(variable for one in constraints for variable in one.variables)
    is_ranked = any(one.kind is ClaimKind.RANK for one in constraints)
    size = Variable(constraints[0].scale, SIZE)
    names = {variable: f"v{k}" for k, variable in enumerate({size: None} | variables)}
    lines = [f"(declare-const {name} {'Int' if is_ranked else 'Real'})" for name in names.values()]
    for k, one in enumerate(constraints):
        terms = " ".join(f"(* {_number(weight)} {names[name]})" for name, weight in one.terms)
        body = f"({_RELATIONS[one.relation]} (+ 0 {terms}) {_number(one.bound)})"
        lines.append(f"(declare-const c{k} Bool) (assert (=> c{k} {body}))")
    if is_ranked:
        lines.append("(assert (> v0 1))")
        lines += [f"(assert (<= 1 {name} v0))" for name in names.values()]
        holders = [
            k
            for k, one in enumerate(constraints)
            if one.kind is ClaimKind.RANK and one.relation == "="
        ]
        for j, k in combinations(holders[-_MAX_HOLDERS:], 2):
            if _are_rivals(claims[j], claims[k]):
                pair = " ".join(names[constraints[n].variables[-1]] for n in (j, k))
                lines.append(f"(assert (=> (and c{j} c{k}) (distinct {pair})))")
    return "\n".join(lines)


def _are_rivals(first: LogicClaim, second: LogicClaim) -> bool:
    """Whether two ranked things are surely two: "Ann" may be "Ann Lee", or "the teacher"."""
    a, b = (claim.constraint.variables[-1].name for claim in (first, second))
    are_alike = (f"the {a}" in first.text.lower()) == (f"the {b}" in second.text.lower())
    fewer, more = sorted((set(map(singular, name.split())) for name in (a, b)), key=len)
    return are_alike and not fewer <= more
