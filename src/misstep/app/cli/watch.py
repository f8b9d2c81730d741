"""`misstep watch`."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, FOUND, Terminal
from misstep.core.errors import UsageError
from misstep.data.runner.paths import check_files


@grouped(without=("threshold", "outcome_scorer", "combine", "label_column"))
def watch(
    *,
    rollouts: Annotated[
        Path,
        typer.Argument(
            metavar="ROLLOUTS",
            help="Rollouts in the order of training, a run's folder, or - for stdin.",
        ),
    ],
    out: Annotated[
        Path | None,
        options.output(
            "OUT", "Write flagged and top-scored rollouts here, for `misstep annotate`."
        ),
    ] = None,
    verifier: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC", help="An independent scorer. By default, whether the answer is right."
        ),
    ] = None,
    margin: Annotated[
        float,
        typer.Option(metavar="M", help="Flag a reward that is more than M above the verifier's."),
    ] = 0.3,
    reward_range: Annotated[
        str, typer.Option(metavar="LOW:HIGH", help="The rewards that match a verifier's 0 and 1.")
    ] = "0:1",
    reward_column: Annotated[str | None, options.column("the reward")] = None,
    update_column: Annotated[str | None, options.column("the number of the update")] = None,
    sample: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="For -o: N flagged rollouts, and a fifth as many top-scored."
        ),
    ] = 100,
    fails: Annotated[
        bool,
        typer.Option(
            "--fail-if-parted",
            help="Exit with status 3 if the reward has parted from the verifier.",
        ),
    ] = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    report: options.Report = None,
    limit: options.Limit = None,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Compare a run's rewards with an independent verifier, and warn when they part.

    The reward is read from the rows, unless --scorer is to compute it.

    Example: misstep watch rollouts.jsonl --report watch.html -o review.jsonl
    """
    terminal = Terminal(stdout_has_data=as_json, writes_files=bool(out or report))
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.tables import hacks as showing
        from misstep.data.runner.inputs import check_ending
        from misstep.evaluation import watch as files
        from misstep.evaluation.watcher import write_review

        with redirect_stdout(sys.stderr):  # what a scorer prints must not land in the JSON
            computes = bool(scoring.scorers)
            if not computes and scoring != ScoringFlags(run_code=scoring.run_code):
                raise UsageError(
                    "--aggregate, --weights, --ensemble and --rules go with --scorer, which "
                    "computes the reward; to set them for --verifier, give it a recipe"
                )
            if computes and reward_column:
                raise UsageError("the reward comes from --reward-column or --scorer; give one")
            source = files.Source(
                files.rollouts_file(rollouts),
                reading.checked(),
                limit,
                scoring.recipe() if computes else None,
                ScoringFlags([verifier], run_code=scoring.run_code).recipe() if verifier else None,
                reward_column,
                update_column,
                files.read_range(reward_range),
            )
            used = [file for one in (source.scorer, source.verifier) if one for file in one.files]
            check_files({"-o": out, "--report": report}, [source.path, *used])
            check_ending(out)
            reader = files.Reader(source, terminal.warn)
            if dry_run:
                say_likely(terminal, reader.likely_cost())
                return
            watcher = reader.watch(terminal.advance, margin=margin, keep=sample, seed=seed)
        result = watcher.to_json()
        if fails and result["unverified"] == result["rollouts"]:  # such a gate could never close
            raise UsageError(f"--fail-if-parted: {showing.NO_VERIFIER}")
        result["left_out"] = {"bad": reader.bad_rows, "no_reward": reader.unrewarded}
        if out:
            write_review(watcher, out)
        if report:
            showing.write_report(watcher, report, str(rollouts))
        terminal.present(result, showing.watch_table, as_json=as_json)
        if not reader.has_updates:
            terminal.say(f"No column names the update, so {files.ROWS_AN_UPDATE} rows count as one")
        if reader.unrewarded:
            terminal.say(f"Left out for having no reward: {reader.unrewarded:,}")
        say_spent(terminal, meter)
        terminal.say_written(out, report)
        if out:
            terminal.say(f"To review them: misstep annotate {shlex.quote(str(out))}")
    if fails and result["parted"]:
        raise typer.Exit(FOUND)
    if reader.bad_rows:
        raise typer.Exit(BAD_ROWS)
