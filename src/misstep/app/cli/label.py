"""`misstep label`."""

from misstep.app.api.label_jobs import label
from misstep.app.cli.command import JobCommand


class LabelCommand(JobCommand):
    """Make step labels, in TRL's stepwise layout: prompt, completions and labels.

    Without -o, the rows go to stdout.

    Example: misstep label solutions.jsonl --method rollouts --policy MODEL -n 8 -o labels.jsonl
    """

    function = label
    prints_rows = True
