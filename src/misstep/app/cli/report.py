"""`misstep report`."""

from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.terminal import Terminal
from misstep.core.errors import UsageError
from misstep.data.runner.paths import (
    check_outputs,
    distinct_names,
    expand_folders,
    is_standard_output,
)


def report(
    results: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULTS",
            help="Files from `misstep score` or `misstep search`, one for each run, or folders.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            "--report",
            metavar="R.html",
            parser=options.file_name,
            callback=options.page_name,
            help="Write the HTML report here.",
        ),
    ] = Path("report.html"),
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Compare scored rows by this column of the input."),
    ] = None,
) -> None:
    """Draw the HTML report from scored or search files, and compare runs.

    Example: misstep report base.jsonl tuned.jsonl -o compare.html
    """
    terminal = Terminal(writes_files=True)
    with terminal.guarding():
        from misstep.app.report.job import open_sources
        from misstep.app.report.scored import write_report

        if is_standard_output(out):
            raise UsageError("the report needs a file, such as -o report.html")
        files = expand_folders(results)
        check_outputs({"-o": out}, protected=files)
        sources = open_sources(dict(zip(distinct_names(files), files, strict=True)))
        rows = {name: terminal.tracking(each) for name, each in sources.rows.items()}
        if not sources.are_searches:
            write_report(rows, out, by=by)
        elif by is not None:
            raise UsageError("--by groups scored rows; searches are compared file by file")
        else:
            from misstep.app.report.search import write_search_report
            from misstep.app.tables.searches import comparison_table

            comparison = write_search_report(rows, out)
            terminal.end_progress()
            terminal.show(comparison_table(comparison))
        terminal.end_progress()
        terminal.say(f"Wrote {out}")
