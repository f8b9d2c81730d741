"""What every subcommand passes through: it holds its outputs from its start to its end."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from misstep.cli import helping
from misstep.cli.terminal import Terminal
from misstep.core.errors import OutputError
from misstep.formats.locking import claimed
from misstep.runs.paths import is_standard_output, is_stream
from misstep.training.workspace import is_follower

_OUTPUT_FLAGS = frozenset({"--output", "--report", "--export"})


class Command(helping.Command):
    def invoke(self, ctx: Any) -> Any:
        terminal = Terminal()
        with ExitStack() as stack:
            with terminal.guarding():
                for out in self._outputs(ctx.params):
                    stack.enter_context(claimed(out))
            stack.enter_context(_warnings_on(terminal))
            return super().invoke(ctx)

    def _outputs(self, given: dict[str, Any]) -> list[Path]:
        """Each once. One that is named twice or cannot be reached is the job's to refuse."""
        if given.get("dry_run") or (self.name == "train" and is_follower()):
            return []
        flags = (each for each in self.params if _OUTPUT_FLAGS.intersection(each.opts))
        outputs = {}
        for path in map(Path, filter(None, (given[flag.name or ""] for flag in flags))):
            with suppress(OutputError):
                if not (is_standard_output(path) or is_stream(path)):
                    outputs[os.path.realpath(path)] = path
        return list(outputs.values())


class _Warnings(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        self._terminal.warn(record.getMessage())


@contextmanager
def _warnings_on(terminal: Terminal) -> Iterator[None]:
    """Whatever a scorer's module has done to the root logger."""
    log, handler = logging.getLogger("misstep"), _Warnings(terminal)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
