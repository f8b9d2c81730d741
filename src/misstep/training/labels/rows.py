"""Labelled traces as rows: of a label file, or in ProcessBench's or PRM800K's layout."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from misstep.core import Trace, UsageError, __version__, setting
from misstep.data.containers import write_rows
from misstep.data.layouts import Neutral
from misstep.data.runner import Row
from misstep.data.stored import (
    LABEL_FORMAT_VERSION,
    WRONG_BELOW,
    LabelledTrace,
    original_cell,
    variant_id,
)
from misstep.models import opening_of, turns_of
from misstep.training.labels.config import FORMATS
from misstep.training.labels.method import LeftOut

_NO_LABEL = LeftOut("with no step labelled")
_IN_DOUBT = LeftOut("with an unlabelled step before any error, which ProcessBench cannot hold")


def write_labels(
    traces: Iterable[LabelledTrace],
    out: Path | None,
    *,
    method: str,
    settings: Mapping[str, Any] | None = None,
    soft: bool = False,
    layout: str = "trl",
) -> int:
    """Write a label file whole, or to standard output for None, and return how many rows it has."""
    rows = label_rows(traces, labelled_by(method, settings or {}), soft=soft, layout=layout)
    numbers = count()
    write_rows((row for row, _ in zip(rows, numbers, strict=False)), out)
    return next(numbers)


def label_rows(
    traces: Iterable[LabelledTrace],
    made_by: Mapping[str, Any],
    *,
    soft: bool = False,
    layout: str = "trl",
) -> Iterator[Row]:
    """A row for each trace that `layout` can hold. One with no label, for instance, gets none."""
    if layout not in FORMATS:
        raise UsageError(f"unknown {setting('format')} {layout!r}; use one of {', '.join(FORMATS)}")
    rows = (to_row(one, layout, made_by, soft=soft) for one in traces)
    return (row for row in rows if not isinstance(row, LeftOut))


def labelled_by(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A row's record of the method and the settings that made its labels."""
    given = {name: value for name, value in settings.items() if value is not None}
    return {"method": method, **given, "misstep": __version__}


def to_row(
    one: LabelledTrace,
    layout: str,
    made_by: Mapping[str, Any],
    *,
    soft: bool,
    fields: Mapping[str, Any] | None = None,
) -> Row | LeftOut:
    """The trace as a row, or why `layout` cannot hold it. `fields` are its source's columns."""
    if len(one.labels) != len(one.trace.steps):
        raise ValueError(f"{len(one.labels)} labels for {len(one.trace.steps)} steps")
    if all(label is None for label in one.labels):
        return _NO_LABEL
    if layout == "processbench":
        return _processbench_row(one, {} if one.variant else fields or {})
    if layout == "prm800k":
        return _prm800k_row(one, made_by["method"])
    return _trl_row(_under_source_id(one, fields or {}), made_by, soft)


def _under_source_id(one: LabelledTrace, fields: Mapping[str, Any]) -> LabelledTrace:
    """The trace with its id and variant apart again, where it was read as `ID/VARIANT`.

    Otherwise a column of numeric ids would turn into text.
    """
    source_id, variant = fields.get("id"), fields.get("variant")
    if source_id is None or not variant or variant_id(source_id, variant) != one.trace.id:
        return one
    trace = replace(one.trace, id=source_id)
    return replace(one, trace=trace, variant=str(variant_id(variant, one.variant)))


def _texts(trace: Trace) -> list[str]:
    """The steps as a reward model reads them. In a run, each follows the last one's results."""
    return [turn.given + turn.written for turn in turns_of(trace)]


def _trl_row(one: LabelledTrace, made_by: Mapping[str, Any], soft: bool) -> Row:
    """TRL's stepwise row. A step with no label joins the next, so it is read but is no target."""
    labels = {index: label for index, label in enumerate(one.labels) if label is not None}
    texts, ends = _texts(one.trace), [0, *(index + 1 for index in labels)]
    return {
        "prompt": opening_of(one.trace),
        "completions": ["\n".join(texts[start:end]) for start, end in pairwise(ends)],
        "labels": [float(label) if soft else label >= WRONG_BELOW for label in labels.values()],
        "id": one.trace.id,
        "variant": one.variant,
        "answer": one.answer or "",
        "method": made_by["method"],
        "neutral": [isinstance(label, Neutral) for label in labels.values()],
        "reasons": [one.reasons[index] if one.reasons else "" for index in labels],
        **{name: [values[i] for i in labels] for name, values in one.step_details.items()},
        "original": original_cell(one.trace, list(labels)),
        "labelled_by": dict(made_by),
        "format_version": LABEL_FORMAT_VERSION,
        **one.details,
    }


def _processbench_row(one: LabelledTrace, fields: Mapping[str, Any]) -> Row | LeftOut:
    from misstep.data.answers import is_correct  # slow to import

    first = one.first_error
    if None in one.labels[:first]:
        return _IN_DOUBT
    stated = fields.get("final_answer_correct")
    correct = is_correct(one.trace, one.answer) if one.answer else None
    return {
        "id": str(variant_id(one.trace.id, one.variant)),
        "generator": str(fields.get("generator") or ""),
        "problem": opening_of(one.trace),
        "steps": _texts(one.trace),
        "final_answer_correct": stated if isinstance(stated, bool) else correct,
        "label": -1 if first is None else first,
        "answer": one.answer or "",
    }


def _prm800k_row(one: LabelledTrace, method: str) -> Row:
    """A row as in PRM800K's phase 2, where the steps come first. Ratings may follow an error."""
    texts, ratings = _texts(one.trace), list(map(_rating, one.labels))
    while ratings[-1] is None:
        ratings.pop()
    ending = "solution" if len(ratings) == len(texts) else "give_up"
    steps = [
        {
            "completions": [{"text": text, "rating": rating, "flagged": False}],
            "human_completion": None,
            "chosen_completion": None if rating == -1 else 0,
        }
        for text, rating in zip(texts, ratings, strict=False)
    ]
    return {
        "id": str(variant_id(one.trace.id, one.variant)),
        "labeler": method,
        "is_quality_control_question": False,
        "is_initial_screening_question": False,
        "question": {
            "problem": opening_of(one.trace),
            "ground_truth_answer": one.answer or "",
            "pre_generated_steps": texts,
        },
        "label": {"steps": steps, "finish_reason": "found_error" if -1 in ratings else ending},
    }


def _rating(label: float | None) -> int | None:
    if label is None:
        return None
    return 0 if isinstance(label, Neutral) else 1 if label >= WRONG_BELOW else -1
