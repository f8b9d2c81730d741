"""`misstep credit`."""

from misstep.app.api.credit_jobs import assign_credit
from misstep.app.cli.command import JobCommand


class CreditCommand(JobCommand):
    """Add an advantage for every step, comparing the traces of each problem.

    By default a step gets its trace's outcome less the problem's mean, and a fault gets less.

    Example: misstep credit scored.jsonl --method grpo-process -o credited.jsonl
    """

    function = assign_credit
    prints_rows = True
