"""A trace as a scored row with no verdicts: the one form of input that keeps all of any trace."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from misstep.core.scored import ScoredTrace
from misstep.core.scoring import unjudged
from misstep.core.trace import Example, Reference, Trace
from misstep.core.version import __version__
from misstep.formats.records import SourcedExample
from misstep.formats.scored import to_row
from misstep.formats.source import make_source

_NO_SCORER = "none"


def as_read(example: Example, number: int = 0, place: str = "") -> SourcedExample:
    """An example that came from no file, as if from a row of plain columns."""
    trace = example.trace
    steps = [step.text for step in trace.steps]
    cells = {"id": trace.id, "problem": trace.problem, "steps": steps, "answer": example.answer}
    source = make_source(cells | dict(example.fields), example)
    return SourcedExample(example, place, {"layout": "columns", "row": number, **source})


def unscored_row(example: Example, number: int = 0, correct: bool | None = None) -> dict[str, Any]:
    trace = example.trace
    blank = ScoredTrace(trace=trace, steps=tuple(map(unjudged, trace.steps)), score=None)
    scored_by = {"scorer": _NO_SCORER, "misstep": __version__}
    return to_row(as_read(example, number), blank, scored_by=scored_by, correct=correct)


def row_of_trace(trace: Trace) -> dict[str, Any]:
    """With its reference, and whether it is open."""
    reference = trace.reference or Reference()
    fields = {} if reference.tests is None else {"test_list": [reference.tests]}
    bare = replace(trace, reference=None)
    row = unscored_row(Example(bare, reference.answer, fields=fields, gold=reference.steps))
    return row | {"is_open": True} if trace.is_open else row


def is_unscored(cells: Mapping[str, Any]) -> bool:
    scored_by = cells.get("scored_by")
    return isinstance(scored_by, dict) and scored_by.get("scorer") == _NO_SCORER
