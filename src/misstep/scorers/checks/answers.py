"""A final answer that is not what was derived.

Writers often take a last step in their head, so a new number is refuted only where the words add
nothing between the result and the answer, and no simple operation on recent numbers gives it.
"""

import re
from dataclasses import replace
from fractions import Fraction

from misstep.core.maths.comparison import Closeness
from misstep.core.maths.display import shorten, show
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.nodes import Node, is_plain, is_unknown, literals
from misstep.scorers.checks.agreement import Precision, compare_written
from misstep.scorers.checks.findings import Finding, Refuted, refute
from misstep.scorers.checks.memory import EarlierLine, Memory
from misstep.scorers.checks.numeric import check_equality
from misstep.scorers.checks.passage import Passage
from misstep.scorers.checks.recall import is_same
from misstep.scorers.checks.site import Site

_ANNOUNCES = re.compile(r"\banswer (?:is )?(?:[:\n] )*$")
_ANSWER_MARK = re.compile(r"(?:####|\bA:) *$")
_ADDS_NOTHING = re.compile(
    r"(?:[a-z']+ ){0,4}(?:[.,:\n] |⟨\d+⟩ (?=: ))*"
    r"(?:(?:so|thus|hence|therefore|and|the|our|my|final|answer|result|solution|is|a|[,:\n]) )*"
)
_NAMES_THE_RESULT = re.compile(r"(?:[.,\n] |so |thus |hence |therefore )*the (?:\S+ ){1,3}is ")
_ASKS_FOR = re.compile(
    r"\b(?:solve for|find|what is|compute|determine|calculate|simplify|evaluate|expand|factor) "
    r"(?:the value of |the (?:following )?expression |the following )?(?:[:\n] )*⟨(\d+)⟩ "
    r"(?:[.?:,\n]|$)"
)
_ASKS_FOR_MORE = re.compile(
    r"\b(?:digits?|remainder|relatively prime|coprime|lowest terms|base|nearest|"
    r"binary|octal|hexadecimal|round\w*)\b"
)
_ONLY_CALCULATES = re.compile(
    r"(?:(?:what is|compute|calculate|evaluate|simplify|find) (?:the value of )?)?(?:[:\n] "
    r")*[⟨⟪]0[⟩⟫] (?:[.?\n] )*"
)
_UNIT_FACTORS = (100, 1000, 60, 12, 24)


def asked_for(problem: Passage) -> Node | None:
    """The thing to find, as in "Solve for x"."""
    match = _ASKS_FOR.search(problem.wording)
    return problem.statements[int(match[1])].sides[0].node if match else None


def check_answer(site: Site) -> Finding | None:
    side, memory = site.statement.sides[0], site.memory
    if site.statement.relations or side.node is None or not is_plain(side.node):
        return None
    is_marked = _ANSWER_MARK.search(site.passage.text[max(side.start - 8, 0) : side.start])
    if not (side.is_boxed or is_marked or _ANNOUNCES.search(site.before[-30:])):
        return None
    if finding := _check_against_the_problem(site, side.node):
        return finding
    line = site.previous
    if line is None or line.equation is None:
        return None
    names_it = _NAMES_THE_RESULT.fullmatch(site.lead_in) and _is_what_was_asked(line, memory)
    if not names_it and not _ADDS_NOTHING.fullmatch(site.lead_in):
        return None
    derived, span = line.equation.right, (side.start, side.end)
    if not is_plain(derived):
        return None
    rounded = compare_written(derived, side.node, memory, Precision.ROUNDED)
    if is_same(derived, side.node, memory) or (
        rounded.match is Closeness.ROUNDED and not _is_whole(derived)
    ):
        return None
    if not _is_what_was_asked(line, memory) and _may_be_worked_out(side.node, derived, memory):
        return None
    expected, found = shorten(show(derived)), shorten(show(side.node))
    return refute(
        "answer",
        span,
        expected=expected,
        found=found,
        reason=f"the working gives {expected}, but the answer is given as {found}",
        right=value_of(derived),
        wrong=value_of(side.node),
    )


def _check_against_the_problem(site: Site, answer: Node) -> Finding | None:
    """A problem that is nothing but a calculation has an answer that we can work out."""
    memory = site.memory
    if (
        not _ONLY_CALCULATES.fullmatch(memory.question)
        or not memory.asked
        or memory.asked[0].symbols
    ):
        return None
    span = (site.statement.start, site.statement.end)
    finding = check_equality(memory.asked[0], answer, span, memory, Precision.EXACT)
    if isinstance(finding, Refuted):
        return replace(finding, evidence=replace(finding.evidence, kind="answer"))
    return finding


def _is_what_was_asked(line: EarlierLine, memory: Memory) -> bool:
    left = line.equation.left if line.equation else None
    if left is None or left != memory.target or not is_unknown(left):
        return False
    values = {equation.right for equation in memory.assignments.get(left.name, ())}
    return len({value_of(value) for value in values}) == 1


def _may_be_worked_out(answer: Node, derived: Node, memory: Memory) -> bool:
    value, result = value_of(answer), value_of(derived)
    if not isinstance(value, Fraction) or not isinstance(result, Fraction) or answer.forks:
        return True
    if _ASKS_FOR_MORE.search(memory.question) or derived.forks or result.denominator > 100:
        return True
    if abs(value) in memory.numbers or _is_unit_change(value, result):
        return True
    if _is_miscopied(value, result):
        return False
    others = {result, Fraction(1), Fraction(2), *memory.given_numbers}
    for line in list(memory.lines)[-4:]:
        last = line.statement.sides[-1].node
        others.update(numeral.value for numeral in (literals(last) if last else ()))
    return (
        any(
            value in (result + x, result - x, x - result, result * x)
            or value * x == result
            or value * result == x
            for x in others
        )
        or value == result.numerator + result.denominator
    )


def _is_whole(node: Node) -> bool:
    value = value_of(node)
    return isinstance(value, Fraction) and value.denominator == 1


def _is_unit_change(value: Fraction, result: Fraction) -> bool:
    return any(value == result * factor or result == value * factor for factor in _UNIT_FACTORS)


def _is_miscopied(value: Fraction, result: Fraction) -> bool:
    """The same digits in another order."""
    if max(abs(value), abs(result)) > 10**30:
        return False
    return sorted(str(value)) == sorted(str(result))
