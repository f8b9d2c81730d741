"""`misstep agreement`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from misstep.cli import options
from misstep.cli.groups import Reading, grouped
from misstep.cli.terminal import BAD_ROWS, Terminal
from misstep.runs.paths import expand_folders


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
    reading: Reading,
) -> None:
    """Measure how far label files, or the annotators in a store, agree.

    Example: misstep agreement people.jsonl judge.jsonl
    """
    terminal = Terminal(stdout_has_data=as_json)
    with terminal.guarding():
        from misstep.agreement.measuring import measure
        from misstep.agreement.raters import read_raters
        from misstep.agreement.table import agreement_table

        raters = read_raters(expand_folders(files), reading.checked(), terminal.warn)
        result = measure(raters)
        if as_json:
            print(json.dumps(result, indent=2))
        else:
            terminal.show(agreement_table(result))
    if any(rater.left_out["bad"] for rater in raters):
        raise typer.Exit(BAD_ROWS)
