"""The configs of the jobs that test a reward."""

from typing import TYPE_CHECKING, Annotated, Any

from misstep.core.config import CostOptions, JobConfig, LimitEach, Option
from misstep.core.events import Listener
from misstep.data.options import Labelled, ReadingOptions
from misstep.scorers.options import STEP_SCORES_ONLY, ScoringOptions

if TYPE_CHECKING:
    from misstep.evaluation.job import EvaluationJob


class EvaluateConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    without = STEP_SCORES_ONLY

    data: Labelled
    compare: Annotated[
        tuple[Any, ...],
        Option(
            "Another scorer, or several, to put beside {scorer}, with paired intervals.", "SPEC"
        ),
    ] = ()
    limit: LimitEach = None

    def build(self, listener: Listener) -> "EvaluationJob":
        from misstep.evaluation.job import EvaluationJob

        scorers = [self.load_scorer(), *map(self.load_other, self.compare)]
        return EvaluationJob(self.data, scorers, self.read_options(), self.limit, listener)
