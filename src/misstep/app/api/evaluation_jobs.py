"""The functions of the jobs that test a reward."""

from typing import TYPE_CHECKING, Any

from misstep.app.api.job_results import Block, JobResult
from misstep.app.api.jobs import job_function
from misstep.evaluation.config import EvaluateConfig

if TYPE_CHECKING:
    from misstep.evaluation.job import EvaluationJob, Measured


class EvaluationResult(JobResult):
    """How well a scorer's verdicts match step labels."""

    _measured: "Measured"

    def to_dict(self) -> dict[str, Any]:
        return self._measured.as_json

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.comparison import comparison_table
        from misstep.app.tables.evaluation import evaluation_table

        one = self._measured.evaluation
        return [comparison_table(self.to_dict()) if one is None else evaluation_table(one)]


@job_function(EvaluateConfig)
def evaluate(job: "EvaluationJob") -> EvaluationResult:
    """Compare a scorer's verdicts with step labels, beside trivial baselines."""
    measured = job.run()
    return EvaluationResult(_measured=measured, bad_rows=measured.bad_rows)
