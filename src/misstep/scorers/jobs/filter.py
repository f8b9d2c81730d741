"""Choosing which scored rows to keep."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from misstep.core.errors import UsageError
from misstep.core.failures import StoredStep, is_undecided
from misstep.data.runner.groups import group_by, in_order
from misstep.data.runner.sinks import Row
from misstep.scorers.jobs.summary import Finding, decided_faults, failed_steps, finding_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Conditions:
    """A row is kept if it meets them all. With none set, it must have no uncorrected fault."""

    faulty: bool | None = None
    count_corrected: bool = False
    """Whether a fault that the trace went on to correct still counts as a fault."""
    correct: bool | None = None
    min_score: float | None = None
    max_score: float | None = None
    min_coverage: float | None = None
    best: bool = False
    """Keep only the best of each problem's rows that meet the other conditions."""

    def __post_init__(self) -> None:
        low, high, coverage = self.min_score, self.max_score, self.min_coverage
        if any(bound is not None and math.isnan(bound) for bound in (low, high)):
            raise UsageError("--min-score and --max-score must be numbers")
        if low is not None and high is not None and low > high:
            raise UsageError(f"--min-score {low:g} is above --max-score {high:g}")
        if coverage is not None and not 0 <= coverage <= 1:
            raise UsageError(f"--min-coverage is a share from 0 to 1, not {coverage:g}")

    def has_fault(self, row: Row) -> bool | None:
        """None if none was found but the scorer failed on a step, which may hide one."""
        finding = finding_of(row)
        if finding == Finding.FAILED:
            counts = self.count_corrected and row["first_error"] is not None
            return True if counts and decided_faults(row) else None
        return finding == Finding.FAULT or (self.count_corrected and finding == Finding.CORRECTED)

    def met_by(self, row: Row) -> bool:
        score = row["score"]
        return (
            (self.faulty is None or self.has_fault(row) is self.faulty)
            and (self.correct is None or row.get("correct") is self.correct)
            and (self.min_score is None or (score is not None and score >= self.min_score))
            and (self.min_score is None or not failed_steps(row))
            and (self.max_score is None or (score is not None and score <= self.max_score))
            and (self.max_score is None or self.has_fault(row) is not None)
            and (self.min_coverage is None or row["coverage"] >= self.min_coverage)
            and not (self.best and _has_no_verdict(row))
        )

    def rank(self, row: Row) -> tuple[float, ...]:
        """Faults come before scores, since a mean can hide one; and abstaining must not pay."""
        score = -math.inf if row["score"] is None or failed_steps(row) else row["score"]
        return self.has_fault(row) is False, score, row["first_error"] is None, row["coverage"]


def _has_no_verdict(row: Row) -> bool:
    """Whether its scorer broke down on all of it. Nothing then shows that it is the best."""
    steps = list(map(StoredStep.of, row["steps"]))
    return any(s.failure for s in steps) and all(s.score is None or is_undecided(s) for s in steps)


@dataclass(slots=True)
class FilterCounts:
    traces: int = 0
    kept: int = 0
    bad_rows: int = 0
    """Rows that could not be scored, and so are never kept."""
    failed: int = 0
    """Rows with no fault found, but a step that the scorer failed on, which were not kept."""


def filter_rows(rows: Iterable[Row], conditions: Conditions, counts: FilterCounts) -> Iterator[Row]:
    """The rows to keep, in their order. `counts` is filled in as they are read."""
    if replace(conditions, count_corrected=False) == Conditions():
        conditions = replace(conditions, faulty=False)
    kept = _meeting(rows, conditions, counts)
    for row in _best_per_problem(kept, conditions) if conditions.best else kept:
        counts.kept += 1
        counts.failed -= finding_of(row) == Finding.FAILED
        yield row


def _meeting(rows: Iterable[Row], conditions: Conditions, counts: FilterCounts) -> Iterator[Row]:
    any_answer = False
    for row in rows:
        if "error" in row:
            counts.bad_rows += 1
            continue
        counts.traces += 1
        counts.failed += finding_of(row) == Finding.FAILED
        any_answer |= "correct" in row
        if conditions.met_by(row):
            yield row
    if conditions.correct is not None and counts.traces and not any_answer:
        raise UsageError(
            "cannot filter by correctness: no row was scored with a reference answer; "
            "score again with --answer-column"
        )


def _best_per_problem(rows: Iterable[Row], conditions: Conditions) -> Iterator[Row]:
    """The earlier row wins a tie."""
    with group_by(rows) as groups:
        best = (max(group.members, key=lambda one: conditions.rank(one[1])) for group in groups)
        yield from in_order(best)
