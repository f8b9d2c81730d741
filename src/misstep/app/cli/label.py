"""`misstep label`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent, spelt_out
from misstep.app.cli.groups import STEP_SCORES_ONLY, ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.long_runs import LongRun
from misstep.app.cli.policy import POLICY, Sampling
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.errors import UsageError
from misstep.core.printable import counted
from misstep.data.containers.shards import is_on_disk
from misstep.training.labels.methods import build_method, check_flags

if TYPE_CHECKING:
    from misstep.training.labels.job import Labeller, Tally
    from misstep.training.labels.method import Flags

_NAMED = 10
"""Of the traces that are left out for one reason."""


def _option(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="The method", **more)


# fmt: off
_Method = Annotated[str, _option(
    "NAME", "inject: put faults into correct traces. rollouts: how often --policy reaches the "
    "row's answer from each prefix. bisect: the first error, by fewer rollouts. scorer: the "
    "verdicts of --scorer. consensus: where two sources agree. given: the rows' own, to export.")]
_N = Annotated[int | None, _option(
    "N", "Rollouts of each prefix (8). For inject, flawed traces from each correct one.", "-n",
    min=1, max=4096)]
_Labels = Annotated[str | None, _option(
    "KIND", "soft (the default of rollouts) or hard; for rollouts also relative or effective.")]
_Seed = Annotated[int, _option("N", "With a row's id, decides its samples.")]
_MaxSteps = Annotated[int | None, _option("N", "The most steps that a rollout adds (40).", min=1)]
_MinRatio = Annotated[float | None, _option(
    "R", "--labels relative: the share of the chance of success that a good step keeps (0.8).")]
_Searches = Annotated[int | None, _option(
    "N", "bisect: also search up to N of each row's wrong rollouts, as OmegaPRM does.", min=0)]
_Contrast = Annotated[bool, _option(
    None, "scorer: have the judge write a counterpart of one step, for a pair.", "--contrast")]
_LabelsFrom = Annotated[list[Path] | None, _option("FILE", "consensus: a label file as a source.")]
_Faults = Annotated[str | None, _option(
    "KIND,...", "inject: some of slip, operator, sign, miscopy, drop and, with --policy, subtle.")]
_Format = Annotated[str, typer.Option(
    "--format", metavar="NAME", help="The layout of the rows: trl, processbench or prm800k.")]
# fmt: on


@grouped(without=(*STEP_SCORES_ONLY, "ensemble", "max_step_tokens"))
def label(
    *,
    inputs: options.Traces,
    method: _Method,
    layout: _Format = "trl",
    limit: options.Limit = None,
    long_run: LongRun,
    n: _N = None,
    labels: _Labels = None,
    seed: _Seed = 0,
    faults: _Faults = None,
    max_steps: _MaxSteps = None,
    min_ratio: _MinRatio = None,
    searches: _Searches = None,
    contrast: _Contrast = False,
    labels_from: _LabelsFrom = None,
    policy: Annotated[str | None, POLICY] = None,
    sampling: Sampling,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Make step labels, in TRL's stepwise layout: prompt, completions and labels.

    Without -o, the rows go to stdout.

    Example: misstep label solutions.jsonl --method rollouts --policy MODEL -n 8 -o labels.jsonl
    """
    file = long_run.file
    terminal = Terminal(stdout_has_data=file is None, writes_files=file is not None)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.models.loader import keeping_replies
        from misstep.training.labels import job as jobs
        from misstep.training.labels.method import Flags
        from misstep.training.labels.rows import check_format

        given = {
            "-n": n,
            "--labels": labels,
            "--faults": faults,
            "--max-steps": max_steps,
            "--min-ratio": min_ratio,
            "--searches": searches,
            "--contrast": contrast or None,
            "--labels-from": labels_from or None,
            "--policy": policy,
            "--scorer": scoring.scorers or None,
            "--threshold": scoring.threshold,
            "--rules": scoring.rules or None,
            "--run-code": scoring.run_code or None,
        }
        check_flags(method, [flag for flag, value in given.items() if value is not None])
        check_format(layout)
        if policy is None and sampling.given:
            raise UsageError(f"{sampling.given[0]} goes with --policy")
        long_run = replace(long_run, output=long_run.output or "-")
        run = long_run.run(inputs, reading.checked(), limit=limit)
        flags = Flags(
            method=method,
            layout=layout,
            seed=seed,
            n=n,
            labels=labels,
            max_steps=max_steps,
            min_ratio=min_ratio,
            searches=searches,
            contrast=contrast,
            labels_from=labels_from or (),
            faults=faults,
            threshold=scoring.threshold,
            scorers=scoring.scorers or (),
            recipe_of=scoring.recipe_of,
        )
        make_job = partial(_job, flags, policy, sampling)
        with keeping_replies(jobs.replies_beside(file)):
            job = make_job()
        spread = run.spread(make_job, terminal.warn, is_plain_program=job.method.is_plain_program)
        if dry_run:
            say_likely(terminal, jobs.likely_labelling_cost(run, job, terminal.warn))
            return
        if all(map(is_on_disk, run.files)) and not job.method.is_free:
            cost = jobs.likely_labelling_cost(run, job, lambda problem: None)
            if cost.calls:
                terminal.say(f"Likely cost: about {spelt_out(cost)}")
        named: Counter[str] = Counter()
        tally = jobs.label_files(run, job, lambda entry: _report(terminal, entry, named), spread)
        terminal.end_progress()
        _summarise(terminal, tally, soft=job.method.soft)
        say_spent(terminal, meter)
        terminal.say_written(file)
    if tally.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _job(flags: "Flags", policy: str | None, sampling: Sampling) -> "LabelJob":
    from misstep.training.labels.job import Labeller

    with redirect_stdout(sys.stderr):
        flags = replace(flags, policy=None if policy is None else sampling.open(policy))
        return Labeller(flags.method, build_method(flags), flags.layout)


def _report(terminal: Terminal, entry: dict[str, Any], named: Counter[str]) -> None:
    terminal.advance()
    if "error" in entry:
        terminal.warn(entry["error"])
    for why in entry.get("left_out", ()):
        named[why] += 1
        if named[why] <= _NAMED:
            terminal.warn(f"{entry['place']} (id {entry['source'][0]}): left out, a trace {why}")


def _summarise(terminal: Terminal, tally: "Tally", *, soft: bool | None) -> None:
    counts = tally.counts
    flaw = "a label below 0.5" if soft else "an error"
    terminal.say(
        f"{counted(counts['rows'], 'labelled row')} from {counted(tally.traces, 'trace')}: "
        f"{counts['flawed']:,} with {flaw}, {counts['rows'] - counts['flawed']:,} without"
    )
    if counts["labelled"] < counts["steps"]:
        terminal.say(f"{counts['labelled']:,} of their {counts['steps']:,} steps have a label")
    left_out = [counted(tally.bad_rows, "bad row")] if tally.bad_rows else []
    left_out += [f"{counted(count, 'trace')} {why}" for why, count in tally.left_out.most_common()]
    for line in left_out:
        terminal.say(f"Left out: {line}")
