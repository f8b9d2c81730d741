"""Equations and inequalities, in signs or in words, as linear constraints."""

import re
from fractions import Fraction
from itertools import pairwise

from misstep.core.maths.algebra import expanded
from misstep.core.maths.english import MEASURES, singular
from misstep.core.maths.limits import Undecided, work_limit
from misstep.core.maths.nodes import Node, Side, Statement, is_unknown, subtract
from misstep.core.maths.reader import read_statements
from misstep.core.maths.values import bits_of
from misstep.scorers.checks.logic.claims import NEGATED, ClaimKind, Constraint, Variable, constrain
from misstep.scorers.checks.logic.scales import MAGNITUDE

INEQUALITY = re.compile(
    r"(?<![-=<>])[<>](?![<>])|[≤≥≠⩽⩾]|!=|\\(?:[lg]eq?|[lg]t|neq?|[lg]eqslant|not)(?![a-z])"
    r"| (?:greater|less|larger|smaller|bigger|more|lower|higher) than | (?:is|not) (?:not )?equal "
    r"| is (?:not )?(?:at least|at most|(?:non-?)?(?:positive|negative|zero))\b| exceed"
)

_MAX_BITS = 256
_MORE, _LESS = "(?:greater|larger|bigger|more)", "(?:less|smaller)"
_SPOKEN = {
    rf"is {_MORE} than or equal to|is at least": "≥",
    rf"is {_LESS} than or equal to|is at most": "≤",
    rf"is (?:strictly )?{_MORE} than|exceeds?": ">",
    rf"is (?:strictly )?{_LESS} than": "<",
    r"is equal to|equals?": "=",
}
_SIGNS = {"positive": ">", "negative": "<", "zero": "="}
_SPOKEN_RELATION = re.compile(" (?:" + "|".join(f"({words})" for words in _SPOKEN) + ") ")
_SPOKEN_SIGN = re.compile(r" is (non-?)?(positive|negative|zero)$")
_DENIAL = re.compile(r"(?<= is) not?(?= )| does not(?= e)")
_PROSE = re.compile(r"(?<![\\{\w])[A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]{2,}")
_SIGN = re.compile(r"[=<>≤≥≠⩽⩾]|\\(?:[lgn]e|[lg]t)")
_HOLDS = re.compile(r" (?:holds|is true|follows)$")
_SEVERAL_VALUES = re.compile(r"\\(?:pm|mp|dots|[lc]dots|sum|prod|int|lim)|[±∓…]")


def read_formula(clause: str) -> list[Constraint] | None:
    """None unless the whole clause is formulas. Links that are not linear are left out."""
    clause = _in_signs(_HOLDS.sub("", clause).replace(" != ", " ≠ "))
    if not _SIGN.search(clause) or _PROSE.search(clause):
        return None
    with work_limit():
        items = read_statements(clause, set())
        statements = [item for item in items if isinstance(item, Statement)]
        between = {item.text for item in items if not isinstance(item, Statement)}
        if any(singular(word) not in MEASURES for word in between - {"", "\n", ".", ",", "and"}):
            return None
        if not statements or not all(statement.relations for statement in statements):
            return None
        if _SEVERAL_VALUES.search(clause) or any(
            side.modulus for s in statements for side in s.sides
        ):
            return []
        try:
            return [constraint for statement in statements for constraint in _links(statement)]
        except (Undecided, OverflowError):
            return []


def _in_signs(clause: str) -> str:
    if " is " not in clause and " e" not in clause:
        return clause
    plain, denials = _DENIAL.subn("", clause)
    if found := _SPOKEN_SIGN.search(plain):
        relation, rest = _SIGNS[found[2]], "0"
        denials += bool(found[1])
    elif found := _SPOKEN_RELATION.search(plain):
        relation, rest = list(_SPOKEN.values())[(found.lastindex or 1) - 1], plain[found.end() :]
    else:
        return clause
    return f"{plain[: found.start()]} {NEGATED[relation] if denials % 2 else relation} {rest}"


def _links(statement: Statement) -> list[Constraint]:
    links = list(zip(pairwise(statement.sides), statement.relations, strict=True))
    if _is_a_ring_of_words(statement):
        return []
    if set(statement.relations) == {"="}:
        # Only what a chain gives its unknown: the working between is for the other checks.
        first, last = statement.sides[0], statement.sides[-1]
        is_solved = any(side.node and is_unknown(side.node) for side in (first, last))
        links = links if all(map(_is_lone, statement.sides)) else [((first, last), "=")] * is_solved
    return [
        constraint
        for (left, right), relation in links
        if left.node and right.node and relation in NEGATED
        for constraint in _link(left.node, relation, right.node, left.units | right.units)
    ]


def _is_a_ring_of_words(statement: Statement) -> bool:
    """Whoever writes `fox > hen > snake > fox` means the circle, and no order of sizes."""
    names = [min(s.node.symbols) if s.node and _is_lone(s) else "" for s in statement.sides]
    return names[0] == names[-1] and all(name.islower() and name[2:].isalpha() for name in names)


def _is_lone(side: Side) -> bool:
    return side.node is not None and is_unknown(side.node)


def _link(left: Node, relation: str, right: Node, units: frozenset[str]) -> list[Constraint]:
    if left.forks or right.forks or (relation == "=" and left.symbols & right.symbols):
        return []
    polynomial = expanded(subtract(left, right)) or {}
    weights = {term: value for term, value in polynomial.items() if isinstance(value, Fraction)}
    if len(weights) < len(polynomial) or any(bits_of(n) > _MAX_BITS for n in weights.values()):
        return []
    bound = -weights.pop((), Fraction(0))
    # A product or a power is one more unknown, and so is the same letter in another unit.
    unit = "".join(f" in {unit}" for unit in sorted(units - {"$"}))
    terms = {
        Variable(
            "", "·".join(name + f"^{power}" * (power > 1) for name, power in term) + unit
        ): value
        for term, value in weights.items()
    }
    if not terms:
        return []
    if not (is_unknown(left) and is_unknown(right)):
        return [constrain(ClaimKind.ALGEBRA, terms, relation, bound)]
    constraints = [constrain(ClaimKind.COMPARISON, terms, relation)]
    if all(name.isupper() or (name.isalpha() and name[1:]) for _, name in terms):
        # These may be things, of which one is later called "the largest".
        places = {Variable(MAGNITUDE, name): value for (_, name), value in terms.items()}
        constraints.append(constrain(ClaimKind.ORDER, places, relation))
    return constraints
