"""`misstep evaluate`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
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
    if compared:
        with terminal.guarding(), accounting(budget) as meter:
            from misstep.evaluation.comparison import compare
            from misstep.evaluation.comparison_table import comparison_table
            from misstep.evaluation.pooled import read_pool

            with redirect_stdout(sys.stderr):
                others = [Scoring([spec], run_code=scoring.run_code) for spec in compared]
                recipes = [one.recipe() for one in (scoring, *others)]
                pool = read_pool(files, recipes, reading.checked(), limit, terminal.warn)
                if dry_run:
                    say_likely(terminal, pool.likely_cost(recipes))
                    return
                result = compare(pool, recipes, terminal.advance)
            terminal.present(result, comparison_table, as_json=as_json)
            say_spent(terminal, meter)
        raise typer.Exit(BAD_ROWS if pool.left_out.counts["bad"] else 0)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.evaluation import evaluate_files, evaluation_table, likely_evaluation_cost

        read_options = reading.checked()
        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            # No figure here uses a trace's score, so a recipe's weights cannot fall short.
            recipe = replace(scoring, aggregate="mean").recipe()
            if dry_run:
                cost = likely_evaluation_cost(
                    files, recipe, options=read_options, limit=limit, on_problem=terminal.warn
                )
                say_likely(terminal, cost)
                return
            evaluation = evaluate_files(
                files,
                recipe,
                options=read_options,
                limit=limit,
                on_problem=terminal.warn,
                on_progress=terminal.advance,
            )
        terminal.end_progress()
        if as_json:
            print(json.dumps(evaluation.to_json(), indent=2))
        else:
            terminal.show(evaluation_table(evaluation))
        say_spent(terminal, meter)
    if evaluation.has_bad_rows:
        raise typer.Exit(BAD_ROWS)
