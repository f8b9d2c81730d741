"""Scores that lie in a column of the input's own rows.

A trace carries no columns, so that no scorer reads a label by accident. The job that has read the
rows shows them to this scorer alone, which looks at the one column that the user named.
"""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from pydantic import Field

from misstep.core.contract import checked_score, on_trace
from misstep.core.errors import InputError, ScorerError
from misstep.core.scorer import Scorer, ScorerInfo
from misstep.core.trace import Example, Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.data.layouts.row import Row
from misstep.data.values import decode_cell, is_blank, to_plain
from misstep.scorers.config import BuildContext, Undeclared

_ON_LAST_STEP = Verdict(
    None, abstention=Abstention.NOTHING_TO_CHECK, reason="the last step holds the trace's score"
)
_NO_CELL = "the row holds no score"
_EMPTY = Verdict(None, abstention=Abstention.UNREADABLE, reason=_NO_CELL, failure=_NO_CELL)

_shown: ContextVar[Mapping[int, Example] | None] = ContextVar("rows", default=None)


@contextmanager
def showing_columns(examples: Iterable[Example]) -> Iterator[None]:
    """By the trace's identity, since two rows may be equal in all but their scores.

    A copy with or without its reference is known by the steps that it shares.
    """
    token = _shown.set({id(key): one for one in examples for key in (one.trace, one.trace.steps)})
    try:
        yield
    finally:
        _shown.reset(token)


def on_last_step(trace: Trace, verdict: Verdict) -> list[Verdict]:
    """A verdict on the whole trace, as one for each step."""
    return [*[_ON_LAST_STEP] * (len(trace.steps) - 1), verdict] if trace.steps else []


class ColumnScorer:
    """A cell holds one number for the trace, perhaps in a list of its own, or one for each step."""

    def __init__(self, column: str, info: ScorerInfo) -> None:
        self._column, self.info = column, info

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._read(trace, f"scorer {self.info.name}{on_trace(trace)}") for trace in traces]

    def _read(self, trace: Trace, who: str) -> list[Verdict]:
        rows = _shown.get() or {}
        example = rows.get(id(trace)) or rows.get(id(trace.steps))
        if example is None:
            raise ScorerError(
                f"scorer {self.info.name} reads the rows of a file, so it works only in "
                "`misstep select`, `score` and `watch`"
            )
        try:
            _, cell = Row(dict(example.fields)).flagged(self._column, "it")
        except InputError as error:
            raise ScorerError(f"{who}: {error}") from None
        cell = unwrapped(cell)
        if not isinstance(cell, list):
            return on_last_step(trace, _EMPTY if cell is None else self._verdict(cell, who))
        if len(cell) != len(trace.steps):
            raise ScorerError(
                f"{who}: {len(cell)} scores for {len(trace.steps)} steps; the column must hold "
                "one for each solution, or one for each of its steps"
            )
        return [self._verdict(unwrapped(item), who) for item in cell]

    def _verdict(self, value: Any, who: str) -> Verdict:
        if value is None:
            return Verdict(None, reason="no stored score")
        if isinstance(value, bool):
            raise ScorerError(f"{who}: the score {reprlib.repr(value)} is not a number")
        low, high = self.info.range
        if isinstance(value, int | float) and not low <= value <= high:
            raise ScorerError(
                f"{who}: the score {reprlib.repr(value)} is out of its range, {low:g} to {high:g}; "
                f"for logits write {self.info.name},range=-inf:inf"
            )
        return Verdict(checked_score(value, self.info.range, who))


def unwrapped(cell: Any) -> Any:
    """Tables spell numbers and lists as text, and reward models wrap a number in a list."""
    cell = decode_cell(cell) if isinstance(cell, str) else cell
    while isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, str):
        with suppress(ValueError):
            return to_plain(float(cell))  # NaN is null, as in any other container
    return None if is_blank(cell) else cell


class ColumnConfig(Undeclared):
    argument = "name"

    name: str = Field(min_length=1)

    def build(self, site: BuildContext) -> Scorer:
        return ColumnScorer(self.name, self.info(f"column:{self.name}"))
