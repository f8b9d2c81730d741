"""The configs of the jobs that find errors."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from misstep.core import (
    CostOptions,
    JobConfig,
    Limit,
    LimitProblems,
    Listener,
    Option,
    UsageError,
    setting,
)
from misstep.data import (
    Problems,
    ReadingOptions,
    Report,
    RowsOutput,
    RunOptions,
    Scored,
    Traces,
    output_option,
)
from misstep.scorers.options import ScoringOptions

if TYPE_CHECKING:
    from misstep.scorers.jobs.filter import FilterJob
    from misstep.scorers.jobs.rubric import RubricJob
    from misstep.scorers.jobs.score import ScoreJob


class ScoreConfig(JobConfig, RunOptions, ScoringOptions, CostOptions, ReadingOptions):
    rows_or_path: Traces
    report: Report = None
    limit: Limit = None

    def build(self, listener: Listener) -> "ScoreJob":
        from misstep.scorers.jobs.score import ScoreJob

        return ScoreJob(self, listener)


class FilterConfig(JobConfig):
    """A row is kept if it meets every condition. With none, it must have no uncorrected fault."""

    scored: Scored
    output: RowsOutput = None
    faulty: Annotated[
        bool | None, Option("Keep only rows with an uncorrected fault, or only rows without one.")
    ] = None
    count_corrected: Annotated[bool, Option("Count a corrected fault as a fault.")] = False
    correct: Annotated[
        bool | None, Option("Keep only rows with a right answer, or only rows with a wrong one.")
    ] = None
    min_score: Annotated[float | None, Option("Keep rows that score at least this.", "S")] = None
    max_score: Annotated[float | None, Option("Keep rows that score at most this.", "S")] = None
    min_coverage: Annotated[
        float | None, Option("Keep rows with at least this share of steps scored, 0 to 1.", "C")
    ] = None
    best: Annotated[bool, Option("Of the rows left, keep the best for each problem.")] = False

    def check(self) -> None:
        super().check()
        low, high, coverage = self.min_score, self.max_score, self.min_coverage
        if any(bound is not None and math.isnan(bound) for bound in (low, high)):
            raise UsageError(f"{setting('min_score')} and {setting('max_score')} must be numbers")
        if low is not None and high is not None and low > high:
            raise UsageError(
                f"{setting('min_score')} {low:g} is above {setting('max_score')} {high:g}"
            )
        if coverage is not None and not 0 <= coverage <= 1:
            raise UsageError(f"{setting('min_coverage')} is a share from 0 to 1, not {coverage:g}")

    def build(self, listener: Listener) -> "FilterJob":
        from misstep.scorers.jobs.filter import FilterJob

        return FilterJob(self, listener)


class RubricConfig(JobConfig, CostOptions, ReadingOptions):
    without = (
        *("solution_column", "answer_column", "id_column", "label_column"),
        *("split", "min_step_chars"),
    )

    problems: Problems
    model: Annotated[
        str,
        Option("The model that drafts. Options follow after commas, as in MODEL,url=URL.", "MODEL"),
    ]
    output: Annotated[Path, output_option("RUBRIC.toml", "Write the rubric here.")]
    limit: LimitProblems = None
    resume: Annotated[bool, Option("Go on from the drafts of a broken run.")] = False

    def build(self, listener: Listener) -> "RubricJob":
        from misstep.scorers.jobs.rubric import RubricJob

        return RubricJob(self, listener)
