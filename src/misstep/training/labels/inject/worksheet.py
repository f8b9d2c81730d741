"""A trace as a spreadsheet, in which each number is linked to the calculation that it comes from.

`carry` changes one calculation and works the later ones out again. It refuses wherever the outcome
would be in doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from misstep.core import Trace
from misstep.data.answers import Answer, trace_answer
from misstep.training.labels.inject.calculations import (
    Calculation,
    NotArithmetic,
    WrittenNumber,
    evaluate,
    find_numbers,
    in_style_of,
    read_step,
    separator_of,
)

TextEdit: TypeAlias = tuple[int, int, str]
ValueChange: TypeAlias = tuple[Fraction, Fraction]
NewResults: TypeAlias = dict[Calculation, Fraction]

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

# The numbers that a solution may use without working them out.
_ALWAYS = (0, 1, 2, 100)
_IMPLIED = {
    re.compile(rf"\b(?:{words})", re.IGNORECASE): tuple(map(Fraction, values.split()))
    for words, values in {
        "half|halv": ".5 50",
        "thrice|tripl|third|triang|tricycle|trio": "3",
        "quadrupl|fourth|square|legs|wheels|tires": "4",
        "quarter": "4 25 .25",
        "fifth|pentagon|weekday|workday": "5",
        "nickel": "5 .05",
        "dime": "10 .1",
        "penn[yi]|cents?\\b": ".01",
        "sixth|hexagon|insect": "6",
        "seventh": "7",
        "eighth|octagon|spider|octop": "8",
        "tenth|decade": "10",
        "dozen|inch": "12",
        "yard": "3",
        "ounce": "16",
        "minute": "60",
        "kilo|kg\\b|km\\b|milli|ml\\b": "1000",
    }.items()
}
_CONVERSIONS = {
    ("week", "da[yi]"): (7,),
    ("fortnight", "da[yi]"): (14,),
    ("month", "week"): (4,),
    ("month", "da[yi]"): (30, 31),
    ("year|annual", "month"): (12,),
    ("year|annual", "week"): (52,),
    ("year|annual", "da[yi]"): (365,),
    ("hour", "da[yi]"): (24,),
}


@dataclass(frozen=True, slots=True)
class NumberSource:
    """The calculations whose result a number may be. With none, it is given."""

    candidates: tuple[Calculation, ...] = ()
    is_certain: bool = True


@dataclass(slots=True)
class Worksheet:
    """A trace's numbers and calculations, and where each number comes from."""

    steps: tuple[str, ...]
    numbers: list[WrittenNumber]
    calculations: list[Calculation]
    stated: Counter[Fraction]
    answer: WrittenNumber | None
    """Where the final answer stands, if it is a number."""
    separator: str
    """How the writer groups thousands."""
    sources: dict[WrittenNumber, NumberSource] = field(default_factory=dict)
    unexplained: list[WrittenNumber] = field(default_factory=list)
    """Numbers that are neither given nor calculated, so perhaps worked out mentally."""
    unused: set[Calculation] = field(default_factory=set)
    """Calculations whose result is neither used later nor the answer."""

    @property
    def calculating_steps(self) -> list[int]:
        return sorted({calculation.step for calculation in self.calculations})


def read_worksheet(trace: Trace) -> Worksheet:
    steps = tuple(step.text for step in trace.steps)
    read = [read_step(text, index) for index, text in enumerate(steps)]
    numbers = [number for found, _ in read for number in found]
    final = Answer.read(trace_answer(trace) or "").number
    answers = (n for n in reversed(numbers) if final and n.value == abs(final.value))
    large = (separator_of(n.written) for n in numbers if n.value >= 1000 and not n.in_note)
    problem = "\n".join([*(turn.text for turn in trace.context), *trace.passages, trace.problem])
    sheet = Worksheet(
        steps=steps,
        numbers=numbers,
        calculations=[calculation for _, found in read for calculation in found],
        stated=stated_values(problem),
        answer=next(answers, None),
        separator=max(large, default=""),
    )
    _find_sources(sheet, implied_values(problem, "\n".join(steps)))
    if _brings_its_own_numbers(sheet):
        operands = {number for c in sheet.calculations for number in c.operands}
        sheet.unexplained = [number for number in sheet.unexplained if number not in operands]
    taken_up = [n for c in sheet.calculations for e in c.expressions for n in e.numbers]
    used = {c for n in (*taken_up, sheet.answer) if n for c in sheet.sources[n].candidates}
    sheet.unused = set(sheet.calculations) - used
    return sheet


def stated_values(problem: str) -> Counter[Fraction]:
    """How often the problem states each number."""
    stated = Counter(number.value for number in find_numbers(problem))
    # The tokenizer passes over digits in what it takes for a label or a list's marker.
    digits = re.findall(r"(?<![0-9.,])[0-9]{1,15}(?![0-9]|[.,][0-9])", problem)
    return stated | Counter(map(Fraction, digits))


def implied_values(problem: str, solution: str) -> set[Fraction]:
    """The numbers that words and units stand for, and the other forms of each percentage."""
    text = f"{problem}\n{solution}"
    values = set(map(Fraction, _ALWAYS))
    for words, implied in _IMPLIED.items():
        if words.search(text):
            values.update(implied)
    lower = text.lower()
    for units, factors in _CONVERSIONS.items():
        if all(re.search(unit, lower) for unit in units):
            values.update(map(Fraction, factors))
    for percent in re.findall(
        r"(?<![0-9.])([0-9]{1,4}(?:\.[0-9]{1,4})?) ?(?:\\?%|percent)", problem
    ):
        share = Fraction(percent) / 100
        values |= {share, 1 + share, abs(1 - share)}
    return values


def _find_sources(sheet: Worksheet, implied: set[Fraction]) -> None:
    result_of = {number: c for c in sheet.calculations for number in c.results}
    operand_of = {n: c for c in sheet.calculations for e in c.expressions for n in e.numbers}
    makers: dict[Fraction, list[Calculation]] = defaultdict(list)
    uses: dict[Fraction, list[Calculation]] = defaultdict(list)
    for calculation in sheet.calculations:
        makers[calculation.shown].append(calculation)
        for value, count in _operand_counts(calculation).items():
            uses[value] += [calculation] * count
    given = implied | set(sheet.stated)
    for number in sheet.numbers:
        value, user = number.value, operand_of.get(number)
        if number in result_of:
            sheet.sources[number] = NumberSource((result_of[number],))
            continue
        candidates = tuple(c for c in makers[value] if c is not user and _may_give(c, number, user))
        if not candidates:
            is_partial = user is not None and number not in user.operands
            if value not in given and not number.is_name and not is_partial:
                sheet.unexplained.append(number)
                given.add(value)
            sheet.sources[number] = NumberSource()
        elif len(candidates) == 1 and value not in given and candidates[0] not in uses[value]:
            sheet.sources[number] = NumberSource(candidates)
        elif _takes_up(candidates, user, uses[value], sheet.stated[value]) or (
            number is sheet.answer and candidates[-1] is sheet.calculations[-1]
        ):
            sheet.sources[number] = NumberSource(candidates[-1:])
        else:
            sheet.sources[number] = NumberSource(candidates, is_certain=False)


def _brings_its_own_numbers(sheet: Worksheet) -> bool:
    """Whether the problem leaves it to the steps to give the data, as in generated chains.

    Nobody works out most of a solution's starting numbers in their head.
    """
    operands = (number for c in sheet.calculations for number in c.operands)
    starting = [number.value for number in operands if not sheet.sources[number].candidates]
    strays = {number.value for number in sheet.unexplained}.intersection(starting)
    is_mostly_new = sum(value in strays for value in starting) * 2 > len(starting)
    return is_mostly_new and len(strays) > sheet.stated.total()


def _operand_counts(calculation: Calculation) -> Counter[Fraction]:
    return Counter(number.value for number in calculation.operands)


def _place(calculation: Calculation) -> tuple[int, int]:
    return calculation.step, calculation.expressions[0].start


def _may_give(maker: Calculation, number: WrittenNumber, user: Calculation | None) -> bool:
    if user is not None:
        return _place(maker) < _place(user)
    return maker.step <= number.step  # "He eats 32, because 2 × 16 = 32" tells the result first


def _takes_up(
    makers: tuple[Calculation, ...], user: Calculation | None, uses: list[Calculation], stated: int
) -> bool:
    """Whether a number with two roles must be the latest result, which has no other use.

    Its other roles must have had their uses already, or this might be one of those.
    """
    later = [use for use in uses if _place(use) > _place(makers[-1])]
    return later == [user] and len(uses) - 1 >= len(makers) - 1 + bool(stated)


class Doubtful(Exception):
    """The flawed trace could hold a second fault, a stale value, or an odd-looking number."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedFault:
    """A change to one calculation, before it is carried through the later steps."""

    at: Calculation
    result: Fraction | None = None
    """The value that `at` now comes to. Without one it is worked out."""
    numbers: Mapping[WrittenNumber, Fraction] = field(default_factory=dict)
    signs: tuple[TextEdit, ...] = ()
    drops_step: bool = False


@dataclass(frozen=True, slots=True)
class Carried:
    """The steps of a trace after a fault has been carried through them."""

    steps: tuple[str, ...]
    changes: tuple[ValueChange, ...]
    """Each result that changed, before and after, in order."""


def carry(sheet: Worksheet, fault: PlannedFault) -> Carried:
    """The trace with the fault, and its later steps worked out again. Raises `Doubtful`."""
    first = fault.at.step
    if _is_only_in_a_note(fault) or any(map(_judges_a_value, sheet.steps[first:])):
        raise Doubtful
    changed = dict(fault.numbers)
    results: NewResults = {}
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


def _is_only_in_a_note(fault: PlannedFault) -> bool:
    """Whether only a calculator note would change, and so would differ from the text."""
    touched = [side.numbers[0] for side in fault.at.expressions] if fault.signs else fault.numbers
    return bool(touched) and all(number.in_note for number in touched)


@lru_cache(maxsize=256)
def _judges_a_value(text: str) -> bool:
    return _JUDGES_A_VALUE.search(text) is not None


def _inherited(sheet: Worksheet, number: WrittenNumber, results: NewResults) -> Fraction:
    source = sheet.sources[number]
    if not any(candidate in results for candidate in source.candidates):
        return number.value
    if not source.is_certain or number.is_fixed or number.is_name:
        raise Doubtful
    return results[source.candidates[0]]


def _redo(
    sheet: Worksheet,
    calculation: Calculation,
    results: NewResults,
    changed: dict[WrittenNumber, Fraction],
) -> Fraction:
    """The calculation's new value. Each side may reuse the numbers of the sides before it."""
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


def _refuse_hidden_uses(sheet: Worksheet, results: NewResults) -> None:
    """Raise `Doubtful` if a changed value may feed something that is not a written calculation."""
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


def _may_follow(sheet: Worksheet, old: Fraction, number: WrittenNumber) -> bool:
    """Whether one operation or a rounding leads from `old` to `number`."""
    value = number.value
    known = {n.value for n in sheet.numbers if n.step <= number.step}
    known |= {*sheet.stated, *map(Fraction, (1, 2, 60, 100, 1000))}
    needed = {abs(value - old), value + old, value * old, value / old, old / (value or 1)}
    return abs(value - old) < 1 or not needed.isdisjoint(known - {value})


def _rewritten(
    sheet: Worksheet, fault: PlannedFault, changed: dict[WrittenNumber, Fraction]
) -> tuple[str, ...]:
    first = fault.at.step
    edits: dict[int, list[TextEdit]] = defaultdict(list, {first: list(fault.signs)})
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


def edited(text: str, edits: list[TextEdit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text
