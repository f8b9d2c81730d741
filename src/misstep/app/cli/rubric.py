"""`misstep rubric`."""

from misstep.app.api.file_jobs import rubric
from misstep.app.cli.command import JobCommand


class RubricCommand(JobCommand):
    """Have a model draft a checklist for each problem, for --scorer rubric:FILE.

    Example: misstep rubric problems.jsonl --model MODEL,url=http://127.0.0.1:8000 -o rubric.toml
    """

    function = rubric
