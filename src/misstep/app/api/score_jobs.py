"""The functions of the jobs that find errors in many traces."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from misstep.app.api.job_results import RowsResult
from misstep.app.api.jobs import describe, job_function
from misstep.app.api.results import Result, result_of, to_frame
from misstep.core import STEP_WIDTH, Cost, counted, printable
from misstep.scorers.jobs import ScoreConfig, Summary

if TYPE_CHECKING:
    from misstep.scorers.jobs import ScoreJob

_NAME_WIDTH = 80
_MAX_COUNTED = 10
_RUN_TO_THE_END = ("output", "report", "resume", "ray", "shard_rows", "dry_run")


class Scores(RowsResult):
    """A finished run of `score_many` that wrote a file. It iterates over `Result`s."""

    summary: Summary

    def __iter__(self) -> Iterator[Result]:
        return map(result_of, super().__iter__())

    def to_frame(self) -> Any:
        return to_frame(self)

    def to_dict(self) -> dict[str, Any]:
        values = {one.name: getattr(self.summary, one.name) for one in fields(self.summary)}
        return {name: n for name, n in values.items() if isinstance(n, int)}

    def _blocks(self) -> list[str]:
        return _summary_lines(self.summary)


@job_function(ScoreConfig)
def score_to_files(job: "ScoreJob") -> Scores:
    """`score_many`, run to its end."""
    from misstep.scorers.jobs import score_files

    run = job.run
    summary = score_files(run, job.scorer, job.executor, _write_report)
    return Scores(summary=summary, bad_rows=summary.bad_rows, output=run.out, report=run.report)


def _write_report(runs: Mapping[str, Iterable[dict[str, Any]]], out: Path) -> None:
    from misstep.app.report.scored import write_report  # Jinja loads only for a report

    write_report(runs, out)


@overload
def score_many(
    rows_or_path: Any, scorer: Any = None, *, dry_run: Literal[True], **settings: Any
) -> Cost: ...
@overload
def score_many(
    rows_or_path: Any, scorer: Any = None, *, output: Any, **settings: Any
) -> Scores: ...
@overload
def score_many(rows_or_path: Any, scorer: Any = None, **settings: Any) -> Iterator[Result]: ...
def score_many(rows_or_path: Any, scorer: Any = None, **settings: Any) -> Any:
    """A result for each trace, in order and as they are scored: the rows of `misstep score`.

    A bad row comes in its place, as a result with an `error`. With `output` or `report` the job
    runs to its end first, and gives `Scores`.

    Raises:
        MisstepError: At the call, if a setting is wrong or the input cannot be read. Later, if the
            scorer fails; and after the last result, if it gave no verdict at all.
    """
    if any(settings.get(name) for name in _RUN_TO_THE_END):
        return score_to_files(rows_or_path, scorer=scorer, **settings)
    from misstep.app.api.stream import stream_results

    progress = settings.pop("progress", None)
    # The rows are read as they come, and so are in no file that the config could name.
    config = ScoreConfig(rows_or_path=(Path("-"),), scorer=scorer, **settings)
    return stream_results(rows_or_path, config, progress)


describe(score_many, ScoreConfig, score_many.__doc__ or "", positional=("rows_or_path", "scorer"))


def _most_common(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    shown = ", ".join(f"{printable(name, _NAME_WIDTH)} {n:,}" for name, n in ranked[:_MAX_COUNTED])
    rest = len(ranked) - _MAX_COUNTED
    return f"{shown}, and {rest:,} more" if rest > 0 else shown


def _summary_lines(summary: Summary) -> list[str]:
    unscored = f" ({summary.unscored:,} of them with no score)" if summary.unscored else ""
    unfinished = f", {summary.unfinished:,} too long to score" if summary.unfinished else ""
    failed = f", {summary.failed:,} that the scorer failed on" if summary.failed else ""
    lines = [
        f"{counted(summary.traces, 'trace')}: {summary.faulty:,} with a fault, "
        f"{summary.corrected:,} corrected, {summary.no_fault_found:,} with no fault found{unscored}"
        f"{unfinished}{failed}"
    ]
    if summary.steps:
        lines.append(
            f"Coverage: {summary.scored_steps / summary.steps:.0%} "
            f"({summary.scored_steps:,} of {counted(summary.steps, 'step')} scored)"
        )
    for word, counts in (("tool", summary.by_tool), ("rule", summary.by_rule)):
        if counts:
            lines.append(f"Faults by {word}: {_most_common(counts)}")
    for reason, steps in summary.flawed_schemas.most_common(_MAX_COUNTED):
        lines.append(f"In {counted(steps, 'step')}, {printable(reason, 2 * STEP_WIDTH)}")
    if summary.saw_references:
        lines.append("The scorer saw the reference answers and gold traces")
    if answers := summary.answers + summary.blanks:
        undecided = f"; {summary.undecided:,} undecided" if summary.undecided else ""
        empty = f"; {summary.blanks:,} empty" if summary.blanks else ""
        lines.append(
            f"Right answers: {summary.right:,} of {answers:,}, "
            f"{summary.right_through_fault:,} of them reached through a faulty step"
            f"{undecided}{empty}"
        )
    if summary.bad_rows:
        lines.append(f"{counted(summary.bad_rows, 'bad row')} could not be scored")
    return lines
