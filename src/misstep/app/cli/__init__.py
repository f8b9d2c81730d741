"""The command line: parse, call, print. Commands import their work late, to keep --help quick."""

from misstep.app.cli.app import main

__all__ = ["main"]
