"""The faults of each kind that could be put into one calculation."""

import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from itertools import islice, pairwise

from misstep.core.maths.nodes import Statement
from misstep.core.maths.reader import read_statements
from misstep.core.scored import Status
from misstep.core.scoring import score_traces
from misstep.core.trace import Step, Trace
from misstep.scorers.checks.scorer import Checks
from misstep.training.labels.inject.calculations import (
    Calculation,
    Expression,
    Number,
    Term,
    readings,
    significant,
    unlikeness,
)
from misstep.training.labels.inject.worksheet import (
    Carried,
    Change,
    Doubtful,
    Edit,
    Fault,
    Worksheet,
    carry,
    edited,
)

# MERGED, fold this into the docstring or drop it:
# A flawed trace, and the checks' veto on its label.


# The kinds of fault that can be injected.


class Kind(StrEnum):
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


BY_PROGRAM = tuple(kind for kind in Kind if kind != Kind.SUBTLE)


# A flawed trace, and the checks' veto on its label.


_CHECKS = Checks()


@dataclass(frozen=True, slots=True)
class Flawed:
    kind: Kind
    steps: tuple[str, ...]
    first_error: int
    reason: str

    def trace_from(self, correct: Trace) -> Trace:
        thinking = {index for index, step in enumerate(correct.steps) if step.is_thinking}
        steps = (Step(text, is_thinking=i in thinking) for i, text in enumerate(self.steps))
        return replace(correct, steps=tuple(steps))


def refuted_steps(trace: Trace) -> dict[int, Status]:
    (scored,) = score_traces([trace], _CHECKS)
    return {index: step.status for index, step in enumerate(scored.steps) if step.score == 0}


def is_new_and_single(flawed: Flawed, correct: Trace, made: Sequence[Flawed]) -> bool:
    """The checks may miss the fault, but must refute no other step, nor find it corrected."""
    if any(other.steps == flawed.steps for other in made):
        return False
    return refuted_steps(flawed.trace_from(correct)) in ({}, {flawed.first_error: Status.FAULT})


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


# MERGED, fold this into the docstring or drop it:
# Choose among the faults that a program can make, favouring those that look like the truth.


_PRIORITY = {Kind.SLIP: 1, Kind.MISCOPY: 1, Kind.SIGN: 8, Kind.OPERATOR: 8, Kind.DROP: 12}
"""The last three fit few steps, so they get the first try more often."""
_MAX_TRIES = 400
"""For one flawed trace."""
_CARRIED_WEIGHT = 0.3
_LEEWAY = 4
"""The oddness that is put up with where a trace would otherwise get no fault at all."""


def plant(
    trace: Trace,
    sheet: Worksheet,
    kinds: Sequence[Kind],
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


def _carried(sheet: Worksheet, fault: Fault, tolerance: float) -> Carried | None:
    if _oddness(fault, _own_changes(fault)) > tolerance:  # spares most of the carrying
        return None
    try:
        carried = carry(sheet, fault)
    except Doubtful:
        return None
    return carried if _oddness(fault, carried.changes) <= tolerance else None


def _can_be_carried(sheet: Worksheet) -> bool:
    """Not if a result is abandoned and a number from nowhere follows: that may be a miscopy."""
    if sheet.answer is None or not sheet.sources[sheet.answer].candidates:
        return False
    operands = {number for c in sheet.calculations for number in c.operands}
    strays = operands.intersection(sheet.unexplained)
    return not any(number.step > c.step for c in sheet.unused for number in strays)


def _faults(
    sheet: Worksheet, kinds: Sequence[Kind], steps: Sequence[int], rng: random.Random
) -> Iterator[tuple[Kind, Fault]]:
    """The step is drawn before the kind, so that what fits where does not decide the position."""
    for step in steps:
        in_step = [c for c in sheet.calculations if c.step == step]
        for kind in sorted(kinds, key=lambda kind: rng.expovariate(_PRIORITY[kind])):
            faults = [fault for at in in_step for fault in FAULTS[kind](sheet, at)]
            rng.shuffle(faults)
            yield from ((kind, fault) for fault in faults)


def _own_changes(fault: Fault) -> list[Change]:
    at = fault.at
    return [] if fault.result is None else [(at.shown, abs(fault.result / at.value) * at.shown)]


def _oddness(fault: Fault, changes: Sequence[Change]) -> float:
    """Correct solutions are full of round numbers, so a wrong one must be as round."""
    if fault.drops_step:
        changes = changes[1:]
    own = {(number.value, value) for number, value in fault.numbers.items()} | set(changes[:1])
    later = [unlikeness(*change) for change in changes[1:]]
    return sum(unlikeness(*change) for change in own) + _CARRIED_WEIGHT * max(later, default=0)


def _reason(sheet: Worksheet, kind: Kind, fault: Fault) -> str:
    side, result, text = fault.at.expressions[0], fault.at.results[-1], sheet.steps[fault.at.step]
    percent = "%" if text.startswith(("%", r"\%"), result.end) else ""
    shown = f"{'-' if fault.at.value < 0 else ''}{result.written}{percent}"
    right = f"{text[side.start : side.end]} = {shown}"
    if kind == Kind.MISCOPY:
        number, value = next(iter(fault.numbers.items()))
        return f"{_plain(number.value)} is miscopied as {_plain(value)}; it should be {right}"
    if kind == Kind.DROP:
        return f"the step before it is missing: {right}"
    fault_name = "slip" if kind == Kind.SLIP else f"wrong {kind}"
    return f"a {fault_name}; it should be {right}"


def _plain(value: Fraction) -> str:
    return str(value if value.denominator == 1 else float(value))
