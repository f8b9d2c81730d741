"""The faults of each kind that could be put into one calculation."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

from misstep.core.maths.reader import read_statements
from misstep.core.maths.statement import Statement
from misstep.training.labels.inject.calculations import Calculation
from misstep.training.labels.inject.flawed import Kind
from misstep.training.labels.inject.numbers import Expression, Number, Term, readings, significant
from misstep.training.labels.inject.propagation import Edit, Fault, edited
from misstep.training.labels.inject.worksheet import Worksheet

# Faults that swap one operator for another, in the text and in its note alike.


_SIGN = re.compile(
    r"(?P<add>\+)|(?P<subtract>[−–]|(?<![A-Za-z])-|-(?![A-Za-z]))"
    r"|(?P<multiply>[*×·]|\\times|\\cdot(?!s)|(?<![A-Za-z])[xX](?![A-Za-z]))"
    r"|(?P<divide>÷|\\div|/(?! ?[A-Za-z]))"
)
_PLAIN = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_TYPESET = {**_PLAIN, "multiply": r"\times", "divide": r"\div"}
_SIGN_SWAPS = {"add": ("subtract",), "subtract": ("add",)}
_OPERATOR_SWAPS = {
    "add": ("multiply",),
    "subtract": ("divide",),
    "multiply": ("add", "divide"),
    "divide": ("multiply", "subtract"),
}
_TWO_BARE_NUMBERS = re.compile(r"\$?[0-9.,]+ ?(?:\\[a-z]+ |[^0-9 ] ?)\$?[0-9.,]+")


def wrong_signs(sheet: Worksheet, at: Calculation) -> Iterator[Fault]:
    return _swaps(sheet, at, _SIGN_SWAPS)


def wrong_operators(sheet: Worksheet, at: Calculation) -> Iterator[Fault]:
    """Only between two bare numbers: nobody adds hours to miles per hour, or a fraction's parts."""
    written = (sheet.steps[at.step][side.start : side.end] for side in at.expressions)
    if all(map(_TWO_BARE_NUMBERS.fullmatch, written)):
        yield from _swaps(sheet, at, _OPERATOR_SWAPS)


def _swaps(
    sheet: Worksheet, at: Calculation, swaps: Mapping[str, Sequence[str]]
) -> Iterator[Fault]:
    text = sheet.steps[at.step]
    rows = [_signs(text, side) for side in at.expressions]
    shapes = {
        (tuple(n.value for n in side.numbers), tuple(sign.lastgroup for sign in row))
        for side, row in zip(at.expressions, rows, strict=True)
    }
    if len(shapes) > 1 or not at.is_read_whole:
        return
    for signs in zip(*rows, strict=True):
        for operation in swaps.get(signs[0].lastgroup or "", ()):
            edits = [
                (sign.start(), sign.end(), _spelling(sheet, side, sign, operation))
                for side, sign in zip(at.expressions, signs, strict=True)
            ]
            values = {_value(text, *pair) for pair in zip(at.expressions, edits, strict=True)}
            if len(values) == 1 and (value := values.pop()) is not None:
                yield Fault(at=at, result=value, signs=tuple(edits))


def _signs(text: str, side: Expression) -> list[re.Match[str]]:
    """The operator between each two numbers, or none at all if one is unclear."""
    gaps = [list(_SIGN.finditer(text, a.end, b.start)) for a, b in pairwise(side.numbers)]
    return [gap[0] for gap in gaps] if all(len(gap) == 1 for gap in gaps) else []


def _spelling(sheet: Worksheet, side: Expression, old: re.Match[str], operation: str) -> str:
    """As the trace spells it elsewhere."""
    if side.numbers[0].in_note:
        return _PLAIN[operation]
    own = (
        sign[0]
        for calculation in sheet.calculations
        for other in calculation.expressions
        if not other.numbers[0].in_note
        for sign in _signs(sheet.steps[calculation.step], other)
        if sign.lastgroup == operation
    )
    is_typeset = old[0].startswith("\\") or re.search(r"\\[(\[]", old.string)
    return next(own, (_TYPESET if is_typeset else _PLAIN)[operation])


def _value(text: str, side: Expression, edit: Edit) -> Fraction | None:
    start, end, sign = edit
    alone = edited(text[side.start : side.end], [(start - side.start, end - side.start, sign)])
    read = [item for item in read_statements(f"{alone} = 0", set()) if isinstance(item, Statement)]
    node = read[0].sides[0].node if len(read) == 1 else None
    options = readings(node, side.numbers, side.start, side.end) if node else []
    return options[0].value if len(options) == 1 else None


# The faults of each kind that could be put into one calculation.


_OFF_BY = (1, 2, 3, 4, 6, 8, 10, 12, 20, 30, 60, 100, 200, 1000)
"""In units of the last digit that is not 0. Some must survive a later division by 2, 3 or 4."""
_COUNTS_STEPS = re.compile(
    r"\b(?:second|third|fourth|fifth|sixth)(?:ly)?,|(?<=.)\bstep [0-9]", re.IGNORECASE
)
_REFERS_BACK = re.compile(
    r"\W*(?:then|next|so|thus|therefore|hence|that|this|which|and|finally|now|similarly)\b", re.I
)


def slips(sheet: Worksheet, at: Calculation) -> Iterator[Fault]:
    operands = {number.value for number in at.operands}
    for shown in _near(at.shown):
        if shown not in operands:  # nobody makes 60 + 30 come to 60
            yield Fault(at=at, result=shown / at.shown * at.value)


def miscopies(sheet: Worksheet, at: Calculation) -> Iterator[Fault]:
    """An operand becomes a number like it, wherever the step gives it."""
    in_step = [number for number in sheet.numbers if number.step == at.step]
    own = {number for side in at.expressions for number in side.numbers}
    others = {
        number
        for calculation in sheet.calculations
        if calculation.step == at.step
        for number in (
            *calculation.results,
            *(n for e in calculation.expressions for n in e.numbers),
        )
    }
    for operand in at.operands:
        value, source = operand.value, sheet.sources[operand]
        roles = sheet.stated[value] + len(source.candidates)
        copies = [number for number in in_step if number.value == value]
        in_prose = [number for number in copies if number not in own]
        if not roles or value in (0, 1) or [n.value for n in at.operands].count(value) > 1:
            continue
        if in_prose and (roles > 1 or any(n in others or n.is_name for n in in_prose)):
            continue
        for wrong in _near(value):
            if wrong != 1:
                yield Fault(at=at, numbers=dict.fromkeys(copies, wrong))


def drops(sheet: Worksheet, at: Calculation) -> Iterator[Fault]:
    """The next step must be the one that needs the result, so that it is the first error."""
    in_step = [c for c in sheet.calculations if c.step == at.step]
    following = [c for c in sheet.calculations if c.step == at.step + 1]
    users = [c for c in following if any(at in sheet.sources[n].candidates for n in c.operands)]
    if len(in_step) > 1 or not users or at.value != at.shown:
        return
    if len(sheet.calculating_steps) < 3:  # hardly any correct trace is as short as it would be
        return
    if any(_COUNTS_STEPS.search(text) for text in sheet.steps[at.step + 1 :]):
        return
    if at.step == 0 and _REFERS_BACK.match(sheet.steps[1]):
        return
    if any(number.step == at.step and number not in at.operands for number in sheet.unexplained):
        return
    # Among operations that commute, the one left out might still come later, with no harm done.
    if users[0] is not sheet.calculations[-1] and _adds(at) == _adds(users[0]):
        return
    before = _starting_value(sheet, at)
    if before and all(number.value != before.value for number in users[0].operands):
        yield Fault(at=at, result=before.value, drops_step=True)


def _outermost(calculation: Calculation) -> Term:
    term = calculation.expressions[0].term
    while term.op == "group" and isinstance(term.args[0], Term):
        term = term.args[0]
    return term


def _adds(calculation: Calculation) -> bool:
    return _outermost(calculation).op == "add"


def _starting_value(sheet: Worksheet, at: Calculation) -> Number | None:
    """The quantity that the step changes: what it divides or takes from, or its main operand."""
    term = _outermost(at)
    if len(at.operands) != 2 or not all(isinstance(arg, Number) for arg in term.args[:1]):
        return None
    if term.op == "divide" or isinstance(term.args[-1], Term):
        return at.operands[0]
    return max(at.operands, key=lambda n: (bool(sheet.sources[n].candidates), n.value))


def _near(value: Fraction) -> list[Fraction]:
    """What a slip of the pen or of the head makes of it: a digit a little off, or two swapped."""
    digits, unit = significant(value)
    near = {digits + sign * gap for gap in _OFF_BY for sign in (1, -1)}
    near = {n for n in near if abs(n - digits) <= max(digits * 0.4, 1 if unit > 1 else 2)}
    text = str(digits)
    near |= {int(text[:i] + text[i + 1] + text[i] + text[i + 2 :]) for i in range(len(text) - 1)}
    return [n * unit for n in sorted(near) if n > 0 and n != digits]


FAULTS: dict[Kind, Callable[[Worksheet, Calculation], Iterator[Fault]]] = {
    Kind.SLIP: slips,
    Kind.OPERATOR: wrong_operators,
    Kind.SIGN: wrong_signs,
    Kind.MISCOPY: miscopies,
    Kind.DROP: drops,
}
