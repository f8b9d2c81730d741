"""The `filter` job: scored rows in, and those that meet the conditions out as they were read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from misstep.core import Listener, StoredStep, UsageError, is_undecided, setting
from misstep.data.runner import (
    Row,
    check_outputs,
    expand_folders,
    group_key,
    is_standard_output,
    ungrouped,
)
from misstep.data.stored import read_scored, restore, write_originals
from misstep.scorers.jobs.config import FilterConfig
from misstep.scorers.jobs.summary import Finding, decided_faults, failed_steps, finding_of


@dataclass(slots=True)
class FilterCounts:
    traces: int = 0
    kept: int = 0
    bad_rows: int = 0
    """Rows that could not be scored, and so are never kept."""
    failed: int = 0
    """Rows with no fault found, but a step that the scorer failed on, which were not kept."""


class FilterJob:
    def __init__(self, config: FilterConfig, listener: Listener) -> None:
        self.config, self._listener = config, listener
        self._files = expand_folders([config.scored])
        check_outputs({setting("output"): config.output}, protected=self._files)

    def run(self) -> FilterCounts:
        counts, out = FilterCounts(), self.config.output
        kept = filter_rows(self._listener.tracking(read_scored(*self._files)), self.config, counts)
        if out is None:
            self._listener.keep(restore(kept))
        else:
            write_originals(kept, None if is_standard_output(out) else out)
        return counts


class _Candidate(NamedTuple):
    """A scored row, with what its verdicts come to."""

    row: Row
    has_fault: bool | None
    """None if none was found but the scorer failed on a step, which may hide one."""
    has_failed_steps: bool


def filter_rows(rows: Iterable[Row], config: FilterConfig, counts: FilterCounts) -> Iterator[Row]:
    """The scored rows to keep, in their order. `counts` is filled in as they are read."""
    bounds = (config.min_score, config.max_score, config.min_coverage)
    if not config.best and all(one is None for one in (config.faulty, config.correct, *bounds)):
        config = config.model_copy(update={"faulty": False})
    meeting = (one for one in _candidates(rows, config, counts) if _meets(one, config))
    for row in _best_per_problem(meeting) if config.best else (one.row for one in meeting):
        counts.kept += 1
        counts.failed -= bool(counts.failed) and finding_of(row) == Finding.FAILED
        yield row


def _candidates(
    rows: Iterable[Row], config: FilterConfig, counts: FilterCounts
) -> Iterator[_Candidate]:
    any_answer = False
    for row in rows:
        if "error" in row:
            counts.bad_rows += 1
            continue
        finding = finding_of(row)
        counts.traces += 1
        counts.failed += finding == Finding.FAILED
        any_answer |= "correct" in row
        has_fault = _has_fault(row, finding, config.count_corrected)
        yield _Candidate(row, has_fault, bool(failed_steps(row)))
    if config.correct is not None and counts.traces and not any_answer:
        raise UsageError(
            "cannot filter by correctness: no row was scored with a reference answer; "
            f"score again with {setting('answer_column')}"
        )


def _has_fault(row: Row, finding: Finding, count_corrected: bool) -> bool | None:
    if finding == Finding.FAILED:
        counts = count_corrected and row["first_error"] is not None
        return True if counts and decided_faults(row) else None
    return finding == Finding.FAULT or (count_corrected and finding == Finding.CORRECTED)


def _meets(candidate: _Candidate, config: FilterConfig) -> bool:
    row, has_fault, has_failed_steps = candidate
    score, low, high = row["score"], config.min_score, config.max_score
    return (
        (config.faulty is None or has_fault is config.faulty)
        and (config.correct is None or row.get("correct") is config.correct)
        and (low is None or (score is not None and score >= low and not has_failed_steps))
        and (high is None or (score is not None and score <= high and has_fault is not None))
        and (config.min_coverage is None or row["coverage"] >= config.min_coverage)
        and not (config.best and has_failed_steps and _has_no_verdict(row))
    )


def _has_no_verdict(row: Row) -> bool:
    """Whether the scorer broke down on the whole row, so that nothing shows it to be the best."""
    steps = list(map(StoredStep.of, row["steps"]))
    return any(s.failure for s in steps) and all(s.score is None or is_undecided(s) for s in steps)


def _rank(candidate: _Candidate) -> tuple[float, ...]:
    """The order among a problem's rows.

    Faults come before scores, since a mean can hide one, and abstaining must not pay.
    """
    row, has_fault, has_failed_steps = candidate
    score = -math.inf if row["score"] is None or has_failed_steps else row["score"]
    return has_fault is False, score, row["first_error"] is None, row["coverage"]


def _best_per_problem(candidates: Iterable[_Candidate]) -> Iterator[Row]:
    """The best row of each problem, in input order. The earlier row wins a tie.

    A running maximum needs no groups: memory holds one rank for each problem, and only a row that
    takes the lead waits on disk.
    """
    leaders: dict[str, tuple[tuple[float, ...], int]] = {}

    def leading() -> Iterator[tuple[int, Row]]:
        for number, candidate in enumerate(candidates):
            key, rank = group_key(candidate.row, number), _rank(candidate)
            if key not in leaders or rank > leaders[key][0]:
                leaders[key] = rank, number
                yield number, {"key": key, "number": number, "row": candidate.row}

    waiting = ungrouped(leading())
    return (one["row"] for one in waiting if leaders[one["key"]][1] == one["number"])
