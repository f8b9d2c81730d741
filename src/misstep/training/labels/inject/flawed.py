"""A flawed trace, and the checks' veto on its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from misstep.core.scored import Status
from misstep.core.scoring import score_traces
from misstep.core.trace import Step, Trace
from misstep.scorers.checks.scorer import Checks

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
