"""Steps that a scorer failed on, and runs in which it gave no verdict at all.

A step has failed if it was unreadable, timed out or too long, or if its verdict names a `failure`,
as it does where one scorer inside another gave none. Such a step may hide a fault, so its trace is
not clean. A step with nothing to check has not failed.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from misstep.core.aggregation import UNVERIFIED
from misstep.core.display import counted, printable
from misstep.core.errors import ScorerError
from misstep.core.scorer import Abstention

MAX_CAUSES = 3
"""How many of a run's causes of failure are named."""
QUOTED_REPLY = ". It said: "
"""What follows this in a failure differs from step to step, and is no part of the cause."""

_MAX_CAUSES_KEPT = 100
_CAUSE_WIDTH = 500
# Rows from before steps had a `failure` tell of one only in their reasons.
_TOLD_FAILURE = re.compile(
    r"the judge gave no readable verdict|no outcome score"
    r"|every rollout fails from the start|no rollout could be graded"
)


class Assessed(Protocol):
    """A `Verdict`, a `ScoredStep` or a `StoredStep`."""

    @property
    def score(self) -> float | None: ...
    @property
    def reason(self) -> str: ...
    @property
    def abstention(self) -> Abstention | None: ...
    @property
    def failure(self) -> str: ...
    @property
    def evidence(self) -> Sequence[object]: ...


class StoredStep(NamedTuple):
    """What a step of a scored row says about failure."""

    score: float | None
    reason: str
    abstention: Abstention | None
    failure: str
    evidence: Sequence[object]

    @classmethod
    def of(cls, step: Mapping[str, Any]) -> "StoredStep":
        reason, evidence = step.get("reason") or "", step.get("evidence") or ()
        return cls(
            step.get("score"), reason, step.get("abstention"), stored_failure(step), evidence
        )


def why_failed(step: Assessed) -> str:
    """Why the scorer failed on a step, wholly or in part. Empty if it did not."""
    if step.failure or step.abstention not in UNVERIFIED:
        return step.failure
    return step.reason or str(step.abstention).replace("_", " ")


def is_undecided(step: Assessed) -> bool:
    """Whether the scorer failed on a step and refuted nothing, so that its score proves nothing."""
    return bool(why_failed(step)) and not step.evidence


def stored_failure(step: Mapping[str, Any]) -> str:
    """The `failure` of a step in a scored file of any age."""
    if failure := step.get("failure"):
        return str(failure)
    parts = step.get("parts") or {}
    is_silent = step.get("abstention") in (Abstention.UNREADABLE, Abstention.NO_SCORE)
    if not (is_silent or None in parts.values() or "outcome" in parts):
        return ""
    if found := _TOLD_FAILURE.search(step.get("reason") or ""):
        return found[0]
    is_spared = parts.get("costly", 0) is None and step.get("score") is not None
    return "the costly scorer gave no verdict" if is_spared else ""


@dataclass(slots=True)
class VerdictCounts:
    """What became of the steps that each scorer of a run was given, by the scorer's name."""

    decided: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    """Steps with nothing to check."""
    broken: Counter[str] = field(default_factory=Counter)
    """Failed steps that name a `failure`, and so were not merely past the scorer's limits."""
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Failed steps, by scorer and cause."""
    replies: dict[str, str] = field(default_factory=dict)
    """For a cause, the first reply that was quoted with it."""

    def __add__(self, other: "VerdictCounts") -> "VerdictCounts":
        return VerdictCounts(
            self.decided + other.decided,
            self.passed_over + other.passed_over,
            self.broken + other.broken,
            self.causes + other.causes,
            other.replies | self.replies,
        )

    def add(self, scorer: str, steps: Iterable[Assessed]) -> None:
        decided = passed_over = 0
        for step in steps:
            if why := why_failed(step):
                self._add_failure(scorer, why)
                self.broken[scorer] += bool(step.failure)
            elif step.score is None:
                passed_over += 1
            else:
                decided += 1
        self.add_sound(scorer, decided, passed_over)

    def add_sound(self, scorer: str, decided: int, passed_over: int) -> None:
        """Count steps that the scorer did not fail on."""
        if decided:
            self.decided[scorer] += decided
        if passed_over:
            self.passed_over[scorer] += passed_over

    def _add_failure(self, scorer: str, why: str) -> None:
        cause, mark, reply = why.partition(QUOTED_REPLY)
        if (scorer, cause) not in self.causes and len(self.causes) >= _MAX_CAUSES_KEPT:
            cause, mark, reply = "other causes", "", ""
        self.causes[scorer, cause] += 1
        self.replies.setdefault(cause, mark + reply)

    def cause_lines(self, scorer: str | None = None) -> list[str]:
        """The commonest causes of failure, safe to print."""
        own = [
            (cause, n) for (name, cause), n in self.causes.most_common() if scorer in (None, name)
        ]
        return [
            printable(
                f"No verdict {counted(n, 'time')}: {cause}{self.replies[cause]}", _CAUSE_WIDTH
            )
            for cause, n in own[:MAX_CAUSES]
        ]

    def without_verdict(self) -> str | None:
        """The name of a scorer that gave no verdict, though there was work for it.

        Checks on prose give none either, so one garbled sum in such a file does not count.
        """
        silent = (name for name, _ in self.causes if not self.decided[name])
        return next((n for n in silent if self.broken[n] or not self.passed_over[n]), None)

    def require_verdicts(self, consequence: str = "") -> None:
        if scorer := self.without_verdict():
            error = ScorerError(
                f"scorer {scorer} gave no verdict, so nothing has passed{consequence}"
            )
            for line in self.cause_lines(scorer):
                error.add_note(line)
            raise error
