"""`misstep agreement`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.groups import ReadingFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.data.runner.paths import expand_folders


@grouped(without=("answer_column",))
def agreement(
    *,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="LABELLED",
            help="Two or more label files, a folder of them, or a store of `misstep annotate`.",
        ),
    ],
    as_json: options.AsJson = False,
    reading: ReadingFlags,
) -> None:
    """Measure how far label files, or the annotators in a store, agree.

    Example: misstep agreement people.jsonl judge.jsonl
    """
    terminal = Terminal(stdout_has_data=as_json)
    with terminal.guarding():
        from misstep.app.tables.agreement import agreement_table
        from misstep.evaluation.agreement import measure
        from misstep.evaluation.raters import read_raters

        raters = read_raters(expand_folders(files), reading.checked(), terminal.warn)
        result = measure(raters)
        if as_json:
            print(json.dumps(result, indent=2))
        else:
            terminal.show(agreement_table(result))
    if any(rater.left_out["bad"] for rater in raters):
        raise typer.Exit(BAD_ROWS)
