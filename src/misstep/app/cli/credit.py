"""The commands `credit` and `pairs`."""

from misstep.app.api.credit_jobs import assign_credit, pairs
from misstep.app.cli.command import JobCommand


class CreditCommand(JobCommand):
    """Add an advantage for every step, comparing the traces of each problem.

    By default a step gets its trace's outcome less the problem's mean, and a fault gets less.

    Example: misstep credit scored.jsonl --method grpo-process -o credited.jsonl
    """

    function = assign_credit
    prints_rows = True


class PairsCommand(JobCommand):
    """Write preference pairs in TRL's layout: prompt, chosen and rejected.

    Example: misstep pairs scored.jsonl -o pairs.jsonl
    """

    function = pairs
    prints_rows = True
