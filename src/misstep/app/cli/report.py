"""`misstep report`."""

from pathlib import Path
from typing import Any

from misstep.app.api.file_jobs import draw_report
from misstep.app.cli.command import JobCommand
from misstep.app.report.job import ReportConfig, Runs
from misstep.core.config import Config
from misstep.data.options import Report as ReportFile


class _ToFile(ReportConfig):
    results: Runs
    output: ReportFile = Path("report.html")


class ReportCommand(JobCommand):
    """Draw the HTML report from scored or search files, and compare runs.

    Example: misstep report base.jsonl tuned.jsonl -o compare.html
    """

    function = draw_report
    has_default_output = True
    flags = {"output": ("-o", "--output", "--report")}

    @classmethod
    def config_type(cls) -> type[Config]:
        return _ToFile

    def exit_status(self, result: Any) -> int:
        return 0  # the runs that wrote the files have reported their bad rows
