"""`misstep evaluate`."""

from misstep.app.api.evaluation_jobs import evaluate
from misstep.app.cli.command import JSON, JobCommand


class EvaluateCommand(JobCommand):
    """Compare a scorer's verdicts with step labels.

    Example: misstep evaluate labelled.jsonl --scorer file:prm.jsonl --scorer checks
    """

    function = evaluate
    switches = JSON
