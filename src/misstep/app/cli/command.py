"""What every subcommand passes through: it holds its outputs from its start to its end."""

import logging
import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from misstep.app.cli import help
from misstep.app.cli.terminal import Terminal
from misstep.core.errors import OutputError
from misstep.data.outputs import claimed
from misstep.data.runner.paths import is_standard_output, is_stream
from misstep.training.prm.workspace import is_follower

_OUTPUT_FLAGS = frozenset({"--output", "--report", "--export"})


class Command(help.Command):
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


# SIGTERM, as schedulers and containers send it, ends a command as Ctrl-C does.


_CLEAN_UP_SECONDS = 2.0


def handle_interrupts() -> None:
    """For the command line alone: a library leaves its host's signals as they are."""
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
