"""`misstep filter`."""

from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.terminal import Terminal
from misstep.core.printable import counted
from misstep.data.runner.paths import (
    STANDARD_STREAM,
    check_outputs,
    expand_folders,
    is_standard_output,
)


def filter_scored(
    scored: options.Scored,
    out: options.RowsOutput = None,
    faulty: Annotated[
        bool | None,
        typer.Option("--faulty/--no-fault", help="Keep rows with, or without, a fault."),
    ] = None,
    count_corrected: Annotated[
        bool, typer.Option("--count-corrected", help="Count a corrected fault as a fault.")
    ] = False,
    correct: Annotated[
        bool | None,
        typer.Option("--correct/--incorrect", help="Keep rows with a right, or wrong, answer."),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="Keep rows that score at least S.")
    ] = None,
    max_score: Annotated[
        float | None, typer.Option(metavar="S", help="Keep rows that score at most S.")
    ] = None,
    min_coverage: Annotated[
        float | None,
        typer.Option(metavar="C", help="Keep rows with at least this share of steps scored."),
    ] = None,
    best: Annotated[
        bool, typer.Option("--best", help="Of the rows left, keep the best for each problem.")
    ] = False,
) -> None:
    """Write the rows to keep, in their original layout.

    A row must meet every condition. With none given, it must have no uncorrected fault.

    Example: misstep filter scored.jsonl --no-fault --correct -o clean.jsonl
    """
    file = None if out is None or is_standard_output(out) else out
    terminal = Terminal(stdout_has_data=file is None, writes_files=file is not None)
    with terminal.guarding():
        from misstep.data.stored.scored import read_scored
        from misstep.data.stored.source import write_originals
        from misstep.scorers.jobs.filter import Conditions, FilterCounts, filter_rows

        conditions = Conditions(
            faulty=faulty,
            count_corrected=count_corrected,
            correct=correct,
            min_score=min_score,
            max_score=max_score,
            min_coverage=min_coverage,
            best=best,
        )
        files = expand_folders([scored])
        check_outputs({"-o": file or STANDARD_STREAM}, protected=files)
        counts = FilterCounts()
        write_originals(
            filter_rows(terminal.tracking(read_scored(*files)), conditions, counts), file
        )
        terminal.end_progress()
        apart = [
            *[counted(counts.bad_rows, "bad row")] * bool(counts.bad_rows),
            *[f"{counts.failed:,} that the scorer failed on"] * bool(counts.failed),
        ]
        left_out = f"; left out {' and '.join(apart)}" if apart else ""
        terminal.say(f"Kept {counts.kept:,} of {counted(counts.traces, 'trace')}{left_out}")
        if file is not None:
            terminal.say(f"Wrote {file}")
