"""`misstep filter`."""

from typing import Any

from misstep.app.api.file_jobs import filter_scored
from misstep.app.cli.command import JobCommand


class FilterCommand(JobCommand):
    """Write the rows to keep, in their original layout.

    A row must meet every condition. With none given, it must have no uncorrected fault.

    Example: misstep filter scored.jsonl --no-fault --correct -o clean.jsonl
    """

    function = filter_scored
    flags = {"faulty": ("--faulty/--no-fault",), "correct": ("--correct/--incorrect",)}
    prints_rows = True

    def exit_status(self, result: Any) -> int:
        return 0  # the run that scored the file has reported its bad rows
