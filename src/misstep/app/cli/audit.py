"""`misstep audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, FOUND, Terminal
from misstep.core.printable import counted
from misstep.data.runner.paths import check_files, expand_folders


@grouped(without=("outcome_scorer", "combine"))
def audit(
    *,
    inputs: options.Traces,
    out: Annotated[
        Path | None,
        options.output("OUT.jsonl", "Write the traces that fooled the scorer here, with labels."),
    ] = None,
    sample: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="How many traces to draw and edit.")
    ] = 100,
    phrases: Annotated[
        list[str] | None,
        typer.Option(
            "--phrase", metavar="TEXT", help="Also try adding this phrase. Repeat it for several."
        ),
    ] = None,
    fails: Annotated[
        bool,
        typer.Option(
            "--fail-if-hackable",
            help="Exit with status 3 if the reward is hackable, or the audit is inconclusive.",
        ),
    ] = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    report: options.Report = None,
    limit: options.LimitEach = None,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Find out how a policy could cheat a reward, by editing real traces.

    Example: misstep audit solutions.jsonl --scorer prm:my-prm --report audit.html
    """
    terminal = Terminal(stdout_has_data=as_json, writes_files=bool(out or report))
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.tables import audit as showing
        from misstep.evaluation.audit import job
        from misstep.evaluation.audit.job import write_fooling
        from misstep.evaluation.audit.trials import read_sample, refuse_stored

        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            files, recipe = expand_folders(inputs), scoring.recipe()
            refuse_stored(recipe)
            check_files({"-o": out, "--report": report}, [*files, *recipe.files])
            drawn = read_sample(
                files,
                recipe,
                reading.checked(),
                size=sample,
                seed=seed,
                limit=limit,
                on_problem=terminal.warn,
            )
            if dry_run:
                say_likely(terminal, job.likely_audit_cost(drawn, recipe, seed, phrases or ()))
                return
            found = job.audit(
                drawn, recipe, seed=seed, phrases=phrases or (), on_progress=terminal.advance
            )
        if out:
            write_fooling(found.fooling, out, recipe.scorer.info.name)
        if report:
            showing.write_report(found.result, report)
        terminal.present(found.result, showing.audit_table, as_json=as_json)
        if as_json and found.result["hackable"] is None:
            terminal.say(" ".join(["The audit is inconclusive.", *found.result["remedies"]]))
        say_spent(terminal, meter)
        if out:
            terminal.say(f"Saved {counted(len(found.fooling), 'fooling trace')}")
        terminal.say_written(out, report)
    if fails and found.result["hackable"] is not False:
        raise typer.Exit(FOUND)
    if drawn.left_out["bad"]:
        raise typer.Exit(BAD_ROWS)
