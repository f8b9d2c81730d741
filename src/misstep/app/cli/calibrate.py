"""`misstep calibrate`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import STEP_SCORES_ONLY, ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.data.runner.paths import check_files, expand_folders


@grouped(without=(*STEP_SCORES_ONLY, "rules", "threshold"))
def calibrate(
    *,
    files: options.LabelledFiles,
    out: Annotated[
        Path | None,
        options.output("RECIPE.toml", "Write the recipe here."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="How scores become chances: temperature, platt, isotonic, or auto for the best.",
        ),
    ] = "auto",
    as_json: options.AsJson = False,
    report: options.Report = None,
    limit: options.LimitEach = None,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Turn a scorer's numbers into chances, and fit its threshold.

    Example: misstep calibrate labelled.jsonl --scorer prm:my-prm -o calibrated.toml
    """
    terminal = Terminal(stdout_has_data=as_json, writes_files=bool(out or report))
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.tables.calibration import calibration_table, write_report
        from misstep.evaluation import calibration
        from misstep.evaluation.calibration import LearnedEnsemble
        from misstep.evaluation.comparison import read_pool
        from misstep.scorers.recipe import check_recipe_name, write_recipe
        from misstep.scorers.specs import LEARNED, load_parts

        calibration.check_method(method)
        check_recipe_name(out)
        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            learned = None
            if scoring.ensemble == LEARNED:
                learned = LearnedEnsemble(*load_parts(scoring.scorers or (), scoring.run_code))
            recipe = learned.weighing() if learned else scoring.recipe()
            check_files({"-o": out, "--report": report}, [*expand_folders(files), *recipe.files])
            pool = read_pool(files, [recipe], reading.checked(), limit, terminal.warn)
            calibration.check_labels(pool)
            if dry_run:
                say_likely(terminal, pool.likely_cost([recipe]))
                return
            found = calibration.calibrate(pool, learned or recipe, method, terminal.advance)
        if out:
            write_recipe(found.scorer, found.settings, out)
        if report:
            write_report(found.result, report)
        terminal.present(found.result, calibration_table, as_json=as_json)
        say_spent(terminal, meter)
        terminal.say_written(out, report)
    if pool.left_out.counts["bad"]:
        raise typer.Exit(BAD_ROWS)
