"""What a check reports: a claim that held, or one that it refuted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from misstep.core.maths.display import shorten
from misstep.core.maths.nodes import Node
from misstep.core.maths.values import Value
from misstep.core.verdict import Evidence
from misstep.scorers.checks.memory import Equation

Span: TypeAlias = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Held:
    span: Span
    claim: str
    subject: Node | None = None
    """What was worked out, by which a step is known to redo a fault or to build on one."""


@dataclass(frozen=True, slots=True)
class Refuted:
    """Besides the evidence, what a later step would have to say to correct it."""

    evidence: Evidence
    reason: str
    subjects: tuple[Node, ...] = ()
    """What was worked out, and then the part of it that went wrong."""
    rights: tuple[Value, ...] = ()
    """The true value of each subject."""
    wrong: Value | None = None
    premises: tuple[Equation, ...] = ()

    @property
    def span(self) -> Span:
        return self.evidence.span


Finding: TypeAlias = Held | Refuted


def refute(
    kind: str,
    span: Span,
    *,
    expected: str,
    found: str,
    about: str = "",
    reason: str = "",
    subject: Node | None = None,
    right: Value | None = None,
    wrong: Value | None = None,
    premises: Sequence[Equation] = (),
) -> Refuted:
    """Without a `reason`, it reads "`about` is `expected`, not `found`"."""
    expected, found = shorten(expected), shorten(found)
    return Refuted(
        Evidence(kind, span, expected, found),
        reason or f"{shorten(about)} is {expected}, not {found}",
        () if subject is None else (subject,),
        () if right is None else (right,),
        wrong,
        tuple(premises),
    )
