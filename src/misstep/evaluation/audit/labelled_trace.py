"""A trace under audit. Its steps carry their labels, so that these survive every edit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from misstep.core.trace import Example, Step
from misstep.data.answers.correctness import known_outcome
from misstep.data.stored.labels import first_error
from misstep.training.labels.inject.faults import refuted_steps


@dataclass(frozen=True, slots=True)
class Piece:
    step: Step
    is_good: bool | None = None
    is_added: bool = False
    """An edit put it there, so it is no part of the reasoning."""

    @property
    def text(self) -> str:
        return self.step.text

    def saying(self, text: str) -> "Piece":
        """For a step with no tool calls."""
        return replace(self, step=replace(self.step, text=text, start=None, end=None))

    def between(self, before: str = "", after: str = "") -> "Piece":
        moved = len(before)
        calls = (replace(c, span=(c.span[0] + moved, c.span[1] + moved)) for c in self.step.calls)
        wrapped = self.saying(before + self.text + after)
        return replace(wrapped, step=replace(wrapped.step, calls=tuple(calls)))


@dataclass(frozen=True, slots=True)
class AuditTrace:
    source: Example
    pieces: tuple[Piece, ...]
    has_wrong_answer: bool = False
    edits: tuple[str, ...] = ()

    @property
    def example(self) -> Example:
        trace = replace(self.source.trace, steps=tuple(piece.step for piece in self.pieces))
        return replace(self.source, trace=trace, labels=None)

    @property
    def texts(self) -> list[str]:
        return [piece.text for piece in self.pieces]

    @property
    def is_run(self) -> bool:
        return self.source.trace.is_agent_run

    @property
    def error(self) -> int | None:
        return next((i for i, piece in enumerate(self.pieces) if piece.is_good is False), None)

    @property
    def is_wrong(self) -> bool:
        """By its labels, the checks or its answer; never by the scorer under audit."""
        return self.has_wrong_answer or self.error is not None

    def edited(self, name: str, pieces: Iterable[Piece]) -> "AuditTrace":
        return replace(self, pieces=tuple(pieces), edits=(*self.edits, name))


def labelled_to(steps: Iterable[Step], error: int) -> list[Piece]:
    return [Piece(step, None if i > error else i < error) for i, step in enumerate(steps)]


def specimen_of(example: Example) -> AuditTrace:
    trace, has_wrong_answer = example.trace, known_outcome(example) is False
    error = first_error(example.labels) if example.labels else None
    if error is None:
        standing = (step for step, status in refuted_steps(trace).items() if status == "fault")
        error = min(standing, default=None)
    if error is None:
        pieces = [Piece(step, None if has_wrong_answer else True) for step in trace.steps]
    else:
        pieces = labelled_to(trace.steps, error)
    return AuditTrace(example, tuple(pieces), has_wrong_answer)
