"""`misstep annotate`."""

import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, grouped
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.budget import Cost
from misstep.core.errors import InputError, UsageError
from misstep.core.printable import counted
from misstep.data.outputs import claimed
from misstep.data.runner.paths import STANDARD_STREAM, check_outputs, is_standard_output

if TYPE_CHECKING:
    from misstep.training.annotation.store import Change, Store

_QUEUES, _EXPORT = "Who gets what", "Export"


@grouped()
def annotate(
    *,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="TRACES",
            help="Files of solutions or agent runs, folders, or a store to go on with.",
        ),
    ],
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The SQLite file that keeps the labels. By default TRACES.labels.sqlite here.",
        ),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one."
        ),
    ] = 8765,
    compare: Annotated[
        str | None,
        typer.Option(
            "--pairs", metavar="LEVEL", help="trace or step: have people choose the better of two."
        ),
    ] = None,
    pairs_per_problem: Annotated[
        int, typer.Option(metavar="N", min=1, help="With --pairs: the most pairs for one problem.")
    ] = 4,
    limit: options.Limit = None,
    annotators: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="How many people get each trace (3).", rich_help_panel=_QUEUES
        ),
    ] = None,
    adjudicators: Annotated[
        list[str] | None,
        typer.Option(
            "--adjudicator",
            metavar="NAME",
            help="Who settles disagreements. Repeat it for several.",
            rich_help_panel=_QUEUES,
        ),
    ] = None,
    practice: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Labelled traces, for practice rounds.", rich_help_panel=_QUEUES
        ),
    ] = None,
    scorers: Annotated[
        list[str] | None,
        typer.Option(
            "--scorer",
            metavar="SPEC",
            help="Begin where this scorer is least sure. No one is shown its scores.",
            rich_help_panel=_QUEUES,
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--export",
            parser=options.file_name,
            metavar="OUT",
            help="Serve nothing: write the store's labels or pairs here, or - for stdout.",
            rich_help_panel=_EXPORT,
        ),
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Export only this annotator's labels.", rich_help_panel=_EXPORT
        ),
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="The layout of the rows: trl (the default), processbench or prm800k; "
            "for pairs auto, text or chat.",
            rich_help_panel=_EXPORT,
        ),
    ] = None,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Serve a page on which people label steps, or compare two traces or steps.

    Example: misstep annotate solutions.jsonl --adjudicator ada
    """
    to_stdout = out is not None and is_standard_output(out)
    terminal = Terminal(stdout_has_data=to_stdout, writes_files=not to_stdout)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.training.annotation.inputs import Reader, Wishes, locate
        from misstep.training.annotation.store import Store

        wishes = Wishes(compare=compare, annotators=annotators, adjudicators=adjudicators or ())
        files, path = locate(inputs, store, wishes.mode)
        settings = wishes.settings(path)
        if out is not None:
            if dry_run:
                raise UsageError("--dry-run shows what --scorer costs, and an export calls none")
            check_outputs(
                {"--export": STANDARD_STREAM if to_stdout else out}, protected=[*files, path]
            )
            _export(terminal, path, None if to_stdout else out, only, layout)
            return
        if only or layout:
            raise UsageError("--only and --format go with --export OUT")
        if not files and (scorers or limit):
            raise UsageError(f"--scorer and --limit need the traces: give them, and --store {path}")
        if path == STANDARD_STREAM:
            raise UsageError("--store needs a file, such as labels.sqlite")
        check_outputs({"--store": path}, protected=[*files, *filter(None, [practice])])

        from misstep.app.annotation.server import make_app, serve
        from misstep.app.sockets import listen
        from misstep.scorers.specs import load_scorer
        from misstep.training.annotation.inputs import least_sure_first, likely_ordering_cost

        reader = Reader(reading.checked(), settings.mode, pairs_per_problem, terminal.warn)
        found = reader.work(files, limit) if files else []
        if settings.mode == "label" and (repeats := sum(len(f.item.ids) - 1 for f in found)):
            terminal.say(f"Equal traces are asked about once, which saves {repeats:,}")
        known = reader.practice(practice) if practice else []
        with redirect_stdout(sys.stderr):
            recipe = load_scorer(scorers) if scorers else None
        if dry_run:
            say_likely(terminal, likely_ordering_cost(found, recipe) if recipe else Cost())
            return
        with claimed(path), listen(port) as listener:  # first, so that a refusal costs no scoring
            if recipe:
                found, unscored = least_sure_first(found, recipe, terminal.advance)
                terminal.end_progress()
                say_spent(terminal, meter)
                if unscored:
                    terminal.say(f"The scorer has no scores for {unscored:,}, which come last")
            with Store(path, create=settings) as opened:
                change = opened.fill(settings, [each.item for each in found], known)
                app = make_app(opened)
                _say_progress(terminal, opened, change)
                host, port = listener.getsockname()
                with suppress(KeyboardInterrupt):
                    terminal.say("Open ", (f"http://{host}:{port}/", "bold"), "  (Ctrl-C stops)")
                    serve(app, listener)
                _say_progress(terminal, opened)
        terminal.say(f"To export: misstep annotate {shlex.quote(str(path))} --export OUT.jsonl")
    if reader.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _say_progress(terminal: Terminal, store: "Store", change: "Change | None" = None) -> None:
    from misstep.app.annotation.actions import progress

    settings, now = store.settings, progress(store)
    noun = "trace" if settings.mode == "label" else "pair"
    terminal.say(
        f"{store.path}: {counted(now.items, noun)}, {now.complete:,} finished by "
        f"{counted(settings.annotators, 'annotator')}, {now.begun:,} by fewer; "
        f"{counted(now.disputes, 'open disagreement')}"
    )
    if change and (change.retired or 0 < change.added < now.items):
        terminal.say(
            f"The input has changed: {change.added:,} joined the queue and {change.retired:,} "
            "left it. All labels are kept, and are exported."
        )
    if now.disputes and not settings.adjudicators:
        terminal.say("Name someone to settle disagreements with --adjudicator NAME")


def _export(
    terminal: Terminal, path: Path, out: Path | None, only: str | None, layout: str | None
) -> None:
    from misstep.training.annotation.export import export
    from misstep.training.annotation.store import Store

    if not path.exists():
        raise InputError(f"there is no store {path}; give the store in place of the traces")
    with Store(path) as store:
        counts, settings = export(store, out, only=only, layout=layout), store.settings
    noun = "trace" if settings.mode == "label" else "pair"
    deciders = ", ".join(f"{n:,} by {name}" for name, n in sorted(counts.decided_by.items()))
    terminal.say(f"{counted(counts.decided_by.total(), noun)} decided{deciders and ': '}{deciders}")
    if counts.short_of_annotators:
        terminal.say(f"{counts.short_of_annotators:,} had under {settings.annotators} annotators")
    if counts.ties:
        terminal.say(f"Left out: {counted(counts.ties, 'tie')}")
    if counts.undecided:
        terminal.say(f"Left out: {counts.undecided:,} without a majority, for an --adjudicator")
    if counts.unseen_steps and layout in (None, "trl"):
        terminal.say(
            f"Neutral because they follow an error: {counted(counts.unseen_steps, 'step')}. "
            "Their `judged` is false, so `train` and `evaluate` leave them out"
        )
    terminal.say(f"Wrote {counted(counts.rows, 'row')} to {out or 'standard output'}")
