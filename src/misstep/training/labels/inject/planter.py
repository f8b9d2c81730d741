"""Choose among the faults that a program can make, favouring those that look like the truth."""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice

from misstep.core.trace import Trace
from misstep.training.labels.inject.faults import FAULTS
from misstep.training.labels.inject.flawed import Flawed, Kind, is_new_and_single
from misstep.training.labels.inject.numbers import unlikeness
from misstep.training.labels.inject.propagation import Carried, Change, Doubtful, Fault, carry
from misstep.training.labels.inject.worksheet import Worksheet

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
