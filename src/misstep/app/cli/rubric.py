"""`misstep rubric`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.printable import counted
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import expand_folders


def rubric(
    inputs: options.Problems,
    model: Annotated[
        str,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="The model that drafts. Options follow after commas, as in MODEL,url=URL.",
        ),
    ],
    out: Annotated[Path, options.output("RUBRIC.toml", "Write the rubric here.")],
    limit: options.LimitProblems = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the drafts of a broken run.")
    ] = False,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    problem_column: options.ProblemColumn = None,
) -> None:
    """Have a model draft a checklist for each problem, for --scorer rubric:FILE.

    Example: misstep rubric problems.jsonl --model MODEL,url=http://127.0.0.1:8000 -o rubric.toml
    """
    terminal = Terminal(writes_files=True)

    def on_row(row: dict[str, Any]) -> None:
        terminal.advance()
        if "error" in row:
            terminal.warn(row["error"])

    with terminal.guarding(), accounting(budget) as meter:
        from misstep.scorers.jobs.rubric import DraftingJob, draft_rubric, plan_drafts

        files, reading = expand_folders(inputs), ReadOptions(problem_column=problem_column)
        job = DraftingJob(model)
        plan = plan_drafts(files, job, out, options=reading, limit=limit, resume=resume)
        if dry_run:
            say_likely(terminal, plan.likely_cost(job.likely_cost, terminal.warn))
            return
        counts = draft_rubric(plan, job, out, on_row)
        terminal.end_progress()
        say_spent(terminal, meter)
        if counts["bad_rows"]:
            terminal.say(f"{counted(counts['bad_rows'], 'row')} got no draft")
        terminal.say(
            f"Wrote {out}: {counted(counts['items'], 'model-written item')} for "
            f"{counted(counts['problems'], 'problem')}. Read them before you rely on them."
        )
    if counts["bad_rows"]:
        raise typer.Exit(BAD_ROWS)
