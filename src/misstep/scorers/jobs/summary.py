"""The counts that `misstep score` prints at its end, and what each row's verdicts come to."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from misstep.core import (
    FAULTY,
    UNFINISHED,
    Abstention,
    Status,
    StoredStep,
    VerdictCounts,
    is_undecided,
    why_failed,
)
from misstep.data.runner import Row
from misstep.data.stored import blank_row

_NO_FAILURE = (None, Abstention.NOTHING_TO_CHECK)


class Finding(StrEnum):
    """What a row's verdicts come to: the first of these that applies."""

    FAULT = "fault"
    FAILED = "failed"
    CORRECTED = "corrected"
    NO_FAULT_FOUND = "no_fault_found"


def failed_steps(row: Row) -> list[int]:
    """The steps that the scorer failed on. They may hide a fault, so such a row is no pass."""
    return [
        index
        for index, step in enumerate(row["steps"])
        if step.get("failure") or step.get("parts") or step.get("abstention") not in _NO_FAILURE
        if why_failed(StoredStep.of(step))
    ]


def decided_faults(row: Row) -> list[int]:
    """The faulty steps, corrected or not, but for any that scored low for want of a verdict."""
    return [
        index
        for index, step in enumerate(row["steps"])
        if step["status"] in FAULTY and not is_undecided(StoredStep.of(step))
    ]


def finding_of(row: Row) -> Finding:
    """What the verdicts of a scored row come to."""
    return _finding(row, has_failed=bool(failed_steps(row)))


def _finding(row: Row, *, has_failed: bool) -> Finding:
    has_fault = row["first_uncorrected_error"] is not None
    if has_failed:
        faults = decided_faults(row) if has_fault else []
        stands = any(row["steps"][index]["status"] == Status.FAULT for index in faults)
        return Finding.FAULT if stands else Finding.FAILED
    if has_fault:
        return Finding.FAULT
    return Finding.NO_FAULT_FOUND if row["first_error"] is None else Finding.CORRECTED


@dataclass(slots=True)
class Summary:
    """Counts over the rows of a run."""

    traces: int = 0
    faulty: int = 0
    """Traces with a fault that was not corrected."""
    unfinished: int = 0
    """Of the rest, traces with a step that was too long to score."""
    failed: int = 0
    """Of the rest, traces with a step on which the scorer failed in another way."""
    corrected: int = 0
    """Of the rest, traces whose faults were all corrected."""
    unscored: int = 0
    """Traces with no fault found, and no score either."""
    bad_rows: int = 0
    steps: int = 0
    scored_steps: int = 0
    answers: int = 0
    """Traces that came with a reference answer."""
    blanks: int = 0
    """Bad rows that came with one, and have an empty solution."""
    right: int = 0
    right_through_fault: int = 0
    undecided: int = 0
    by_tool: Counter[str] = field(default_factory=Counter)
    """Faulty steps, corrected or not, for each tool that their evidence names."""
    by_rule: Counter[str] = field(default_factory=Counter)
    flawed_schemas: Counter[str] = field(default_factory=Counter)
    """Steps whose calls were not checked in full, for each reason."""
    saw_references: bool = False
    verdicts: VerdictCounts = field(default_factory=VerdictCounts)

    @property
    def no_fault_found(self) -> int:
        return self.traces - self.faulty - self.unfinished - self.failed - self.corrected

    def add(self, row: Row) -> None:
        if "error" in row:
            self.bad_rows += 1
            self.blanks += "correct" in (blank_row(row) or ())
            return
        has_failed = bool(failed_steps(row))
        scored_by, faulty = row.get("scored_by", {}), False
        self.traces += 1
        if has_failed or row["first_error"] is not None:
            faulty = self._add_finding(row, has_failed=has_failed) == Finding.FAULT
        elif row["score"] is None:
            self.unscored += 1
        self.steps += len(row["steps"])
        self.saw_references |= bool(scored_by.get("reads_references"))
        scorer, verdicts = scored_by.get("scorer", ""), self.verdicts
        scored = 0
        for step in row["steps"]:
            scored += step["score"] is not None
            if "schema" in step["reason"]:
                from misstep.scorers.checks.tools.calls import FLAWED_SCHEMA  # slow to import

                self.flawed_schemas.update(FLAWED_SCHEMA.findall(step["reason"]))
            if step["status"] in FAULTY:
                self.by_tool.update({e["tool"] for e in step["evidence"] if e.get("tool")})
                self.by_rule.update({e["rule"] for e in step["evidence"] if e.get("rule")})
        self.scored_steps += scored
        if has_failed:
            verdicts.add(scorer, map(StoredStep.of, row["steps"]))
        else:
            verdicts.add_sound(scorer, scored, len(row["steps"]) - scored)
        if "correct" in row:
            self.answers += 1
            self.right += row["correct"] is True
            self.right_through_fault += row["correct"] is True and faulty
            self.undecided += row["correct"] is None

    def _add_finding(self, row: Row, *, has_failed: bool) -> Finding:
        finding = _finding(row, has_failed=has_failed)
        if finding == Finding.FAULT:
            self.faulty += 1
        elif has_failed and any(step["abstention"] in UNFINISHED for step in row["steps"]):
            self.unfinished += 1
        elif finding == Finding.FAILED:
            self.failed += 1
        else:
            self.corrected += 1
        return finding
