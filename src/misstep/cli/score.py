"""`misstep score`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

import typer

from misstep.cli import options
from misstep.cli.findings import Findings
from misstep.cli.groups import Reading, Scoring, grouped
from misstep.cli.spending import accounting, say_likely, say_spent
from misstep.cli.spreading import LongRun
from misstep.cli.terminal import BAD_ROWS, Terminal

if TYPE_CHECKING:
    from misstep.runs.scoring import ScoringJob

_FAULTS_BESIDE_A_FILE = 20


@grouped()
def score(
    *,
    inputs: options.Traces,
    report: options.Report = None,
    limit: options.Limit = None,
    long_run: LongRun,
    scoring: Scoring,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: Reading,
) -> None:
    """Score every step, and show where each solution first went wrong.

    Example: misstep score solutions.jsonl -o scored.jsonl --report report.html
    """
    to_stdout, saves = long_run.to_stdout, long_run.output is not None or report is not None
    terminal = Terminal(stdout_has_data=to_stdout, writes_files=saves)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.runs.scoring import likely_scoring_cost, score_files
        from misstep.scorers.portable import is_plain_program

        run = long_run.run(inputs, reading.checked(), limit=limit, report=report)
        with redirect_stdout(sys.stderr):
            recipe = scoring.recipe()
        copy_job, is_plain = partial(_job, scoring), is_plain_program(recipe)
        spread = run.spread(copy_job, terminal.warn, is_plain_program=is_plain)
        if dry_run:
            say_likely(terminal, likely_scoring_cost(run, recipe, terminal.warn))
            return
        most = 0 if to_stdout else _FAULTS_BESIDE_A_FILE if saves else None
        findings = Findings(terminal, most=most)
        summary = score_files(run, recipe, findings.add, spread)
        meter.verdicts = summary.verdicts  # of a resumed run's earlier rows too
        findings.finish(summary)
        say_spent(terminal, meter)
        terminal.say_written(long_run.file, report)
    if summary.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _job(scoring: Scoring) -> "ScoringJob":
    from misstep.runs.scoring import ScoringJob

    return ScoringJob(scoring.recipe())
