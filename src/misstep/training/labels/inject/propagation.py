"""Carry a fault through the later steps, or refuse where the outcome would be in doubt."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from misstep.training.labels.inject.calculations import Calculation
from misstep.training.labels.inject.numbers import NotArithmetic, Number, evaluate, in_style_of
from misstep.training.labels.inject.worksheet import Worksheet

Edit: TypeAlias = tuple[int, int, str]
Change: TypeAlias = tuple[Fraction, Fraction]
Results: TypeAlias = dict[Calculation, Fraction]

# Such a step draws a conclusion from a value's size, which another value might not bear out.
_JUDGES_A_VALUE = re.compile(
    r"\bround(?:ed|ing|s? (?:it |this |that )?(?:up|down|off|to))|\bnearest|\bapproximate"
    r"|\bremainder (?:of |is )?[0-9]|\b(?:cheaper|better|best|wins?|exceeds?|divisible)\b"
    r"|(?:not|n.t|is|has|have) enough"
    r"|\b(?:prime|even|odd|whole) (?:number|integer)|\b(?:matches|confirms|verif|check)"
    r"|[0-9] (?:\w+ )?is (?:\w+er|more|less) than|\b(?:since|as|because) [^.,=]*\w+est\b",
    re.IGNORECASE,
)
_MAX_TIMES_OFF = 12
"""A value that is further off shows as absurd, with no need to follow the reasoning."""
_PERCENT = re.compile(r" ?(?:\\?%|percent)")
_STEP_NUMBER = re.compile(r"\A([#* ]*(?:step ?)?)([0-9]{1,3})(?=[:.)](?![0-9]))", re.IGNORECASE)


class Doubtful(Exception):
    """The flawed trace could hold a second fault, a stale value, or an odd-looking number."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    at: Calculation
    result: Fraction | None = None
    """The value that `at` now comes to. Without one it is worked out."""
    numbers: Mapping[Number, Fraction] = field(default_factory=dict)
    signs: tuple[Edit, ...] = ()
    drops_step: bool = False


@dataclass(frozen=True, slots=True)
class Carried:
    steps: tuple[str, ...]
    changes: tuple[Change, ...]
    """Each result that changed, before and after, in order."""


def carry(sheet: Worksheet, fault: Fault) -> Carried:
    """Raises `Doubtful`. Steps before the fault's are returned as they are."""
    first = fault.at.step
    if _is_only_in_a_note(fault) or any(map(_judges_a_value, sheet.steps[first:])):
        raise Doubtful
    changed = dict(fault.numbers)
    results: Results = {}
    for calculation in sheet.calculations[sheet.calculations.index(fault.at) :]:
        if calculation is fault.at and fault.result is not None:
            value = fault.result
        else:
            value = _redo(sheet, calculation, results, changed)
        if value != calculation.value:
            results[calculation] = _plausible(calculation, value)
    for number in sheet.numbers:
        if number.step >= first and number not in changed:
            changed[number] = _inherited(sheet, number, results)
    if fault.at not in results or not sheet.answer:
        raise Doubtful
    if changed.get(sheet.answer, sheet.answer.value) == sheet.answer.value:
        raise Doubtful
    _refuse_hidden_uses(sheet, results)
    steps = _rewritten(sheet, fault, changed)
    return Carried(steps, tuple((c.shown, value) for c, value in results.items()))


def _is_only_in_a_note(fault: Fault) -> bool:
    """The text may say the same in words, or in a form that was not read, and would then differ."""
    touched = [side.numbers[0] for side in fault.at.expressions] if fault.signs else fault.numbers
    return bool(touched) and all(number.in_note for number in touched)


@lru_cache(maxsize=256)
def _judges_a_value(text: str) -> bool:
    return _JUDGES_A_VALUE.search(text) is not None


def _inherited(sheet: Worksheet, number: Number, results: Results) -> Fraction:
    source = sheet.sources[number]
    if not any(candidate in results for candidate in source.candidates):
        return number.value
    if not source.is_certain or number.is_fixed or number.is_name:
        raise Doubtful
    return results[source.candidates[0]]


def _redo(
    sheet: Worksheet, calculation: Calculation, results: Results, changed: dict[Number, Fraction]
) -> Fraction:
    """A later side takes its numbers from the operands or partial results of the sides before."""
    operands: dict[Fraction, set[Fraction]] = defaultdict(set)
    partial: dict[Fraction, set[Fraction]] = defaultdict(set)
    values = set()
    for expression in calculation.expressions:
        for number in expression.numbers:
            local = operands.get(number.value) or partial.get(number.value)
            if local and len(local) > 1:
                raise Doubtful
            if number not in changed:
                changed[number] = min(local) if local else _inherited(sheet, number, results)
        for number in expression.numbers:
            operands[number.value].add(changed[number])
        if all(changed[number] == number.value for number in expression.numbers):
            values.add(calculation.value)
            continue
        before: list[Fraction] = []
        after: list[Fraction] = []
        try:
            evaluate(expression.term, {}, before)
            values.add(evaluate(expression.term, changed, after))
        except NotArithmetic:
            raise Doubtful from None
        for old, new in zip(before, after, strict=True):
            if old * new <= 0 and old != new:
                raise Doubtful
            partial[abs(old)].add(abs(new))
    if len(values) > 1:
        raise Doubtful
    return values.pop()


def _plausible(calculation: Calculation, value: Fraction) -> Fraction:
    """The number to show for `value`. A 1 would need its noun in the singular."""
    shown = value / calculation.value * calculation.shown
    if shown <= 0 or 1 in (shown, calculation.shown) or (shown < 1) != (calculation.shown < 1):
        raise Doubtful
    if shown.denominator != 1 == calculation.shown.denominator:
        raise Doubtful
    if max(shown / calculation.shown, calculation.shown / shown) > _MAX_TIMES_OFF:
        raise Doubtful
    return shown


def _refuse_hidden_uses(sheet: Worksheet, results: Results) -> None:
    """A changed value may also feed something that is not written as a calculation."""
    if not sheet.unused.isdisjoint(results):
        raise Doubtful
    for calculation, new in results.items():
        old = calculation.shown
        # A result that nothing uses may be the loser of a comparison.
        if any(min(old, new) <= other.shown <= max(old, new) for other in sheet.unused):
            raise Doubtful
        for number in sheet.unexplained:
            if number.step >= calculation.step and _may_follow(sheet, old, number):
                raise Doubtful


def _may_follow(sheet: Worksheet, old: Fraction, number: Number) -> bool:
    """Whether one operation or a rounding leads from `old` to `number`."""
    value = number.value
    known = {n.value for n in sheet.numbers if n.step <= number.step}
    known |= {*sheet.stated, *map(Fraction, (1, 2, 60, 100, 1000))}
    needed = {abs(value - old), value + old, value * old, value / old, old / (value or 1)}
    return abs(value - old) < 1 or not needed.isdisjoint(known - {value})


def _rewritten(sheet: Worksheet, fault: Fault, changed: dict[Number, Fraction]) -> tuple[str, ...]:
    first = fault.at.step
    edits: dict[int, list[Edit]] = defaultdict(list, {first: list(fault.signs)})
    for number, value in changed.items():
        if value != number.value and not (fault.drops_step and number.step == first):
            text = in_style_of(number, value, sheet.separator)
            is_percent = _PERCENT.match(sheet.steps[number.step], number.end)
            if text is None or number.is_fixed or (is_percent and number.value < 100 <= value):
                raise Doubtful
            edits[number.step].append((number.start, number.end, text))
    steps = [edited(text, edits[index]) for index, text in enumerate(sheet.steps)]
    if fault.drops_step:
        later = steps[first + 1 :]
        if _STEP_NUMBER.match(steps[first]):
            later = [_STEP_NUMBER.sub(lambda m: f"{m[1]}{int(m[2]) - 1}", text) for text in later]
        steps[first:] = later
    return tuple(steps)


def edited(text: str, edits: list[Edit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text
