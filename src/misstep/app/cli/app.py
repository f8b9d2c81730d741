"""The `misstep` command and its subcommands."""

import gc
import math
import os
import signal
import sys
import time
from functools import partial
from importlib import import_module
from typing import Annotated

import typer

from misstep.app.cli import help
from misstep.app.cli.command import JobCommand, as_callback
from misstep.app.cli.terminal import Terminal, prepare_streams
from misstep.core import __version__

_CLEAN_UP_SECONDS = 2.0
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""At Python's 700, searching freshly imported modules for garbage slows every start."""
_FIND, _TEST, _ANSWER = "Find errors", "Test a reward", "Get better answers"
_MAKE, _TRAIN = "Make a reward model", "Train on rewards"
COMMANDS = {
    "score": (_FIND, "score"),
    "filter": (_FIND, "files"),
    "report": (_FIND, "files"),
    "rubric": (_FIND, "files"),
    "evaluate": (_TEST, "evaluation"),
    "calibrate": (_TEST, "evaluation"),
    "audit": (_TEST, "evaluation"),
    "watch": (_TEST, "evaluation"),
    "search": (_ANSWER, "search"),
    "select": (_ANSWER, "search"),
    "label": (_MAKE, "labels"),
    "annotate": (_MAKE, "labels"),
    "agreement": (_MAKE, "evaluation"),
    "train": (_MAKE, "training"),
    "credit": (_TRAIN, "credit"),
    "pairs": (_TRAIN, "credit"),
    "rl": (_TRAIN, "training"),
    "flywheel": (_TRAIN, "training"),
    "serve": (_TRAIN, "serve"),
}
"""Each command's heading in the help, and the module of its class."""


def load_command(name: str) -> type[JobCommand]:
    module = import_module(f"{__package__}.{COMMANDS[name][1]}")
    command: type[JobCommand] = getattr(module, f"{name.title()}Command")
    return command


def make_app(only: str | None = None) -> typer.Typer:
    """The program. With `only` it has just that command, and so is quicker to start."""
    app = typer.Typer(
        cls=help.Commands,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in [only] if only in COMMANDS else COMMANDS:
        callback = as_callback(load_command(name))
        app.command(name, cls=help.Command, rich_help_panel=COMMANDS[name][0])(callback)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"misstep {__version__}")
        raise typer.Exit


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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _handle_interrupts()
    prepare_streams()
    try:
        make_app(next(iter(sys.argv[1:]), None))(prog_name="misstep")
    except OSError as error:  # from printing help; each command reports its own failures
        sys.exit(Terminal().report_failure(error))


def _handle_interrupts() -> None:
    """Let SIGTERM, as schedulers and containers send it, end a command as Ctrl-C does."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # `timeout` and launchers signal both a process and its group. The repeat must not break
        # into the clearing up.
        if (now := time.monotonic()) - last > _CLEAN_UP_SECONDS:
            last = now
            raise KeyboardInterrupt

    for number in signal.SIGINT, signal.SIGTERM:
        if (before := signal.getsignal(number)) != signal.SIG_IGN:
            signal.signal(number, interrupt)
            if hasattr(os, "register_at_fork"):  # a scorer's own pool ends its forks by SIGTERM
                os.register_at_fork(after_in_child=partial(signal.signal, number, before))
