"""`misstep select`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.errors import UsageError
from misstep.core.printable import counted, printable
from misstep.data.runner.paths import is_standard_output

_CHOICES_SHOWN = 20
_WIDTH = 60


@grouped(without=("label_column",))
def select(
    *,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="POOLS", help="Files with several solutions a problem, folders, or - for stdin."
        ),
    ],
    as_json: options.AsJson = False,
    out: Annotated[
        Path | None,
        options.output("OUT", "Write each problem's chosen solution here, or - for stdout."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How the solution for -o is chosen: majority, best-of-n, weighted (the default), "
            "or compare (the default with --judge).",
        ),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(
            "--judge",
            metavar="MODEL",
            help="Also choose with a judge that compares solutions. Options follow after commas: "
            "url=, style=reason|rubric|principles, tournament=knockout|elo|together, votes=.",
        ),
    ] = None,
    limit: options.LimitProblems = None,
    resume: options.Resume = False,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
    outcome_column: options.OutcomeColumn = None,
) -> None:
    """Choose among existing solutions, and show what each rule gains over majority vote.

    Example: misstep select pools.jsonl --scorer prm:my-prm -o chosen.jsonl
    """
    to_stdout = out is not None and is_standard_output(out)
    terminal = Terminal(stdout_has_data=to_stdout or as_json, writes_files=out is not None)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.tables.selection import selection_table
        from misstep.data.runner.run import Run
        from misstep.search.selection import SelectionJob, likely_selection_cost, select_files
        from misstep.search.stored_scores import earlier_recipe
        from misstep.search.tournaments import load_comparer

        if to_stdout and as_json:
            raise UsageError("--json and -o - both write to standard output; give -o a file")
        read_options = reading.checked()
        out = Path("-") if to_stdout else out
        run = Run(inputs, options=read_options, out=out, limit=limit, resume=resume)
        with redirect_stdout(sys.stderr):
            is_named = scoring.scorers or scoring.ensemble
            recipe = scoring.recipe(None if is_named else earlier_recipe(run.files))
        comparer = None if compare is None else load_comparer(compare)
        job = SelectionJob(recipe, method=method, comparer=comparer, outcome_column=outcome_column)
        if dry_run:
            say_likely(terminal, likely_selection_cost(run, job, terminal.warn))
            return
        choices = _Choices(terminal, lists=out is None and not as_json)
        selection = select_files(run, job, choices.add)
        choices.finish()
        if as_json:
            print(json.dumps(selection.to_json(), indent=2))
        else:
            terminal.show(selection_table(selection.to_json()))
        say_spent(terminal, meter)
        if out is not None and not to_stdout:
            terminal.say(f"Wrote {out} (chosen by {job.selected_by['method']})")
    if selection.has_bad_rows:
        raise typer.Exit(BAD_ROWS)


class _Choices:
    """Reports bad rows. Where there is no reference and no file, the choices are the result."""

    def __init__(self, terminal: Terminal, *, lists: bool) -> None:
        self._terminal, self._lists, self._listed = terminal, lists, 0

    def add(self, row: dict[str, Any]) -> None:
        self._terminal.advance()
        for message in [row["error"]] if "error" in row else row["bad_solutions"]:
            self._terminal.warn(message)
        if not self._lists or "error" in row or "correct" in row:
            return
        self._listed += 1
        if self._listed <= _CHOICES_SHOWN:
            answer = "no answer" if row["answer"] is None else printable(row["answer"], _WIDTH)
            name = printable(str(row["solution_id"]), _WIDTH)
            self._terminal.say((name, "bold"), f"  {answer}  ({row['agreement']:.0%} agree)")

    def finish(self) -> None:
        self._terminal.end_progress()
        if (rest := self._listed - _CHOICES_SHOWN) > 0:
            self._terminal.say((f"... and {counted(rest, 'more problem')}; -o writes all", "dim"))
        if self._listed:
            self._terminal.say()
