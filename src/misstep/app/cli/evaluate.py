"""`misstep evaluate`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import STEP_SCORES_ONLY, ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, Terminal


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
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Compare a scorer's verdicts with step labels.

    Example: misstep evaluate labelled.jsonl --scorer file:prm.jsonl --scorer checks
    """
    terminal = Terminal(stdout_has_data=as_json)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.tables.comparison import comparison_table
        from misstep.app.tables.evaluation import evaluation_table
        from misstep.evaluation.job import EvaluationJob

        read_options = reading.checked()
        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            others = [ScoringFlags([spec], run_code=scoring.run_code) for spec in compared or ()]
            recipes = [one.recipe() for one in (scoring, *others)]
            job = EvaluationJob(files, recipes, read_options, limit, terminal.warn)
            if dry_run:
                say_likely(terminal, job.likely_cost())
                return
            measured = job.run(terminal.advance)
        one = measured.evaluation
        as_table = comparison_table if one is None else lambda _: evaluation_table(one)
        terminal.present(measured.as_json, as_table, as_json=as_json)
        say_spent(terminal, meter)
    if measured.has_bad_rows:
        raise typer.Exit(BAD_ROWS)
