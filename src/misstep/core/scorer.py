"""The protocol for whatever judges steps, and the verdicts that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, runtime_checkable

from misstep.core.errors import UsageError
from misstep.core.trace import Trace


class Abstention(StrEnum):
    """Why a step has no score."""

    NOTHING_TO_CHECK = "nothing_to_check"
    UNREADABLE = "unreadable"
    TIMED_OUT = "timed_out"
    TOO_LONG = "too_long"
    NO_SCORE = "no_score"
    """The scorer gave none and did not say why, as with a null in stored scores."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """A claim that was refuted."""

    kind: str
    """The kind of fault, such as `arithmetic`."""
    span: tuple[int, int]
    """Where the claim stands in the step's text: characters from 0, the end excluded."""
    expected: str
    found: str
    tool: str = field(default="", kw_only=True)
    """The tool whose call or result it concerns."""
    rule: str = field(default="", kw_only=True)
    """The name of the user's rule that was broken."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A score or a named abstention, with the reason for it. Steps are counted from 0."""

    score: float | None
    reason: str = field(default="", kw_only=True)
    abstention: Abstention | None = field(default=None, kw_only=True)
    evidence: tuple[Evidence, ...] = field(default=(), kw_only=True)
    depends_on: tuple[int, ...] = field(default=(), kw_only=True)
    """Earlier faulty steps whose wrong values this step uses."""
    corrected_in: int | None = field(default=None, kw_only=True)
    """The step, this one or a later one, that withdraws or redoes this step's fault."""
    parts: Mapping[str, float | None] = field(default_factory=dict, kw_only=True)
    """Named scores that a combined score was made from."""
    critique: str = field(default="", kw_only=True)
    """A judge's analysis in full; the reason is one line of it."""
    suggestion: str = field(default="", kw_only=True)
    """How a judge would fix the step."""
    failure: str = field(default="", kw_only=True)
    """Why the scorer, or one inside it, gave no verdict. Such a step is never clean."""

    def __post_init__(self) -> None:
        if self.score is None and self.abstention is None:
            object.__setattr__(self, "abstention", Abstention.NO_SCORE)
        if self.score is not None and self.abstention is not None:
            raise UsageError("a verdict has a score or an abstention, not both")


class Meaning(StrEnum):
    """What a scorer's number says. Defaults follow the meaning, and mixing meanings raises."""

    VALIDITY = "validity"
    """This step is valid."""
    VALUE = "value"
    """The trace can still succeed from here."""
    PROGRESS = "progress"
    """How far this step moved the trace towards success; it may be negative."""


@dataclass(frozen=True, slots=True)
class ScorerInfo:
    """What a scorer declares about itself."""

    name: str
    meaning: Meaning = field(default=Meaning.VALIDITY, kw_only=True)
    range: tuple[float, float] = field(default=(0.0, 1.0), kw_only=True)
    sees_later_steps: bool = field(default=False, kw_only=True)
    reads_references: bool = field(default=False, kw_only=True)
    """Its traces come with `reference`, and results that it helped to reach say so."""


@runtime_checkable
class Scorer(Protocol):
    """A batch of traces in, one verdict per step out. Abstain when unsure; raise on failure."""

    @property
    def info(self) -> ScorerInfo: ...

    def score(self, traces: Sequence[Trace]) -> Sequence[Sequence[Verdict]]: ...
