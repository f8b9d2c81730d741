"""The faults that a program can put into a calculation, and the choice among them.

`plant` favours faults whose numbers look like the right ones, and the checks can veto any of them.
"""

import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from itertools import islice, pairwise

from misstep.core import Status, Step, Trace, score_traces
from misstep.core.maths import Statement, read_statements
from misstep.scorers.checks import Checks
from misstep.training.labels.inject.calculations import (
    Calculation,
    Expression,
    Term,
    WrittenNumber,
    dissimilarity,
    readings,
    significant,
)
from misstep.training.labels.inject.worksheet import (
    Carried,
    Doubtful,
    PlannedFault,
    TextEdit,
    ValueChange,
    Worksheet,
    carry,
    edited,
)


class FaultKind(StrEnum):
    """The kinds of fault that can be injected."""

    SLIP = "slip"
    """The right calculation, with a wrong result."""
    OPERATOR = "operator"
    SIGN = "sign"
    """A term is added that should be taken away, or the reverse."""
    MISCOPY = "miscopy"
    DROP = "drop"
    """A step is left out, and the next one goes on from the value before it."""
    SUBTLE = "subtle"
    """A language model writes it."""


BY_PROGRAM = tuple(kind for kind in FaultKind if kind != FaultKind.SUBTLE)
_CHECKS = Checks()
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
_OFF_BY = (1, 2, 3, 4, 6, 8, 10, 12, 20, 30, 60, 100, 200, 1000)
"""The sizes of slips, in units of the last digit that is not 0. Some survive a later division."""
_COUNTS_STEPS = re.compile(
    r"\b(?:second|third|fourth|fifth|sixth)(?:ly)?,|(?<=.)\bstep [0-9]", re.IGNORECASE
)
_REFERS_BACK = re.compile(
    r"\W*(?:then|next|so|thus|therefore|hence|that|this|which|and|finally|now|similarly)\b", re.I
)
_PRIORITY = {
    FaultKind.SLIP: 1,
    FaultKind.MISCOPY: 1,
    FaultKind.SIGN: 8,
    FaultKind.OPERATOR: 8,
    FaultKind.DROP: 12,
}
"""The last three fit few steps, so they get the first try more often."""
_MAX_TRIES = 400
"""How many faults are tried for one flawed trace."""
_CARRIED_WEIGHT = 0.3
_LEEWAY = 4
"""The oddness that is put up with where a trace would otherwise get no fault at all."""


@dataclass(frozen=True, slots=True)
class Flawed:
    """The steps of a trace with one injected fault, and where and what that fault is."""

    kind: FaultKind
    steps: tuple[str, ...]
    first_error: int
    reason: str

    def trace_from(self, correct: Trace) -> Trace:
        thinking = {index for index, step in enumerate(correct.steps) if step.is_thinking}
        steps = (Step(text, is_thinking=i in thinking) for i, text in enumerate(self.steps))
        return replace(correct, steps=tuple(steps))


def refuted_steps(trace: Trace) -> dict[int, Status]:
    """The steps that the checks refute, with the status of each."""
    (scored,) = score_traces([trace], _CHECKS)
    return {index: step.status for index, step in enumerate(scored.steps) if step.score == 0}


def is_new_and_single(flawed: Flawed, correct: Trace, made: Sequence[Flawed]) -> bool:
    """Whether it is new, and the checks refute no other step and see no correction.

    They may miss the fault itself.
    """
    if any(other.steps == flawed.steps for other in made):
        return False
    return refuted_steps(flawed.trace_from(correct)) in ({}, {flawed.first_error: Status.FAULT})


def plant(
    trace: Trace,
    sheet: Worksheet,
    kinds: Sequence[FaultKind],
    steps: Sequence[int],
    made: Sequence[Flawed],
    rng: random.Random,
) -> Flawed | None:
    """A flawed trace unlike those `made`, with its fault in the first of `steps` that takes one."""
    if not _can_be_carried(sheet):
        return None
    for leeway in (0,) if made else (0, _LEEWAY):
        for kind, fault in islice(_faults(sheet, kinds, steps, rng), _MAX_TRIES):
            carried = _carried(sheet, fault, tolerance=leeway + rng.expovariate(1))
            if carried is None:
                continue
            flawed = Flawed(kind, carried.steps, fault.at.step, _reason(sheet, kind, fault))
            if is_new_and_single(flawed, trace, made):
                return flawed
    return None


def _carried(sheet: Worksheet, fault: PlannedFault, tolerance: float) -> Carried | None:
    if _oddness(fault, _own_changes(fault)) > tolerance:  # spares most of the carrying
        return None
    try:
        carried = carry(sheet, fault)
    except Doubtful:
        return None
    return carried if _oddness(fault, carried.changes) <= tolerance else None


def _can_be_carried(sheet: Worksheet) -> bool:
    """Whether a fault can be traced to the answer.

    It cannot if a result is abandoned and a number from nowhere follows: that may be a miscopy.
    """
    if sheet.answer is None or not sheet.sources[sheet.answer].candidates:
        return False
    operands = {number for c in sheet.calculations for number in c.operands}
    strays = operands.intersection(sheet.unexplained)
    return not any(number.step > c.step for c in sheet.unused for number in strays)


def _faults(
    sheet: Worksheet, kinds: Sequence[FaultKind], steps: Sequence[int], rng: random.Random
) -> Iterator[tuple[FaultKind, PlannedFault]]:
    """Faults to try, by step and then by kind, so that what fits does not decide the position."""
    for step in steps:
        in_step = [c for c in sheet.calculations if c.step == step]
        for kind in sorted(kinds, key=lambda kind: rng.expovariate(_PRIORITY[kind])):
            faults = [fault for at in in_step for fault in FAULTS[kind](sheet, at)]
            rng.shuffle(faults)
            yield from ((kind, fault) for fault in faults)


def _own_changes(fault: PlannedFault) -> list[ValueChange]:
    at = fault.at
    return [] if fault.result is None else [(at.shown, abs(fault.result / at.value) * at.shown)]


def _oddness(fault: PlannedFault, changes: Sequence[ValueChange]) -> float:
    """How unlike the right numbers the wrong ones look, such as by being less round."""
    if fault.drops_step:
        changes = changes[1:]
    own = {(number.value, value) for number, value in fault.numbers.items()} | set(changes[:1])
    later = [dissimilarity(*change) for change in changes[1:]]
    return sum(dissimilarity(*change) for change in own) + _CARRIED_WEIGHT * max(later, default=0)


def _reason(sheet: Worksheet, kind: FaultKind, fault: PlannedFault) -> str:
    side, result, text = fault.at.expressions[0], fault.at.results[-1], sheet.steps[fault.at.step]
    percent = "%" if text.startswith(("%", r"\%"), result.end) else ""
    shown = f"{'-' if fault.at.value < 0 else ''}{result.written}{percent}"
    right = f"{text[side.start : side.end]} = {shown}"
    if kind == FaultKind.MISCOPY:
        number, value = next(iter(fault.numbers.items()))
        return f"{_plain(number.value)} is miscopied as {_plain(value)}; it should be {right}"
    if kind == FaultKind.DROP:
        return f"the step before it is missing: {right}"
    fault_name = "slip" if kind == FaultKind.SLIP else f"wrong {kind}"
    return f"a {fault_name}; it should be {right}"


def _plain(value: Fraction) -> str:
    return str(value if value.denominator == 1 else float(value))


def wrong_signs(sheet: Worksheet, at: Calculation) -> Iterator[PlannedFault]:
    """The faults that swap a plus and a minus, in the text and in its note alike."""
    return _swaps(sheet, at, _SIGN_SWAPS)


def wrong_operators(sheet: Worksheet, at: Calculation) -> Iterator[PlannedFault]:
    """The faults that swap the operator between two bare numbers.

    Only those are plausible: nobody adds hours to miles per hour, or a fraction's parts.
    """
    written = (sheet.steps[at.step][side.start : side.end] for side in at.expressions)
    if all(map(_TWO_BARE_NUMBERS.fullmatch, written)):
        yield from _swaps(sheet, at, _OPERATOR_SWAPS)


def _swaps(
    sheet: Worksheet, at: Calculation, swaps: Mapping[str, Sequence[str]]
) -> Iterator[PlannedFault]:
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
                yield PlannedFault(at=at, result=value, signs=tuple(edits))


def _signs(text: str, side: Expression) -> list[re.Match[str]]:
    """The operator between each two numbers, or none at all if one is unclear."""
    gaps = [list(_SIGN.finditer(text, a.end, b.start)) for a, b in pairwise(side.numbers)]
    return [gap[0] for gap in gaps] if all(len(gap) == 1 for gap in gaps) else []


def _spelling(sheet: Worksheet, side: Expression, old: re.Match[str], operation: str) -> str:
    """The sign for an operation, as the trace writes it elsewhere."""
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


def _value(text: str, side: Expression, edit: TextEdit) -> Fraction | None:
    start, end, sign = edit
    alone = edited(text[side.start : side.end], [(start - side.start, end - side.start, sign)])
    read = [item for item in read_statements(f"{alone} = 0", set()) if isinstance(item, Statement)]
    node = read[0].sides[0].node if len(read) == 1 else None
    options = readings(node, side.numbers, side.start, side.end) if node else []
    return options[0].value if len(options) == 1 else None


def slips(sheet: Worksheet, at: Calculation) -> Iterator[PlannedFault]:
    """The faults that give the right calculation a slightly wrong result."""
    operands = {number.value for number in at.operands}
    for shown in _near(at.shown):
        if shown not in operands:  # nobody makes 60 + 30 come to 60
            yield PlannedFault(at=at, result=shown / at.shown * at.value)


def miscopies(sheet: Worksheet, at: Calculation) -> Iterator[PlannedFault]:
    """The faults in which an operand becomes a similar number, wherever the step gives it."""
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
                yield PlannedFault(at=at, numbers=dict.fromkeys(copies, wrong))


def drops(sheet: Worksheet, at: Calculation) -> Iterator[PlannedFault]:
    """The fault of leaving the step out, if the next one needs its result."""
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
        yield PlannedFault(at=at, result=before.value, drops_step=True)


def _outermost(calculation: Calculation) -> Term:
    term = calculation.expressions[0].term
    while term.op == "group" and isinstance(term.args[0], Term):
        term = term.args[0]
    return term


def _adds(calculation: Calculation) -> bool:
    return _outermost(calculation).op == "add"


def _starting_value(sheet: Worksheet, at: Calculation) -> WrittenNumber | None:
    """The quantity that the step changes: what it divides or takes from, or its main operand."""
    term = _outermost(at)
    if len(at.operands) != 2 or not all(isinstance(arg, WrittenNumber) for arg in term.args[:1]):
        return None
    if term.op == "divide" or isinstance(term.args[-1], Term):
        return at.operands[0]
    return max(at.operands, key=lambda n: (bool(sheet.sources[n].candidates), n.value))


def _near(value: Fraction) -> list[Fraction]:
    """The values that a slip makes of this one: a digit a little off, or two swapped."""
    digits, unit = significant(value)
    near = {digits + sign * gap for gap in _OFF_BY for sign in (1, -1)}
    near = {n for n in near if abs(n - digits) <= max(digits * 0.4, 1 if unit > 1 else 2)}
    text = str(digits)
    near |= {int(text[:i] + text[i + 1] + text[i] + text[i + 2 :]) for i in range(len(text) - 1)}
    return [n * unit for n in sorted(near) if n > 0 and n != digits]


FAULTS: dict[FaultKind, Callable[[Worksheet, Calculation], Iterator[PlannedFault]]] = {
    FaultKind.SLIP: slips,
    FaultKind.OPERATOR: wrong_operators,
    FaultKind.SIGN: wrong_signs,
    FaultKind.MISCOPY: miscopies,
    FaultKind.DROP: drops,
}
