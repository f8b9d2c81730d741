"""The commands `filter`, `report` and `rubric`."""

from pathlib import Path
from typing import Any

from misstep.app.api.file_jobs import draw_report, filter_scored, rubric
from misstep.app.cli.command import JobCommand
from misstep.app.report.job import ReportConfig, Runs
from misstep.core import Config
from misstep.data import Report as ReportFile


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


class RubricCommand(JobCommand):
    """Have a model draft a checklist for each problem, for --scorer rubric:FILE.

    Example: misstep rubric problems.jsonl --model MODEL,url=http://127.0.0.1:8000 -o rubric.toml
    """

    function = rubric
