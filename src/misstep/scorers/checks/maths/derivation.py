"""Whether an equation follows from the earlier lines that it is presented as coming from.

The wording tells which lines those are, and how firmly. What follows from them is judged at their
sample solutions.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

from misstep.core.maths import (
    Closeness,
    Node,
    Number,
    PastLimit,
    Point,
    Undecided,
    can_search,
    distance,
    has_same_shape,
    is_combination,
    is_unknown,
    likeness,
    literals,
    magnitude,
    readings,
    real_solutions,
    show_value,
    solutions,
    value_of,
)
from misstep.scorers.checks.maths.context import EarlierLine, Equation, Memory, Site
from misstep.scorers.checks.maths.findings import (
    Held,
    Precision,
    Refuted,
    Span,
    compare_written,
    looks_rounded,
    refute,
)

_REWRITES = re.compile(
    r"⇒|\b(?:simplif\w+|expand\w*|rearrang\w+|combin\w+ (?:the )?(?:like )?terms|like terms|"
    r"factor(?:s|ed|ing|i[sz]\w+)?|"
    r"distribut\w+|(?:both|each) sides?|isolat\w+|rewrit\w+|cross|"
    r"solv\w+ (?:this |it |the equation )?for|equivalent\w*|reduces|complet\w+ the square|"
    r"cancel\w*)\b"
)
_CONCLUDES = re.compile(
    r"\b(?:solv\w+|mov\w+|divid\w+|multiply\w*|subtract\w*|add|adding|squaring|becomes|gives|"
    r"giving|"
    r"yields|so|thus|hence|therefore|get|means|implies|calculat\w+|comput\w+|evaluat\w+|clear\w*|"
    r"combin\w+|collect\w*|obtain)\b"
)
_NEW_SETTING = re.compile(
    r"\b(?:cases?|suppos\w+|assum\w+|another|similarly|likewise|try|trying|instead|wait|actually|"
    r"mistake|error|correct\w*|derivative|differentiat\w+|integra[lt]\w*|replac\w+|swap\w*|"
    r"switch\w*|interchang\w+|reflect\w*|shift\w*|translat\w+|rotat\w+|perpendicular|parallel|mod|"
    r"modulo|equations|(?:first|second|third|other|original) (?:equation|root|solution|one)|"
    r"convert\w*)\b"
)
_NEW_FACT = re.compile(
    r"\b(?:if|let|given|other|also|when|where|check\w*|but|however|since|because|know|recall|"
    r"consider|formula|theorem|identity|law|condition|constraint|must|need|want|compar\w+|"
    r"coefficients?|integers?|setting|set|equat(?:e|ing)|conjugate|limit|maximum|minimum|smallest|"
    r"largest|form|substitut\w+|plug\w*|fact|using|use)\b"
)
_HARMLESS = re.compile(
    r"\b(?:let's|let us|setting each factor (?:equal )?to zero|"
    r"(?:us(?:e|ing)|by) the propert\w+ of \w+|(?:need|want) to|the given|can also|the other side|"
    r"(?:standard|intercept|vertex|factored|simpler|general|quadratic|simplest) form|"
    r"(?:us(?:e|ing)|apply(?:ing)?|by) the (?:quadratic formula|distributive (?:property|law)))\b"
)
_NAMES_ROOTS = re.compile(
    r"^(?:(?:[.,\n]|so|thus|hence|therefore|whose|which has|has|with|the|its|two) )*"
    r"(?:roots|solutions) (?:(?:of|to) (?:this|the) (?:equation|quadratic) )?(?:are )?(?:[:\n] )*"
    r"(?:⟨\d+⟩ (?:, and |, |and |or ))*$"
)
_ASKS_TO_SOLVE = re.compile(
    r"(?:solve|find \S+ if) (?:for ⟨\d+⟩ |the equation |[:,\n] )*⟪\d+⟫ (?:for ⟨\d+⟩ )?(?:[.\n] )*"
)
_ONE_MORE_ROOT = re.compile(r"[\s,;\n]*(?:or|and)[\s,;\n]*")
_MAX_LEAD_IN_LENGTH = 90
_LINES_BACK = 5


class Cue(Enum):
    NONE = auto()
    """The words open a new case, or turn to another equation."""
    UNCLEAR = auto()
    ADJACENT = auto()
    """The lines follow one another with no words between."""
    WEAK = auto()
    """A word such as "so"."""
    STRONG = auto()
    """The words name an operation on the equation, such as "expanding"."""

    @property
    def derives(self) -> bool:
        return self not in (Cue.NONE, Cue.UNCLEAR)


@dataclass(frozen=True, slots=True)
class Origin:
    equation: Equation
    cue: Cue
    lead_in: str
    units: frozenset[str] = frozenset()
    is_approximate: bool = False
    is_mid_derivation: bool = False
    """Whether it was itself presented as a rewrite, and not as one of several givens."""


def opens_new_setting(lead_in: str) -> bool:
    return _NEW_SETTING.search(lead_in) is not None


def speaks_of_working(lead_in: str) -> bool:
    return bool(_REWRITES.search(lead_in) or _CONCLUDES.search(lead_in))


def cue_of(lead_in: str) -> Cue:
    if not lead_in.strip(" \n,.:"):
        return Cue.ADJACENT if "\n" in lead_in or "." in lead_in or not lead_in else Cue.NONE
    if opens_new_setting(lead_in):
        return Cue.NONE
    if lead_in.count(" ") > _MAX_LEAD_IN_LENGTH:
        return Cue.UNCLEAR
    if _NAMES_ROOTS.search(lead_in):
        return Cue.WEAK
    lead_in = _HARMLESS.sub("", lead_in)
    sentences = [part for part in lead_in.split(". ") if part.strip(" \n,:")] or [""]
    if _NEW_FACT.search(sentences[-1]):
        return Cue.UNCLEAR
    if _REWRITES.search(sentences[-1]):
        return Cue.STRONG
    if _NEW_FACT.search(lead_in) or sentences[-1].rstrip(" \n:,").endswith(("and", "or")):
        return Cue.UNCLEAR
    if _REWRITES.search(lead_in):
        return Cue.STRONG
    return Cue.WEAK if _CONCLUDES.search(lead_in) else Cue.UNCLEAR


def lists_roots(lead_in: str) -> bool:
    return _NAMES_ROOTS.search(lead_in) is not None


def find_source(site: Site, claim: Equation) -> Origin | None:
    """The latest equation in the claim's unknowns, past any side calculations in between."""
    lead_in = site.lead_in
    lines = list(site.memory.lines)[-_LINES_BACK:]
    for line in reversed(lines):
        equation = line.equation
        if equation is not None and _is_sibling_root(equation, claim, lead_in):
            lead_in = line.lead_in
        elif (
            equation is not None and equation.symbols & claim.symbols and equation.polynomial != {}
        ):
            if line.lead_in.endswith(("roots of ", "solutions of ", "solutions to ")):
                lead_in = f"roots {lead_in}"
            return Origin(
                equation,
                cue_of(lead_in),
                lead_in,
                line.statement.sides[-1].units,
                is_approximate="≈" in line.statement.relations,
                is_mid_derivation=line.is_derived,
            )
        elif _is_side_calculation(line):
            lead_in = line.lead_in + lead_in
        else:
            return None
    return _given_source(site, claim, lead_in) if len(lines) == len(site.memory.lines) else None


def _given_source(site: Site, claim: Equation, lead_in: str) -> Origin | None:
    """The problem's own equation, for the first line of working."""
    given = [equation for equation in site.memory.given if equation.symbols == claim.symbols]
    if len(given) != 1 or is_unknown(given[0].left):
        return None
    cue = cue_of(lead_in.rpartition(". ")[2])
    is_all_there_is = _ASKS_TO_SOLVE.fullmatch(site.memory.question) is not None
    return Origin(given[0], cue if cue is Cue.STRONG or is_all_there_is else Cue.NONE, lead_in)


def _is_sibling_root(equation: Equation, claim: Equation, lead_in: str) -> bool:
    return (
        equation.is_assignment
        and claim.is_assignment
        and equation.left == claim.left
        and _ONE_MORE_ROOT.fullmatch(lead_in) is not None
    )


def _is_side_calculation(line: EarlierLine) -> bool:
    equation = line.equation
    return equation is not None and (not equation.symbols or equation.polynomial == {})


def is_separate(source: Origin, claim: Equation) -> bool:
    """Lines in a row are often the equations of a system. A slip keeps much of the line before."""
    earlier, cue = source.equation, source.cue
    has_one_unknown = len(earlier.symbols) == 1
    if cue is Cue.STRONG or (has_one_unknown and cue is Cue.WEAK):
        return False
    keeps_a_side = earlier.left == claim.left or (
        earlier.right == claim.right and claim.right.symbols
    )
    if cue.derives and source.is_mid_derivation and earlier.unknowns == claim.unknowns:
        is_isolated = is_unknown(claim.left) and not is_unknown(earlier.left)
        if has_one_unknown or is_isolated or (keeps_a_side and not is_unknown(claim.left)):
            return False
    if has_one_unknown and cue.derives and claim.is_assignment:
        return False
    if has_same_shape(earlier.left, claim.left) and has_same_shape(earlier.right, claim.right):
        return True
    if has_one_unknown and cue.derives:
        return False
    if not earlier.polynomial or not claim.polynomial or earlier.unknowns != claim.unknowns:
        return True
    alike = likeness(earlier.polynomial, claim.polynomial, up_to_scale=True)
    if cue is Cue.UNCLEAR:
        return alike < 0.7 or len(earlier.polynomial) < 4
    if cue is Cue.ADJACENT and claim.size >= earlier.size and not source.is_mid_derivation:
        return True
    return alike < 0.5


_MAX_PREMISES = 12
_SOLVER_ERROR = 1e-6


def versions(equation: Equation) -> list[Equation]:
    """The equation under each of its readings; `±` makes two."""
    forks = (equation.left.forks | equation.right.forks) - {"radians", "base ten", "logarithm"}
    if not forks:
        return [equation]
    return [
        Equation(left, right, equation.step)
        for left in readings(equation.left)
        for right in readings(equation.right)
    ][:4]


def follows(
    premises: Sequence[Equation],
    claim: Equation,
    memory: Memory,
    precision: Precision = Precision.EXACT,
) -> bool | None:
    """True if `claim` holds on some branch of the premises, False if on none, else None."""
    precision = _allowing_for_inputs(precision, memory, *premises)
    outcomes = [
        _follows([first, *premises[1:]], version, memory, precision)
        for first in versions(premises[0])
        for version in versions(claim)
    ]
    return True if True in outcomes else None if None in outcomes else False


def _follows(
    premises: Sequence[Equation], claim: Equation, memory: Memory, precision: Precision
) -> bool | None:
    polynomials = [premise.polynomial for premise in premises if premise.polynomial]
    if not polynomials:
        return None
    if claim.polynomial and is_combination(claim.polynomial, polynomials[:1]):
        return True
    outcomes = [
        holds_at(*claim.algebraic, point, memory, precision)
        for point in solutions(polynomials, claim.unknowns)
    ]
    return True if True in outcomes else False if False in outcomes else None


def follows_by_search(
    source: Equation, claim: Equation, memory: Memory, precision: Precision = Precision.EXACT
) -> bool | None:
    """`follows` for equations with roots, logarithms or unknown exponents."""
    residuals = [source.residual, claim.residual]
    if (
        source.symbols != claim.symbols
        or len(source.symbols) > 2
        or not all(map(can_search, residuals))
    ):
        return None
    precision = _allowing_for_inputs(precision, memory, source, claim)
    unknown = min(source.symbols)
    root = value_of(claim.right) if claim.is_assignment else None
    if root is not None and holds_at(source.left, source.right, {unknown: root}, memory, precision):
        return True
    outcomes = [
        holds_at(claim.left, claim.right, point, memory, precision)
        for point in real_solutions(residuals[0], unknown)
    ]
    if True in outcomes or False not in outcomes:
        return True in outcomes or None
    is_special_case = any(
        holds_at(source.left, source.right, point, memory, precision)
        for point in real_solutions(residuals[1], unknown)
    )
    return None if is_special_case else False


def fixes(premises: Sequence[Equation], unknowns: frozenset[str]) -> bool:
    """Whether the premises leave `unknowns` only a few possible values."""
    system = [premise.polynomial for premise in premises if premise.polynomial]
    first, second = (
        [[point[name] for name in sorted(unknowns)] for point in solutions(system, unknowns, draw)]
        for draw in (4, 5)
    )
    return bool(first) and first == second


def _allowing_for_inputs(precision: Precision, memory: Memory, *equations: Equation) -> Precision:
    sides = (side for equation in equations for side in (equation.left, equation.right))
    is_rough = any(looks_rounded(numeral, memory) for side in sides for numeral in literals(side))
    return Precision.APPROXIMATE if is_rough else precision


def holds_at(
    left: Node, right: Node, point: Point, memory: Memory, precision: Precision
) -> bool | None:
    try:
        result = compare_written(left, right, memory, precision, point)
        if result.match is not Closeness.DIFFERENT:
            return True
        if all(isinstance(value, Fraction) for value in point.values()):
            return False
        scale = 1 + magnitude(result.left) + sum(map(magnitude, point.values()))
        return distance(result.left, result.right) <= _SOLVER_ERROR * scale
    except PastLimit:
        raise
    except Undecided:
        return None


def related(claim: Equation, memory: Memory) -> list[Equation]:
    """The known equations that share an unknown with `claim`, or with one that does."""
    known = [equation for equation in memory.known() if equation.polynomial]
    reach = claim.unknowns.union(*(e.unknowns for e in known if e.unknowns & claim.unknowns))
    return [equation for equation in dict.fromkeys(known) if equation.unknowns & reach]


def is_explained(
    claim: Equation,
    memory: Memory,
    source: Equation | None = None,
    *,
    ignoring_values_of: frozenset[str] = frozenset(),
) -> bool:
    """Whether anything established so far, alone or with `source`, gives `claim`."""
    known = [
        equation
        for equation in related(claim, memory)
        if not (equation.is_assignment and equation.symbols <= ignoring_values_of)
    ]
    for equation in known:
        if claim.unknowns <= equation.unknowns and follows([equation], claim, memory):
            return True
    near = known[:_MAX_PREMISES]
    polynomials = [equation.polynomial for equation in known if equation.polynomial]
    if claim.polynomial and is_combination(claim.polynomial, polynomials):
        return True
    for anchor in [source] if source else near[:2]:
        for equation in known:
            are_enough = (
                equation != anchor and claim.unknowns <= anchor.unknowns | equation.unknowns
            )
            if are_enough and follows([anchor, equation], claim, memory):
                return True
    if len(known) < 3:
        return False
    assigned_first = sorted(known, key=lambda equation: not equation.is_assignment)
    systems = (near, assigned_first[:_MAX_PREMISES], known[::-1][:_MAX_PREMISES])
    return any(follows(system, claim, memory) for system in systems)


def has_plain_unknowns(*equations: Equation) -> bool:
    """Whether the unknowns are independent. `sin x` and `cos x` are not, nor `x` and `√x`."""
    symbols = frozenset().union(*(equation.symbols for equation in equations))
    unknowns = frozenset().union(*(equation.unknowns for equation in equations))
    atoms = unknowns - symbols
    return not atoms or (len(atoms) == 1 and len(unknowns) <= len(symbols) == 1)


_MAX_ROOTS_SHOWN = 4


@dataclass(frozen=True, slots=True)
class Conclusion:
    site: Site
    claim: Equation
    span: Span
    precision: Precision

    def follows_from(self, premises: list[Equation]) -> bool | None:
        return follows(premises, self.claim, self.site.memory, self.precision)

    def held(self, premise: Equation) -> Held:
        return Held(self.span, f"{self.claim} follows from {premise}", premise.residual)

    def refuted(self, premises: list[Equation]) -> Refuted:
        claim = self.claim
        expected = " and ".join(map(str, premises))
        reason = f"{claim} does not follow from {expected}"
        if roots := self._roots(premises):
            shown = (show_value(root, as_fraction=True) for root in roots[:_MAX_ROOTS_SHOWN])
            expected = f"{min(claim.unknowns)} = {' or '.join(shown)}"
            reason += f", which {'gives' if len(premises) == 1 else 'give'} {expected}"
        return refute(
            "root" if claim.is_assignment else "equation",
            self.span,
            expected=expected,
            found=str(claim),
            reason=reason,
            subject=premises[0].residual,
            premises=premises,
            right=roots[0] if len(roots) == 1 else None,
            wrong=value_of(claim.right) if claim.is_assignment else None,
        )

    def _roots(self, premises: list[Equation]) -> list[Number]:
        """What the premises make of the claim's one unknown: the real values, if there are any."""
        unknowns = self.claim.unknowns
        if len(unknowns) != 1 or any(premise.unknowns != premise.symbols for premise in premises):
            return []
        if len(premises) == 1 and premises[0].unknowns != unknowns:
            return []
        system = [premise.polynomial for premise in premises if premise.polynomial]
        roots = list(dict.fromkeys(point[min(unknowns)] for point in solutions(system, unknowns)))
        return [root for root in roots if not isinstance(root, complex)] or roots
