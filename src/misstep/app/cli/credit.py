"""`misstep credit`."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.printable import counted
from misstep.data.runner.paths import STANDARD_STREAM, expand_folders, is_standard_output

if TYPE_CHECKING:
    from misstep.credit.job import CreditJob


def credit(
    scored: options.Scored,
    out: options.RowsOutput = None,
    method: options.CreditMethod = None,
    rewards: options.Rewards = None,
    gates: options.Gates = None,
    update: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="The number of the update, for a method's start, stop and anneal options.",
        ),
    ] = 0,
    outcome_column: options.OutcomeColumn = None,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="The folder or hub id of the model that wrote the traces, for hindsight, l2t, "
            "confidence, r3, openclaw and implicit; for direct, hicra and toolpo, its tokenizer.",
        ),
    ] = None,
    system: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The policy's system prompt, for rows that have none."),
    ] = None,
    limit: options.Limit = None,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
) -> None:
    """Add an advantage for every step, comparing the traces of each problem.

    By default a step gets its trace's outcome less the problem's mean, and a fault gets less.

    Example: misstep credit scored.jsonl --method grpo-process -o credited.jsonl
    """
    file = None if out is None or is_standard_output(out) else out
    terminal = Terminal(stdout_has_data=file is None, writes_files=file is not None)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.credit.job import CreditJob, check_policy, load_method, recipe_of
        from misstep.data.containers.writer import write_stored
        from misstep.data.runner.inputs import check_destinations
        from misstep.data.stored.scored import read_scored
        from misstep.models.live.loader import NamedPolicy
        from misstep.training.pairs.candidates import from_scored

        chosen = load_method(method, rewards or (), gates or ())
        check_policy(chosen, policy, system)
        files = expand_folders([scored])
        protected = [path for path in (*files, recipe_of(method)) if path is not None]
        check_destinations(file or STANDARD_STREAM, None, protected)
        weights = chosen.needs_policy
        job = CreditJob(
            chosen,
            update=update,
            outcome_column=outcome_column,
            policy=None if policy is None else NamedPolicy(policy, system, weights=weights),
            written=lambda row: from_scored(row).written.text,
        )
        rows = terminal.tracking(islice(read_scored(*files), limit))

        def warn(row: dict[str, Any]) -> None:
            terminal.warn(row["error"])

        def show(done: int, total: int) -> None:
            if chosen.needs_policy:
                terminal.show_progress(f"{done:,} of {counted(total, 'problem')}")

        if dry_run:
            cost = job.likely_cost(rows, warn)
            terminal.end_progress()
            say_likely(terminal, cost)
        else:
            write_stored(job.run(rows, warn, show), file)
            terminal.end_progress()
            for line in _summary(job):
                terminal.say(line)
            say_spent(terminal, meter)
            if file is not None:
                terminal.say(f"Wrote {file}")
    if job.counts.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _summary(job: "CreditJob") -> Iterator[str]:
    from misstep.credit.roles import gram_entropy

    counts = job.counts
    yield f"{counted(counts.traces, 'trace')} of {counted(counts.groups, 'problem')}"
    level = counts.steps - counts.raised - counts.lowered
    yield f"Steps: {counts.raised:,} above 0, {counts.lowered:,} below, {level:,} at 0"
    if (entropy := gram_entropy(counts.grams)) is not None:
        uses = counted(counts.grams.total(), "use")
        yield f"Planning grams: {uses} of {len(counts.grams):,}, with an entropy of {entropy:.4f}"
    notes = {
        "Problems in which every advantage is 0": counts.flat,
        "Problems with one trace, and so no baseline": counts.alone,
        **{f"Traces dropped by the {gate} gate": n for gate, n in counts.dropped.items()},
        "Bad rows, of which only empty solutions get advantages": counts.bad_rows,
    }
    if job.reads_outcomes:
        notes |= {
            "Traces with no outcome": counts.no_outcome,
            "Undecided answers, counted as wrong": counts.undecided,
            "Traces that were cut off, counted as wrong": counts.cut_off,
        }
    yield from (f"{note}: {number:,}" for note, number in notes.items() if number)
    if counts.unfocused:
        yield "To train on this, add --policy MODEL: penalties then fall only on refuted values"
