"""`misstep evaluate`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from misstep.cli import options
from misstep.cli.groups import STEP_SCORES_ONLY, Reading, Scoring, grouped
from misstep.cli.spending import accounting, say_likely, say_spent
from misstep.cli.terminal import BAD_ROWS, Terminal


@grouped(without=STEP_SCORES_ONLY)
def evaluate(
    *,
    files: options.LabelledFiles,
    compared: Annotated[
        list[str] | None,
        typer.Option(
            "--compare",
            metavar="SPEC",
            help="Another scorer to put beside --scorer, with paired intervals. "
            "Repeat it for several.",
        ),
    ] = None,
    as_json: options.AsJson = False,
    limit: options.LimitEach = None,
    scoring: Scoring,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: Reading,
) -> None:
    """Compare a scorer's verdicts with step labels.

    Example: misstep evaluate labelled.jsonl --scorer file:prm.jsonl --scorer checks
    """
    terminal = Terminal(stdout_has_data=as_json)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.evaluation.job import EvaluationJob

        read_options = reading.checked()
        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            others = [Scoring([spec], run_code=scoring.run_code) for spec in compared or ()]
            recipes = [one.recipe() for one in (scoring, *others)]
            job = EvaluationJob(files, recipes, read_options, limit, terminal.warn)
            if dry_run:
                say_likely(terminal, job.likely_cost())
                return
            measured = job.run(terminal.advance)
        terminal.present(measured.as_json, lambda _: measured.as_table(), as_json=as_json)
        say_spent(terminal, meter)
    if measured.has_bad_rows:
        raise typer.Exit(BAD_ROWS)
