"""`misstep pairs`."""

from misstep.app.api.credit_jobs import pairs
from misstep.app.cli.command import JobCommand


class PairsCommand(JobCommand):
    """Write preference pairs in TRL's layout: prompt, chosen and rejected.

    Example: misstep pairs scored.jsonl -o pairs.jsonl
    """

    function = pairs
    prints_rows = True
