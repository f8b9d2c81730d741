"""The configs of the jobs that find errors."""

from typing import TYPE_CHECKING

from misstep.core.config import CostOptions, JobConfig, Limit
from misstep.core.events import Listener
from misstep.data.options import ReadingOptions, Report, RunOptions, Traces
from misstep.scorers.options import ScoringOptions

if TYPE_CHECKING:
    from misstep.scorers.jobs.score import ScoreJob


class ScoreConfig(JobConfig, RunOptions, ScoringOptions, CostOptions, ReadingOptions):
    rows_or_path: Traces
    report: Report = None
    limit: Limit = None

    def build(self, listener: Listener) -> "ScoreJob":
        from misstep.scorers.jobs.score import ScoreJob

        return ScoreJob(self, listener)
