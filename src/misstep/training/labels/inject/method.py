"""`--method inject`: each correct trace, and flawed ones made from it.

The method is our own. Every step from the first error on is labelled wrong, as it rests on it.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.core.language import derive_seed, likely_tokens
from misstep.core.policy import Extension, Request
from misstep.core.trace import Example, Trace
from misstep.data.answers.correctness import OUTCOME_COLUMNS, is_correct, same_answer
from misstep.data.answers.extraction import trace_answer
from misstep.data.stored.labels import GOOD, WRONG, LabelledTrace, first_error
from misstep.training.labels.inject.calculations import find_numbers, read_step
from misstep.training.labels.inject.faults import (
    BY_PROGRAM,
    Flawed,
    Kind,
    is_new_and_single,
    plant,
    refuted_steps,
)
from misstep.training.labels.inject.worksheet import Worksheet, read_worksheet
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome

# MERGED, fold this into the docstring or drop it:
# Faults written by a language model, and what a program can verify of them.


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
_LEAST_LIKENESS = 0.5
_LENGTH_RATIO = 1.5


def subtle_sites(trace: Trace) -> list[int]:
    """Steps with a formula. In one that only states the answer, a fault is a mere mismatch."""
    return [index for index, step in enumerate(trace.steps) if "=" in step.text]


def request_for(trace: Trace, at: int, seed: int) -> Request:
    """The earlier steps are the reply's prefill, so the model cannot change them."""
    rest = [step.text for step in trace.steps[at:]]
    return Request(
        trace=Trace(
            trace.problem, trace.steps[:at], trace.id, trace.context, passages=trace.passages
        ),
        seed=seed,
        steps=len(rest),
        feedback=_INSTRUCTION.format(count=len(rest), rest="\n\n".join(rest)),
    )


def verified(trace: Trace, at: int, reply: Extension) -> Flawed | None:
    """None unless the reply keeps the style, goes wrong at `at`, and ends in another answer."""
    right = [step.text for step in trace.steps]
    written = list(reply.steps)
    if len(written) != len(right) - at:  # a model may end each step with one line break
        written = [line for step in written for line in step.splitlines() if line.strip()]
    if reply.stop is not None or len(written) != len(right) - at:
        return None
    if not all(map(_keeps_style, right[at:], written)) or not _goes_wrong(right[at:], written):
        return None
    reason = f"a model rewrote it; it should be: {right[at]}"
    flawed = Flawed(Kind.SUBTLE, (*right[:at], *written), at, reason)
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
    likeness = SequenceMatcher(None, before, after, autojunk=False).ratio()
    return longer <= shorter * _LENGTH_RATIO + 10 and likeness >= _LEAST_LIKENESS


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


# How many faults a trace gets and where, so that position and length say little.
#
# A step is also a good example in each variant whose fault comes later, so evenly placed faults
# would make late steps look worse. And with as many faults for every trace, a step of a short trace
# would be likelier to be wrong, while with as many for every step a long trace would be.


_RATE, _GROWTH = 0.44, 1.15
_MOST = 8
_TILT = 1.3
"""1 would do if faults fitted every step, but an early one has more to be carried through."""
_LAST_STEP_DELAY = 4
"""Nothing is carried from the last calculation, so it takes the faults that fit nowhere else."""


def how_many(sites: int, rng: random.Random) -> int:
    """About one for every two steps that calculate."""
    return min(max(int(_RATE * sites**_GROWTH + rng.random()), 1), _MOST)


def draw_step(sites: Sequence[int], count: int, rng: random.Random) -> int:
    """For one of `count` faults."""
    waits = _waits(sites, count, rng)
    return min(sites, key=waits.__getitem__)


def _waits(sites: Sequence[int], count: int, rng: random.Random) -> dict[int, float]:
    ratio = (1 + count) ** (_TILT / max(len(sites), 1))
    return {step: rng.expovariate(1) * ratio**place for place, step in enumerate(sites)}


def order_to_try(sites: Sequence[int], count: int, rng: random.Random) -> list[int]:
    """For a fault that a program makes."""
    waits = _waits(sites, count, rng)
    waits[sites[-1]] *= _LAST_STEP_DELAY
    return sorted(sites, key=waits.__getitem__)


# `--method inject`: each correct trace, and flawed ones made from it.


MAX_CHARS = 20_000
MAX_NUMBERS = 600
_NONE_FITS = LeftOut("meant to be flawed, as no fault fits safely (the correct one is written)")
_UNVERIFIED = LeftOut("written by the policy that could not be verified")


@dataclass(slots=True)
class _Work:
    example: Example
    sheet: Worksheet
    rng: random.Random
    count: int
    asks: list[tuple[int, Request]]
    """The steps at which the policy is to write a fault."""
    made: list[Flawed] = field(default_factory=list)
    missed: list[LeftOut] = field(default_factory=list)


class Inject(Method):
    def __init__(self, flags: Flags) -> None:
        kinds = _kinds(flags)
        self._kinds = [kind for kind in kinds if kind in BY_PROGRAM]
        self._count, self._seed = flags.n, flags.seed
        self._policy = flags.policy.policy if flags.policy else None
        self.settings = {"faults": ",".join(kinds), "n": flags.n, "seed": flags.seed}
        self.is_plain_program = flags.policy is None
        if flags.policy:
            self.settings = {**self.settings, **flags.policy.settings}
            self.files, self.is_free = flags.policy.files, False

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        works = [why_unfit(example) or self._planned(example) for example in examples]
        self._ask([work for work in works if isinstance(work, _Work)])
        return [work if isinstance(work, LeftOut) else self._finished(work) for work in works]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        cost = Cost()
        if self._policy is None:
            return cost
        for example in examples:
            for at, request in () if why_unfit(example) else self._planned(example).asks:
                rest = likely_tokens("\n\n".join(step.text for step in example.trace.steps[at:]))
                cost += self._policy.likely_cost(request, -(-rest // request.steps))
        return cost

    def _planned(self, example: Example) -> _Work:
        trace = example.trace
        sheet, rng = read_worksheet(trace), random.Random(derive_seed(self._seed, trace.id))
        sites = subtle_sites(trace) if self._policy and trace_answer(trace) else []
        count = self._count or how_many(len(sheet.calculating_steps or sites), rng)
        asked = (count + 1) // 2 if self._kinds else count
        steps = [draw_step(sites, count, rng) for _ in range(asked if sites else 0)]
        asks = [(at, request_for(trace, at, rng.getrandbits(31))) for at in steps]
        return _Work(example, sheet, rng, count, asks)

    def _ask(self, works: list[_Work]) -> None:
        asks = [(work, at, request) for work in works for at, request in work.asks]
        replies = self._policy.extend([ask[2] for ask in asks]) if self._policy and asks else []
        for (work, at, _), reply in zip(asks, replies, strict=True):
            flawed = verified(work.example.trace, at, reply)
            if flawed and is_new_and_single(flawed, work.example.trace, work.made):
                work.made.append(flawed)
            else:
                work.missed.append(_UNVERIFIED)

    def _plant(self, work: _Work) -> None:
        sites, made = work.sheet.calculating_steps, work.made
        while sites and len(made) < work.count:
            steps = order_to_try(sites, work.count, work.rng)
            if self._count is None:  # rather too few than a heap at the end, where faults fit best
                full = {flawed.first_error for flawed in made}.intersection(sites[-2:])
                steps = [step for step in steps if step not in full]
            flawed = plant(work.example.trace, work.sheet, self._kinds, steps, made, work.rng)
            if flawed is None:
                return
            made.append(flawed)

    def _finished(self, work: _Work) -> Outcome:
        trace, made = work.example.trace, work.made
        self._plant(work)
        answer = work.example.answer or trace_answer(trace)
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
        return [*rows, *(work.missed or ([] if made else [_NONE_FITS]))]


def _kinds(flags: Flags) -> list[Kind]:
    if flags.faults is None:
        return list(Kind if flags.policy else BY_PROGRAM)
    names = [name.strip().lower() for name in flags.faults.split(",")]
    for name in names:
        if name not in list(Kind):
            raise UsageError(f"--faults has no kind {name!r}; use some of {', '.join(Kind)}")
    if Kind.SUBTLE in names and not flags.policy:
        raise UsageError("--faults subtle needs --policy, the model that writes them")
    if flags.policy and Kind.SUBTLE not in names:
        raise UsageError("--policy writes only subtle faults, so add subtle to --faults")
    return [kind for kind in Kind if kind in names]


def why_unfit(example: Example) -> LeftOut | None:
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
