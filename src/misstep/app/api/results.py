"""What scoring gives back in Python: a scored trace with its row, alone or in a frame."""

import pickle
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from misstep.core import InputError, ScoredTrace, Trace, TraceId, UsageError, printable

_COLUMNS = {
    "id": None,
    "problem": None,
    "score": "float64",
    "first_error": "Int64",
    "first_uncorrected_error": "Int64",
    "reason": None,
    "is_clean": "bool",
    "correct": "boolean",
    "coverage": "float64",
    "steps": "object",
    "step_scores": "object",
    "error": None,
}
"""With their pandas types. Left to itself, pandas would make a step's index a float."""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Result(ScoredTrace):
    """A scored trace, or a bad row in its place, which has an `error` and no steps."""

    error: str | None = None
    _row: Mapping[str, Any] = field(compare=False)

    @property
    def id(self) -> TraceId:
        return self.trace.id

    @property
    def fields(self) -> Mapping[str, Any]:
        """The other columns of the input row."""
        return dict(self._row["input"])

    @property
    def is_clean(self) -> bool:
        """Whether the row was scored, no fault stands and the scorer failed on no step."""
        return self.error is None and self.first_uncorrected_error is None and not self.failed_steps

    def to_dict(self) -> dict[str, Any]:
        """The row that `misstep score` writes."""
        return dict(pickle.loads(pickle.dumps(self._row)))  # a copy, and quicker than deepcopy's

    def __repr__(self) -> str:
        if self.error is not None:
            return f"<Result id={self.id!r} error={self.error!r}>"
        return ScoredTrace.__repr__(self)

    def __str__(self) -> str:
        return ScoredTrace.__str__(self) if self.error is None else printable(self.error)

    def _repr_html_(self) -> str | None:
        from misstep.app.report.notebook import trace_html

        return trace_html(self) if self.error is None else None


def result_of(row: Mapping[str, Any], scored: ScoredTrace | None = None) -> Result:
    """The result that a valid scored row holds. `scored` saves reading its verdicts back."""
    if "error" in row:
        trace = Trace("", (), row["id"])
        return Result(trace=trace, steps=(), score=None, error=row["error"], _row=row)
    if scored is None:
        from misstep.data.stored import to_scored_trace

        scored = to_scored_trace(row)
    correct = row.get("correct")
    return Result(
        trace=scored.trace, steps=scored.steps, score=scored.score, correct=correct, _row=row
    )


def to_frame(results: Iterable[Result]) -> Any:
    """A pandas frame with one row for each result, bad rows included.

    The input's other columns follow. One whose name is taken is called `input.NAME`.
    """
    pandas = load_pandas()
    rows = list(map(_flat, results if isinstance(results, Iterable) else [results]))
    frame = pandas.DataFrame(rows, columns=None if rows else list(_COLUMNS))
    return frame.astype({name: kind for name, kind in _COLUMNS.items() if kind})


def load_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise UsageError(f"to_frame needs pandas: {sys.executable} -m pip install pandas") from None
    return pandas


def _flat(result: Result) -> dict[str, Any]:
    if not isinstance(result, Result):
        raise InputError(f"to_frame takes the results of scoring, not {type(result).__name__}")
    first = result.first_error
    derived = {
        "problem": result.trace.problem if result.error is None else None,
        "reason": None if first is None else result.steps[first].reason,
        "steps": [step.text for step in result.steps],
        "step_scores": [step.score for step in result.steps],
    }
    row = {name: derived[name] if name in derived else getattr(result, name) for name in _COLUMNS}
    for name, value in result.fields.items():
        while name in row:
            name = f"input.{name}"
        row[name] = value
    return row
