"""A trace with its verdicts, read against a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from misstep.core.display import printable
from misstep.core.failures import is_undecided, why_failed
from misstep.core.scorer import Abstention, Evidence, Verdict
from misstep.core.trace import Trace

NO_FAULT = "no fault found"
STEP_WIDTH = 160
_REASON_WIDTH = 400


class Status(StrEnum):
    """A verdict in one word. `ok` means that no fault was found, not that the step is right."""

    OK = "ok"
    FAULT = "fault"
    CORRECTED = "corrected"
    DEPENDENT = "dependent"
    ABSTAINED = "abstained"


FAULTY = (Status.FAULT, Status.CORRECTED)
"""The statuses of a step that has a fault."""
_OK, _ABSTAINED = Status.OK, Status.ABSTAINED  # a member is slow to look up on its class


def status_of(verdict: Verdict, threshold: float) -> Status:
    if verdict.score is not None and verdict.score < threshold:
        return Status.FAULT if verdict.corrected_in is None else Status.CORRECTED
    if verdict.depends_on:
        return Status.DEPENDENT
    return _ABSTAINED if verdict.score is None else _OK


def describe_step(index: int, status: str, reason: str, corrected_in: int | None) -> str:
    """A verdict as one line that is safe to print, such as `step 3: 14 × 6 is 84, not 86`."""
    said = printable(reason, _REASON_WIDTH)
    if status == Status.CORRECTED and corrected_in is not None and "corrected" not in said:
        said += f" (corrected in step {corrected_in + 1})"
    elif status == Status.OK and not said.startswith(NO_FAULT):
        said = f"{NO_FAULT} ({said})"
    elif status == Status.ABSTAINED:
        said = f"abstained ({said})"
    return f"step {index + 1}: {said}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredStep:
    """A step and the verdict on it. The fields are those of `Step` and `Verdict`, and `status`."""

    text: str
    start: int | None
    end: int | None
    score: float | None
    status: Status
    reason: str
    abstention: Abstention | None
    evidence: tuple[Evidence, ...]
    depends_on: tuple[int, ...]
    corrected_in: int | None
    parts: Mapping[str, float | None]
    critique: str = ""
    suggestion: str = ""
    failure: str = ""

    def describe(self, index: int) -> str:
        if self.failure and is_undecided(self):
            return f"step {index + 1}: no verdict ({printable(self.failure, _REASON_WIDTH)})"
        return describe_step(index, self.status, self.reason, self.corrected_in)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ScoredTrace:
    """The result of scoring one trace. Steps are counted from 0."""

    trace: Trace
    steps: tuple[ScoredStep, ...]
    score: float | None
    """The aggregate over the steps; None if none was scored, or one was too long."""
    correct: bool | None = None
    """Whether the final answer is the reference. None without one, or if that is undecided."""

    @property
    def first_error(self) -> int | None:
        """The first step with a fault, whether or not it was corrected later."""
        return self._first(FAULTY)

    @property
    def first_uncorrected_error(self) -> int | None:
        return self._first((Status.FAULT,))

    @property
    def failed_steps(self) -> tuple[int, ...]:
        """The steps that the scorer failed on, wholly or in part. They may hide a fault."""
        return tuple([i for i, step in enumerate(self.steps) if why_failed(step)])

    @property
    def is_clean(self) -> bool:
        """Whether no fault stands and the scorer failed on no step."""
        return self.first_uncorrected_error is None and not self.failed_steps

    @property
    def coverage(self) -> float:
        """The share of steps that have a score."""
        scored = [step for step in self.steps if step.score is not None]
        return len(scored) / len(self.steps) if self.steps else 0.0

    def __repr__(self) -> str:
        failed = f" failed_steps={len(self.failed_steps)}" if self.failed_steps else ""
        return (
            f"<ScoredTrace steps={len(self.steps)} first_error={self.first_error}{failed} "
            f"score={self.score} coverage={self.coverage:.2f}>"
        )

    def __str__(self) -> str:
        """Every step with its verdict, for people: steps are counted from 1."""
        lines = []
        for i, step in enumerate(self.steps):
            lines += [step.describe(i), f"    {printable(step.text, STEP_WIDTH)}"]
        score = "no score" if self.score is None else f"score {self.score:.3g}"
        return "\n".join([*lines, f"{score}, coverage {self.coverage:.0%}"])

    def _first(self, statuses: tuple[Status, ...]) -> int | None:
        for index, step in enumerate(self.steps):
            if step.status in statuses:
                return index
        return None
