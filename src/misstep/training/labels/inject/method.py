"""The method `inject`: each correct trace, and flawed ones made from it.

The method is our own. Every step from the first error on is labelled wrong, as it rests on it. A
program makes most kinds of fault. A policy writes the `subtle` ones, and a program verifies what it
can of them.

Faults are counted and placed so that position and length say little. A step is also a good example
in each variant whose fault comes later, so evenly placed faults would make late steps look worse.
With as many faults for every trace, a step of a short trace would be likelier to be wrong; with as
many for every step, a long trace would be.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from misstep.core import (
    Cost,
    Example,
    Extension,
    Request,
    Trace,
    UsageError,
    derive_seed,
    likely_tokens,
    setting,
)
from misstep.data.answers import OUTCOME_COLUMNS, is_correct, same_answer, trace_answer
from misstep.data.stored import GOOD, WRONG, LabelledTrace, first_error
from misstep.training.labels.config import LabelOptions
from misstep.training.labels.inject.calculations import find_numbers, read_step
from misstep.training.labels.inject.faults import (
    BY_PROGRAM,
    FaultKind,
    Flawed,
    is_new_and_single,
    plant,
    refuted_steps,
)
from misstep.training.labels.inject.worksheet import Worksheet, read_worksheet
from misstep.training.labels.method import LabelMethod, LabelOutcome, LeftOut

if TYPE_CHECKING:
    from misstep.models.policies import OpenPolicy

_INSTRUCTION = """\
We are making test data for a grader. Below is the rest of a correct solution, from the point \
where your reply goes on. Write it again with one subtle mistake of reasoning in its first step, \
such as a misread condition, a wrong quantity or a wrong formula, which changes that step's \
result. Work the later steps out correctly from there, so that the final answer changes. Keep the \
number of steps ({count}), the wording and the format, with a blank line between steps. Never hint \
at the mistake.

{rest}"""
_HINT = re.compile(
    r"\b(?:mistak|error|incorrect|wrong|flaw|oops|subtle|deliberate|intentional|misread|grader"
    r"|should (?:be|have)|instead of|actually|wait\b)",
    re.IGNORECASE,
)
_FORMATS = ("<<", "####", r"\boxed", r"\[", r"\(", "**", "\n")
_MIN_SIMILARITY = 0.5
_MAX_LENGTH_RATIO = 1.5
_RATE, _GROWTH = 0.44, 1.15
_MAX_FAULTS = 8
_TILT = 1.3
"""How much early steps are favoured. It is over 1 since their faults are refused more often."""
_LAST_STEP_DELAY = 4
"""Nothing is carried from the last calculation, so it takes the faults that fit nowhere else."""
MAX_CHARS = 20_000
MAX_NUMBERS = 600
_NONE_FITS = LeftOut("meant to be flawed, as no fault fits safely (the correct one is written)")
_UNVERIFIED = LeftOut("written by the policy that could not be verified")


@dataclass(slots=True)
class _Injection:
    """The work on one correct trace."""

    example: Example
    sheet: Worksheet
    rng: random.Random
    count: int
    asks: list[tuple[int, Request]]
    """The steps at which the policy is to write a fault."""
    made: list[Flawed] = field(default_factory=list)
    missed: list[LeftOut] = field(default_factory=list)


class Inject(LabelMethod):
    """Labels each correct trace as good, and makes flawed variants of it."""

    def __init__(self, options: LabelOptions, policy: "OpenPolicy | None" = None) -> None:
        kinds = _kinds(options.faults, policy is not None)
        self._kinds = [kind for kind in kinds if kind in BY_PROGRAM]
        self._count, self._seed = options.n, options.seed
        self._policy = policy.policy if policy else None
        self.settings = {"faults": ",".join(kinds), "n": options.n, "seed": options.seed}
        self.is_plain_program = policy is None
        if policy:
            self.settings = {**self.settings, **policy.settings}
            self.files, self.is_free = policy.files, False

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        injections = [why_unfit(example) or self._planned(example) for example in examples]
        self._ask([injection for injection in injections if isinstance(injection, _Injection)])
        return [
            injection if isinstance(injection, LeftOut) else self._finished(injection)
            for injection in injections
        ]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        cost = Cost()
        if self._policy is None:
            return cost
        for example in examples:
            for at, request in () if why_unfit(example) else self._planned(example).asks:
                rest = likely_tokens("\n\n".join(step.text for step in example.trace.steps[at:]))
                cost += self._policy.likely_cost(request, -(-rest // request.steps))
        return cost

    def _planned(self, example: Example) -> _Injection:
        trace = example.trace
        sheet, rng = read_worksheet(trace), random.Random(derive_seed(self._seed, trace.id))
        candidates = _steps_with_formulas(trace) if self._policy and trace_answer(trace) else []
        count = self._count or _fault_count(len(sheet.calculating_steps or candidates), rng)
        asked = (count + 1) // 2 if self._kinds else count
        steps = [_draw_step(candidates, count, rng) for _ in range(asked if candidates else 0)]
        asks = [(at, _request_for(trace, at, rng.getrandbits(31))) for at in steps]
        return _Injection(example, sheet, rng, count, asks)

    def _ask(self, injections: list[_Injection]) -> None:
        asks = [
            (injection, at, request) for injection in injections for at, request in injection.asks
        ]
        extensions = self._policy.extend([ask[2] for ask in asks]) if self._policy and asks else []
        for (injection, at, _), written in zip(asks, extensions, strict=True):
            flawed = _verified(injection.example.trace, at, written)
            if flawed and is_new_and_single(flawed, injection.example.trace, injection.made):
                injection.made.append(flawed)
            else:
                injection.missed.append(_UNVERIFIED)

    def _plant(self, injection: _Injection) -> None:
        candidates, made = injection.sheet.calculating_steps, injection.made
        while candidates and len(made) < injection.count:
            steps = _order_to_try(candidates, injection.count, injection.rng)
            if self._count is None:  # rather too few than a heap at the end, where faults fit best
                full = {flawed.first_error for flawed in made}.intersection(candidates[-2:])
                steps = [step for step in steps if step not in full]
            flawed = plant(
                injection.example.trace, injection.sheet, self._kinds, steps, made, injection.rng
            )
            if flawed is None:
                return
            made.append(flawed)

    def _finished(self, injection: _Injection) -> LabelOutcome:
        trace, made = injection.example.trace, injection.made
        self._plant(injection)
        answer = injection.example.answer or trace_answer(trace)
        rows = [
            LabelledTrace(trace, (GOOD,) * len(trace.steps), answer=answer, details={"fault": ""})
        ]
        for number, flawed in enumerate(made, 1):
            at, after = flawed.first_error, len(flawed.steps) - flawed.first_error - 1
            row = LabelledTrace(
                flawed.trace_from(trace),
                (GOOD,) * at + (WRONG,) * (1 + after),
                answer=answer,
                variant=f"flawed-{number}",
                reasons=[*[""] * at, flawed.reason, *["after the first error"] * after],
                details={"fault": str(flawed.kind)},
            )
            rows.append(row)
        return [*rows, *(injection.missed or ([] if made else [_NONE_FITS]))]


def _kinds(faults: Sequence[str], has_policy: bool) -> list[FaultKind]:
    if not faults:
        return list(FaultKind if has_policy else BY_PROGRAM)
    names = [name.strip().lower() for name in faults]
    for name in names:
        if name not in list(FaultKind):
            raise UsageError(
                f"{setting('faults')} has no kind {name!r}; use some of {', '.join(FaultKind)}"
            )
    if FaultKind.SUBTLE in names and not has_policy:
        raise UsageError(
            f"{setting('faults', 'subtle')} needs {setting('policy')}, the model that writes them"
        )
    if has_policy and FaultKind.SUBTLE not in names:
        raise UsageError(
            f"{setting('policy')} writes only subtle faults, so add subtle to {setting('faults')}"
        )
    return [kind for kind in FaultKind if kind in names]


def why_unfit(example: Example) -> LeftOut | None:
    """Why no fault can be put into an example, or None if it is taken to be correct."""
    trace = example.trace
    if trace.is_agent_run:
        return LeftOut("of an agent, whose tool results cannot be redone")
    if sum(len(step.text) for step in trace.steps) > MAX_CHARS:
        return LeftOut(f"past the limit of {MAX_CHARS:,} characters")
    if sum(len(re.findall("[0-9]+", step.text)) for step in trace.steps) > MAX_NUMBERS:
        return LeftOut(f"past the limit of {MAX_NUMBERS} numbers")
    if example.labels and first_error(example.labels) is not None:
        return LeftOut("with a step labelled wrong")
    verdicts = (str(example.fields.get(column)).lower() for column in OUTCOME_COLUMNS)
    if not {"false", "0", "0.0"}.isdisjoint(verdicts) or (
        example.answer and is_correct(trace, example.answer) is False
    ):
        return LeftOut("with a wrong final answer")
    if refuted_steps(trace):
        return LeftOut("with a step that the checks refute")
    return None


def _fault_count(steps: int, rng: random.Random) -> int:
    """How many faults a trace gets: about one for every two steps that calculate."""
    return min(max(int(_RATE * steps**_GROWTH + rng.random()), 1), _MAX_FAULTS)


def _draw_step(candidates: Sequence[int], count: int, rng: random.Random) -> int:
    """The step for one of `count` faults that a policy writes."""
    waits = _waits(candidates, count, rng)
    return min(candidates, key=waits.__getitem__)


def _waits(candidates: Sequence[int], count: int, rng: random.Random) -> dict[int, float]:
    ratio = (1 + count) ** (_TILT / max(len(candidates), 1))
    return {step: rng.expovariate(1) * ratio**place for place, step in enumerate(candidates)}


def _order_to_try(candidates: Sequence[int], count: int, rng: random.Random) -> list[int]:
    """The order in which steps are tried for a fault that a program makes."""
    waits = _waits(candidates, count, rng)
    waits[candidates[-1]] *= _LAST_STEP_DELAY
    return sorted(candidates, key=waits.__getitem__)


def _steps_with_formulas(trace: Trace) -> list[int]:
    """The steps that have a formula. A fault in one that only states the answer is a mismatch."""
    return [index for index, step in enumerate(trace.steps) if "=" in step.text]


def _request_for(trace: Trace, at: int, seed: int) -> Request:
    """The request for a subtle fault. Earlier steps are prefilled, so they cannot change."""
    rest = [step.text for step in trace.steps[at:]]
    return Request(
        trace=Trace(
            trace.problem, trace.steps[:at], trace.id, trace.context, passages=trace.passages
        ),
        seed=seed,
        steps=len(rest),
        feedback=_INSTRUCTION.format(count=len(rest), rest="\n\n".join(rest)),
    )


def _verified(trace: Trace, at: int, extension: Extension) -> Flawed | None:
    """The flawed trace, if it keeps the style, goes wrong at `at`, and ends in another answer."""
    right = [step.text for step in trace.steps]
    written = list(extension.steps)
    if len(written) != len(right) - at:  # a model may end each step with one line break
        written = [line for step in written for line in step.splitlines() if line.strip()]
    if extension.stop is not None or len(written) != len(right) - at:
        return None
    if not all(map(_keeps_style, right[at:], written)) or not _goes_wrong(right[at:], written):
        return None
    reason = f"a model rewrote it; it should be: {right[at]}"
    flawed = Flawed(FaultKind.SUBTLE, (*right[:at], *written), at, reason)
    before, after = trace_answer(trace), trace_answer(flawed.trace_from(trace))
    if before and after and same_answer(before, after, problem=trace.problem) is False:
        return flawed
    return None


def _keeps_style(right: str, written: str) -> bool:
    if len(_HINT.findall(written)) > len(_HINT.findall(right)):
        return False
    if any((mark in right) != (mark in written) for mark in _FORMATS):
        return False
    shorter, longer = sorted((len(right), len(written)))
    before, after = (re.findall("[a-z]+", text.lower()) for text in (right, written))
    similarity = SequenceMatcher(None, before, after, autojunk=False).ratio()
    return longer <= shorter * _MAX_LENGTH_RATIO + 10 and similarity >= _MIN_SIMILARITY


def _goes_wrong(right: list[str], written: list[str]) -> bool:
    """Whether the first step gets another result, which the later steps take up.

    A step that is only reworded, with the mistake made later, would be labelled wrongly.
    """
    old, new = (read_step(steps[0], 0) for steps in (right, written))
    if old[1] and new[1]:
        old_results, new_results = ({c.shown for c in read[1]} for read in (old, new))
    else:
        old_results, new_results = ({n.value for n in read[0]} for read in (old, new))
    wrong = new_results - {number.value for text in right for number in find_numbers(text)}
    later = {number.value for text in written[1:] for number in find_numbers(text)}
    is_taken_up = len(written) == 1 or not wrong.isdisjoint(later)
    return bool(wrong) and bool(old_results - new_results) and is_taken_up
