"""Label files: TRL's stepwise layout, one row for each trace. See docs/reference/labels.md.

TRL has no place for a step without a label, or for an agent's calls. A row with either keeps its
trace as JSON text in `original`, so it reads back as it was and the column has one type.
A step whose `judged` is false is written as neutral, but nobody read it: it is read as unlabelled.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from misstep.core import Example, InputError, Step, Trace, TraceId
from misstep.data.layouts.labels import Neutral, find_labels, per_step
from misstep.data.layouts.names import canonical
from misstep.data.layouts.references import find_roles, sure_answer
from misstep.data.layouts.row import Labels, Row, Solution
from misstep.data.records import ReadOptions, SourcedExample
from misstep.data.stored.files import check_version
from misstep.data.stored.scored_schema import check_original
from misstep.data.stored.source import (
    make_source,
    messages_to_json,
    setting_to_json,
    stored_trace,
    turn_to_json,
)
from misstep.data.values import is_blank, to_plain

LABEL_FORMAT_VERSION = 1
GOOD, NEUTRAL, WRONG = 1.0, Neutral(1), 0.0
WRONG_BELOW = 0.5
"""Where a soft label has to be read as good or wrong."""


@dataclass(frozen=True, slots=True)
class LabelledTrace:
    """One row of a label file. `trace.id` is the id of the source row."""

    trace: Trace
    labels: Labels
    """For each step `GOOD`, `NEUTRAL`, `WRONG`, a soft label from 0 to 1, or None for no label."""
    _: KW_ONLY
    answer: str | None = None
    """The reference answer."""
    variant: str = ""
    """Tells apart the rows of one source row. Empty for its trace as it came."""
    reasons: Sequence[str] = ()
    """For each step, how it got its label. May be left out."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """More columns. Each row of a file needs the same keys and types, so no None and no []."""
    step_details: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Likewise, with a value for each step. Those of steps without a label are not written."""

    @property
    def first_error(self) -> int | None:
        return first_error(self.labels)


def first_error(labels: Labels) -> int | None:
    wrong = (i for i, label in enumerate(labels) if label is not None and label < WRONG_BELOW)
    return next(wrong, None)


def variant_id(source_id: TraceId, variant: str) -> TraceId:
    """The id of one variant of a source row, spelt like that of a pool's solution."""
    return f"{source_id}/{variant}" if variant else source_id


def original_cell(trace: Trace, labelled: Sequence[int]) -> str:
    """A label row's `original`: the trace as JSON, or empty if the other columns hold it all."""
    turns = [turn_to_json(step) for step in trace.steps]
    setting = setting_to_json(trace)
    if trace.context:
        setting["context"] = messages_to_json(trace.context)
    if len(labelled) == len(trace.steps) and not setting and not any(turns):
        return ""
    steps = [{"text": step.text, **turn} for step, turn in zip(trace.steps, turns, strict=True)]
    whole = {"problem": trace.problem, **setting, "steps": steps, "labelled": list(labelled)}
    return json.dumps(whole, ensure_ascii=False)


def is_labelled(cells: Mapping[str, Any]) -> bool:
    return "format_version" in cells and "labelled_by" in cells and "completions" in cells


def read_labelled(
    row: Row, row_id: TraceId, number: int, place: str, options: ReadOptions
) -> SourcedExample:
    version = row.cells["format_version"]
    is_spelt = isinstance(version, str) and re.fullmatch(r"\d{1,9}", version.strip())  # in a table
    check_version({"format_version": int(version) if is_spelt else version}, LABEL_FORMAT_VERSION)
    completions = _listed(row, "completions")
    if not completions or not all(isinstance(text, str) for text in completions):
        raise InputError("'completions' must be a list of texts, one for each label")
    labels = per_step(_listed(row, "labels"), len(completions), "labels")
    if row.filled("neutral"):
        flags = per_step(_listed(row, "neutral"), len(completions), "neutral")
        labels = tuple(NEUTRAL if f and x == 1 else x for f, x in zip(flags, labels, strict=True))
    if row.filled("judged"):
        flags = per_step(_listed(row, "judged"), len(completions), "judged")
        labels = tuple(None if f == 0 else x for f, x in zip(flags, labels, strict=True))
    trace = Trace(str(row.get("prompt") or ""), tuple(map(Step, completions)))
    if not is_blank(original := row.get("original")):
        trace, labels = _restored(original, completions, labels)
    trace = replace(trace, id=variant_id(row_id, str(row.get("variant") or "")))
    used = ("prompt", "completions", *(("id",) if trace.id == row_id else ()))
    listed = Solution(layout="labelled", steps=trace.steps, listed=True, labels=labels)
    # Read alone, `labels` would lose what the other columns say of it.
    label_column = (
        None if canonical(options.label_column or "") == "labels" else options.label_column
    )
    example = Example(
        trace,
        sure_answer(row, listed, options),
        find_labels(row, listed, label_column),
        {column: cell for column, cell in row.cells.items() if column not in used},
    )
    source = {"layout": listed.layout, "row": number, **make_source(row.cells, example)}
    roles = find_roles(row, replace(listed, columns=("completions",)), "prompt", options)
    return SourcedExample(example, place, source, roles)


def as_written(example: Example) -> Labels | None:
    """The labels for a copy that keeps `judged`: a step that nobody judged is neutral again."""
    labels, judged = example.labels, example.fields.get("judged")
    if labels is None or not isinstance(judged, list) or len(judged) != len(labels):
        return labels
    return tuple(
        NEUTRAL if x is None and f == 0 else x for f, x in zip(judged, labels, strict=True)
    )


def _listed(row: Row, column: str) -> list[Any]:
    if column not in row.cells or not isinstance(value := row.structure(column), list):
        raise InputError(f"{column!r} must be a list")
    row.settle(column, value)
    return value


def _restored(cell: Any, completions: list[str], labels: Labels) -> tuple[Trace, Labels]:
    try:
        whole = to_plain(json.loads(cell)) if isinstance(cell, str) else cell
        check_original(whole)
        steps = [{"start": None, "end": None, **step} for step in whole["steps"]]
        trace = stored_trace({**whole, "id": "", "steps": steps, "source": whole})
        by_step = dict(zip(whole["labelled"], labels, strict=True))
        ends = [trace.steps[index].text for index in whole["labelled"]]
        fits = min(by_step) >= 0 and all(map(str.endswith, completions, ends))
    except (ValueError, IndexError, RecursionError):
        fits = False
    if not fits:
        raise InputError(
            "'original' is damaged or does not match 'completions'; "
            "empty it to read each completion as one step"
        )
    return trace, tuple(by_step.get(index) for index in range(len(trace.steps)))
