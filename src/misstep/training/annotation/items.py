"""What a person is asked about: one trace to label, or two to compare."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

from misstep.core.trace import Trace, TraceId
from misstep.data.layouts.labels import Neutral
from misstep.data.records import SourcedExample
from misstep.data.stored.labels import WRONG_BELOW
from misstep.data.stored.response_text import Written
from misstep.data.stored.source import (
    messages_to_json,
    setting_to_json,
    stored_trace,
    trace_sha256,
    turn_to_json,
)
from misstep.training.pairs.candidates import was_chat

Side: TypeAlias = dict[str, Any]
"""A trace with the fields that it has in a scored row."""

GOOD, NEUTRAL, ERROR = 1, 0, -1
FIRST, TIE, SECOND = 1, 0, -1


class Mode(StrEnum):
    LABEL = "label"
    TRACE = "trace"
    STEP = "step"


@dataclass(frozen=True, kw_only=True)
class Item:
    sides: list[Side]
    fork: int | None = None
    """The index of the two steps that are compared."""
    ids: list[TraceId] = field(default_factory=list)
    """Of a trace to label: the id of each row that holds it."""
    known: list[int | None] | None = None
    """The input's own ratings, for practice."""

    @cached_property
    def traces(self) -> list[Trace]:
        return list(map(stored_trace, self.sides))

    @property
    def key(self) -> str:
        """Of all that is shown and nothing else, so labels outlive a change of ids or of order."""
        return hashlib.sha256(" ".join(map(trace_sha256, self.traces)).encode()).hexdigest()

    @property
    def is_pair(self) -> bool:
        return len(self.sides) > 1

    @property
    def questions(self) -> int:
        return 1 if self.is_pair else len(self.sides[0]["steps"])

    @property
    def ends_at_error(self) -> bool:
        """An agent can recover, so each of its turns is judged."""
        return not self.is_pair and not self.sides[0].get("is_agent_run")

    def is_finished(self, ratings: Sequence[int]) -> bool:
        return len(ratings) >= self.questions or (self.ends_at_error and ERROR in ratings)


def side_of(read: SourcedExample) -> Side:
    trace = read.example.trace
    written = Written.found_in(read.source.get("kept"), trace.steps)
    return {
        "id": trace.id,
        "problem": trace.problem,
        **setting_to_json(trace),
        "steps": [
            {"text": step.text, "start": step.start, "end": step.end, **turn_to_json(step)}
            for step in trace.steps
        ],
        "source": {"context": messages_to_json(trace.context)},
        "answer": read.example.answer,
        "was_chat": was_chat({"source": read.source}),
        **({} if written == Written.joined(trace.steps) else {"written": _as_list(written)}),
    }


def written_of(side: Side, trace: Trace) -> Written:
    if "written" not in side:
        return Written.joined(trace.steps)
    text, starts = side["written"]
    return Written(text, tuple(starts))


def _as_list(written: Written) -> list[object]:
    return [written.text, list(written.starts)]


def rating_of(label: float | None) -> int | None:
    if label is None:
        return None
    if isinstance(label, Neutral):
        return NEUTRAL
    return ERROR if label < WRONG_BELOW else GOOD
