"""The `misstep` command and its subcommands."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from misstep.app.cli.agreement import agreement
from misstep.app.cli.annotate import annotate
from misstep.app.cli.audit import audit
from misstep.app.cli.calibrate import calibrate
from misstep.app.cli.command import Command, handle_interrupts
from misstep.app.cli.credit import credit
from misstep.app.cli.evaluate import evaluate
from misstep.app.cli.filter import filter_scored
from misstep.app.cli.flywheel import flywheel
from misstep.app.cli.help import Commands
from misstep.app.cli.label import label
from misstep.app.cli.pairs import pairs
from misstep.app.cli.report import report
from misstep.app.cli.rl import rl
from misstep.app.cli.rubric import rubric
from misstep.app.cli.score import score
from misstep.app.cli.search import search
from misstep.app.cli.select import select
from misstep.app.cli.serve import serve
from misstep.app.cli.terminal import Terminal, prepare_streams
from misstep.app.cli.train import train
from misstep.app.cli.watch import watch
from misstep.core.version import __version__

_BY_JOB: dict[str, dict[str, Callable[..., None]]] = {
    "Find errors": {"score": score, "filter": filter_scored, "report": report, "rubric": rubric},
    "Test a reward": {"evaluate": evaluate, "calibrate": calibrate, "audit": audit, "watch": watch},
    "Get better answers": {"search": search, "select": select},
    "Make a reward model": {
        "label": label,
        "annotate": annotate,
        "agreement": agreement,
        "train": train,
    },
    "Train on rewards": {
        "credit": credit,
        "pairs": pairs,
        "rl": rl,
        "flywheel": flywheel,
        "serve": serve,
    },
}

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _job, _commands in _BY_JOB.items():
    for _name, _command in _commands.items():
        app.command(_name, cls=Command, rich_help_panel=_job)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"misstep {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Give every step of an LLM's reasoning a score and a reason.

    A trace is a solution or an agent's run. A fault is a step that a scorer finds wrong. Each
    command has its own --help.

    Example: misstep score solutions.jsonl -o scored.jsonl --report report.html
    """


def main() -> None:
    handle_interrupts()
    prepare_streams()
    try:
        app(prog_name="misstep")
    except OSError as error:  # from printing help; each command reports its own failures
        sys.exit(Terminal().report_failure(error))
