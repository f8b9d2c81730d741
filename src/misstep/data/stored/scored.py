"""Scored files: JSON Lines with one row for each trace. See docs/reference/scored-files.md."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from misstep.core import (
    Abstention,
    Evidence,
    Example,
    InputError,
    Reference,
    ScoredStep,
    ScoredTrace,
    Status,
    Step,
    Trace,
    __version__,
    stored_failure,
    unjudged,
)
from misstep.data.layouts.labels import find_labels
from misstep.data.layouts.references import find_answer
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.stored.files import check_version, read_stored
from misstep.data.stored.scored_schema import EvidenceRow, StepRow, validated
from misstep.data.stored.source import (
    make_source,
    messages_to_json,
    reference_of,
    setting_to_json,
    stored_labels,
    stored_trace,
    trace_sha256,
    turn_to_json,
)
from misstep.data.values import to_plain

FORMAT_VERSION = 1
_ABSTENTIONS = {abstention.value: abstention for abstention in Abstention}


def to_row(
    sourced: SourcedExample,
    scored: ScoredTrace,
    *,
    scored_by: Mapping[str, Any],
    correct: bool | None,
) -> dict[str, Any]:
    """The scored row of an example. `correct` is written only if it has a reference answer."""
    example = sourced.example
    first_error = scored.first_error
    return {
        "format_version": FORMAT_VERSION,
        "id": example.trace.id,
        "problem": example.trace.problem,
        **setting_to_json(example.trace),
        "steps": list(map(_step_to_json, scored.steps, example.trace.steps)),
        "first_error": first_error,
        "first_uncorrected_error": None if first_error is None else scored.first_uncorrected_error,
        **({"failed_steps": list(failed)} if (failed := scored.failed_steps) else {}),
        "score": scored.score,
        "coverage": scored.coverage,
        **({} if example.answer is None else {"correct": correct}),
        "trace_sha256": trace_sha256(scored.trace),
        "scored_by": dict(scored_by),
        "input": dict(example.fields),
        "source": dict(sourced.source),
    }


def _step_to_json(step: ScoredStep, turn: Step) -> dict[str, Any]:
    fields: StepRow = {
        "text": step.text,
        "start": step.start,
        "end": step.end,
        "score": step.score,
        "status": str(step.status),
        "reason": step.reason if step.reason.isascii() else to_plain(step.reason),
        "abstention": None if step.abstention is None else str(step.abstention),
        "evidence": list(map(_evidence_to_json, step.evidence)) if step.evidence else [],
        "depends_on": list(step.depends_on),
        "corrected_in": step.corrected_in,
        "parts": dict(step.parts),
    }
    if step.failure:
        fields["failure"] = to_plain(step.failure)
    if step.critique:
        fields["critique"] = to_plain(step.critique)
    if step.suggestion:
        fields["suggestion"] = to_plain(step.suggestion)
    return turn_to_json(turn, fields)


def _evidence_to_json(evidence: Evidence) -> EvidenceRow:
    fields: EvidenceRow = {
        "kind": evidence.kind,
        "span": list(evidence.span),
        "expected": to_plain(evidence.expected),
        "found": to_plain(evidence.found),
    }
    if evidence.tool:
        fields["tool"] = to_plain(evidence.tool)
    if evidence.rule:
        fields["rule"] = evidence.rule
    return fields


def _evidence_from_json(fields: Mapping[str, Any]) -> Evidence:
    return Evidence(
        fields["kind"],
        (fields["span"][0], fields["span"][1]),
        fields["expected"],
        fields["found"],
        tool=fields.get("tool", ""),
        rule=fields.get("rule", ""),
    )


def to_scored_trace(row: Mapping[str, Any]) -> ScoredTrace:
    """The trace and verdicts of a valid scored row."""
    steps = tuple(map(step_from_json, row["steps"]))
    return ScoredTrace(trace=stored_trace(row), steps=steps, score=row["score"])


def step_from_json(step: Mapping[str, Any]) -> ScoredStep:
    abstention = _ABSTENTIONS.get(step["abstention"], Abstention.NO_SCORE)
    return ScoredStep(
        text=step["text"],
        start=step["start"],
        end=step["end"],
        score=step["score"],
        status=Status(step["status"]),
        reason=step["reason"],
        abstention=abstention if step["score"] is None else None,
        evidence=tuple(map(_evidence_from_json, step["evidence"])),
        depends_on=tuple(step["depends_on"]),
        corrected_in=step["corrected_in"],
        parts=step["parts"],
        failure=stored_failure(step),
        critique=step.get("critique", ""),
        suggestion=step.get("suggestion", ""),
    )


def error_row(bad: BadRow) -> dict[str, Any]:
    """The row that stands for a bad row in a scored file."""
    return {
        "format_version": FORMAT_VERSION,
        "id": bad.id,
        "error": str(bad),
        **({} if bad.blank is None else {"blank": _blank_to_json(bad.blank)}),
        "input": dict(bad.fields),
    }


def _blank_to_json(example: Example) -> dict[str, Any]:
    trace = example.trace
    source = {"context": messages_to_json(trace.context), "answer": example.answer}
    return {"problem": trace.problem, **setting_to_json(trace), "source": source}


def blank_row(row: Mapping[str, Any]) -> dict[str, Any] | None:
    """For the error row of an empty solution, a scored row with no steps and no right answer."""
    if not (blank := row.get("blank")):
        return None
    graded = {} if blank["source"].get("answer") is None else {"correct": False}
    unscored: dict[str, Any] = {"steps": [], "score": None, "scored_by": {}}
    return {**blank, "id": row["id"], "input": row["input"], **unscored, **graded}


def read_scored(*paths: str | Path) -> Iterator[dict[str, Any]]:
    """The rows of a scored file, error rows included. Any other row raises InputError."""

    def read(cells: Mapping[str, Any]) -> dict[str, Any]:
        if not is_scored(cells):
            raise InputError("this is not a scored row; run `misstep score` on the file first")
        return validated_row(cells)

    return (row for path in paths for _, row in read_stored(path, read))


def is_scored(cells: Mapping[str, Any]) -> bool:
    return "format_version" in cells and any(
        name in cells for name in ("scored_by", "coverage", "error")
    )


def validated_row(cells: Mapping[str, Any]) -> dict[str, Any]:
    check_version(cells, FORMAT_VERSION)
    return validated(cells)


def from_row(cells: Mapping[str, Any], place: str, options: ReadOptions) -> SourcedExample | BadRow:
    """A scored row as input again: what was read the first time, and none of the verdicts."""
    row = validated_row(cells)
    if "error" in row:
        first_place, found, message = row["error"].partition(": ")
        if not found:
            first_place, message = place, row["error"]
        blank = blank_row(row)
        given = Example(stored_trace(blank), blank["source"].get("answer")) if blank else None
        return BadRow(row["id"], first_place, message, row["input"], given)
    source = row.get("source") or {}
    trace, gold = stored_trace(row), source.get("gold")
    steps = trace.steps
    example = Example(
        trace,
        source.get("answer"),
        stored_labels(source),
        row["input"],
        gold=None if gold is None else tuple(gold),
    )
    others, listed = Row(row["input"]), Solution(layout="columns", steps=steps, listed=True)
    if options.answer_column or not source:
        example = replace(example, answer=find_answer(others, listed, options.answer_column))
    if options.label_column or not source:
        example = replace(example, labels=find_labels(others, listed, options.label_column))
    if not source:
        own = {"id": row["id"], "problem": row["problem"], "steps": [step.text for step in steps]}
        source = {"layout": "columns", "row": 0, **make_source(own | row["input"], example)}
    source = {key: value for key, value in source.items() if key != "neutral"}
    return SourcedExample(example, place, source | reference_of(example))


_NO_SCORER = "none"


def as_read(example: Example, number: int = 0, place: str = "") -> SourcedExample:
    """An example that came from no file, as if from a row of plain columns."""
    trace = example.trace
    steps = [step.text for step in trace.steps]
    cells = {"id": trace.id, "problem": trace.problem, "steps": steps, "answer": example.answer}
    source = make_source(cells | dict(example.fields), example)
    return SourcedExample(example, place, {"layout": "columns", "row": number, **source})


def unscored_row(example: Example, number: int = 0, correct: bool | None = None) -> dict[str, Any]:
    """An example as a scored row with no verdicts, the one form of input that keeps any trace
    whole.
    """
    trace = example.trace
    blank = ScoredTrace(trace=trace, steps=tuple(map(unjudged, trace.steps)), score=None)
    scored_by = {"scorer": _NO_SCORER, "misstep": __version__}
    return to_row(as_read(example, number), blank, scored_by=scored_by, correct=correct)


def row_of_trace(trace: Trace) -> dict[str, Any]:
    """A trace as a scored row with no verdicts, but with its reference and `is_open`."""
    reference = trace.reference or Reference()
    fields = {} if reference.tests is None else {"test_list": [reference.tests]}
    bare = replace(trace, reference=None)
    row = unscored_row(Example(bare, reference.answer, fields=fields, gold=reference.steps))
    return row | {"is_open": True} if trace.is_open else row


def is_unscored(cells: Mapping[str, Any]) -> bool:
    scored_by = cells.get("scored_by")
    return isinstance(scored_by, dict) and scored_by.get("scorer") == _NO_SCORER
