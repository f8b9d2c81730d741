"""`misstep pairs`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.printable import counted
from misstep.data.runner.paths import (
    STANDARD_STREAM,
    check_outputs,
    expand_folders,
    is_standard_output,
)

if TYPE_CHECKING:
    from misstep.training.pairs.job import Counts


def pairs(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULTS",
            help="Files from `misstep score` or `misstep search`, folders, or - for stdin.",
        ),
    ],
    out: Annotated[
        Path | None,
        options.output("OUT", "Write the pairs here, not to stdout."),
    ] = None,
    level: Annotated[
        str,
        typer.Option(
            metavar="LEVEL",
            help="trace: pair whole traces. step: pair two steps that follow the same steps.",
        ),
    ] = "trace",
    by: Annotated[
        str,
        typer.Option(
            "--rank-by",
            metavar="NAME",
            help="What decides: both (a right answer, then scores), score, correct or confidence.",
        ),
    ] = "both",
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="M", help="The least gap between two scores (0.1) or two confidences (0)."
        ),
    ] = None,
    confidence_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The column with the confidence, if not the row's score."
        ),
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(metavar="C", help="The least confidence of a chosen trace (0.9)."),
    ] = None,
    pairs_per_problem: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most pairs for one problem.")
    ] = 16,
    seed: options.Seed = 0,
    layout: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="NAME",
            help="The layout of the rows: text, chat, or auto for chat if any row was one.",
        ),
    ] = "auto",
) -> None:
    """Write preference pairs in TRL's layout: prompt, chosen and rejected.

    Example: misstep pairs scored.jsonl -o pairs.jsonl
    """
    file = None if out is None or is_standard_output(out) else out
    terminal = Terminal(stdout_has_data=file is None, writes_files=file is not None)
    with terminal.guarding():
        from misstep.data.containers.detection import suffix_of
        from misstep.data.containers.writer import write_rows
        from misstep.data.stored.searches import read_results
        from misstep.training.pairs.job import PairingJob, Rules

        rules = Rules(
            level=level,
            by=by,
            margin=margin,
            confidence_column=confidence_column,
            min_confidence=min_confidence,
            pairs_per_problem=pairs_per_problem,
            seed=seed,
            format=layout,
        )
        files = expand_folders(inputs)
        check_outputs({"-o": file or STANDARD_STREAM}, protected=files)
        is_parquet = file is not None and suffix_of(file) == ".parquet"
        job = PairingJob(rules, terminal.warn, as_json=not is_parquet)
        rows = terminal.tracking(chain.from_iterable(map(read_results, files)))
        write_rows(job.pairs(rows), file)
        terminal.end_progress()
        _summarise(terminal, job.counts, level)
        if file is not None:
            terminal.say(f"Wrote {file}")
    if job.counts.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _summarise(terminal: Terminal, counts: "Counts", level: str) -> None:
    from misstep.training.pairs.job import UNFINISHED

    deciders = ", ".join(f"{count:,} by {name}" for name, count in sorted(counts.pairs.items()))
    terminal.say(
        f"{counted(counts.pairs.total(), f'{level} pair')} from {counts.paired_problems:,} of "
        f"{counted(counts.problems, 'problem')}{deciders and ': '}{deciders}"
    )
    if counts.against_scores:
        against = counted(counts.against_scores, "pair")
        terminal.say(f"In {against} the right answer was chosen over the better score")
    left_out = [counted(counts.bad_rows, "bad row")] if counts.bad_rows else []
    left_out += [f"{counted(n, noun)} {why}" for (noun, why), n in counts.left_out.items() if n]
    if left_out:
        terminal.say(f"Left out: {', '.join(left_out)}")
    if not counts.pairs and counts.left_out[UNFINISHED]:
        terminal.say("--level step also pairs the branches that did not finish")
