"""The rules for a value that is repeated wrongly.

It may be a quantity that was established, a number of the problem ("holds 24 pens" comes back as
"holds 42 pens"), or a final answer that is not what was derived. Writers often take a last step in
their head, so a new number is refuted only where the words add nothing between the result and the
answer, and no simple operation on recent numbers gives it.
"""

import re
from dataclasses import replace
from fractions import Fraction

from misstep.core.maths import (
    Closeness,
    Node,
    Undecided,
    bare,
    is_identity,
    is_plain,
    is_unknown,
    literals,
    shorten,
    show,
    value_of,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import EarlierLine, Equation, Memory, Passage, Site
from misstep.scorers.checks.maths.derivation import is_explained
from misstep.scorers.checks.maths.findings import (
    Finding,
    Precision,
    Refuted,
    compare_written,
    may_convert_units,
    refute,
)
from misstep.scorers.checks.maths.numeric import check_equality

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
    if _RETRIES.search(site.before) or context.is_conditional(site.before):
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


_WORDS_BEFORE = re.compile(r"(?:[a-z']+ ){2}$")
_WORD_AFTER = re.compile(r"[a-z]+ ")


def _setting(passage: Passage, index: int) -> tuple[str, str] | None:
    """The two words before a lone number, and the one after it."""
    statement = passage.statements[index]
    node = statement.sides[0].node
    if statement.relations or node is None or node.op != "number":
        return None
    before = _WORDS_BEFORE.search(passage.before(index)[-40:])
    after = _WORD_AFTER.match(passage.after(index))
    return (before[0], after[0]) if before and after else None


def note_given_numbers(problem: Passage, memory: Memory) -> None:
    for index, statement in enumerate(problem.statements):
        if (setting := _setting(problem, index)) and (node := statement.sides[0].node):
            memory.quoted_numbers[setting] = node


def check_miscopied(site: Site) -> Refuted | None:
    """The same words may carry a new result, so only the same digits in another order count."""
    statement, memory = site.statement, site.memory
    found = statement.sides[0].node
    if found is None or found.op != "number" or found.value in memory.numbers:
        return None
    setting = _setting(site.passage, site.index)
    given = memory.quoted_numbers.get(setting) if setting else None
    if given is None or sorted(given.name) != sorted(found.name):
        return None
    if context.is_conditional(site.before):
        return None
    return refute(
        "carried value",
        (statement.start, statement.end),
        about="the number in the problem",
        expected=given.name,
        found=found.name,
        right=given.value,
        wrong=found.value,
    )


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
