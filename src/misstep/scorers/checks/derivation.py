"""Which earlier line an equation is presented as coming from, and how firmly."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from misstep.core.maths.algebra import likeness
from misstep.core.maths.comparison import has_same_shape
from misstep.core.maths.nodes import is_unknown
from misstep.scorers.checks.memory import EarlierLine, Equation
from misstep.scorers.checks.site import Site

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
