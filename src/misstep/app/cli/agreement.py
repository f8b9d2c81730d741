"""`misstep agreement`."""

from misstep.app.api.evaluation_jobs import agreement
from misstep.app.cli.command import JSON, JobCommand


class AgreementCommand(JobCommand):
    """Measure how far label files, or the annotators in a store, agree.

    Example: misstep agreement people.jsonl judge.jsonl
    """

    function = agreement
    switches = JSON
