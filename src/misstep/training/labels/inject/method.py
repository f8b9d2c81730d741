"""`--method inject`: each correct trace, and flawed ones made from it.

The method is our own. Every step from the first error on is labelled wrong, as it rests on it.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.core.language import derive_seed, likely_tokens
from misstep.core.policy import Request
from misstep.core.trace import Example
from misstep.data.answers.correctness import OUTCOME_COLUMNS, is_correct
from misstep.data.answers.extraction import trace_answer
from misstep.data.stored.labels import GOOD, WRONG, LabelledTrace, first_error
from misstep.training.labels.inject.flawed import (
    BY_PROGRAM,
    Flawed,
    Kind,
    is_new_and_single,
    refuted_steps,
)
from misstep.training.labels.inject.planter import plant
from misstep.training.labels.inject.subtle import request_for, subtle_sites, verified
from misstep.training.labels.inject.worksheet import Worksheet, read_worksheet
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome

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
