"""Commands that are plain functions."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from misstep.app.cli import help
from misstep.app.cli.command import warnings_on
from misstep.app.cli.terminal import Terminal
from misstep.core.errors import OutputError
from misstep.data.outputs import claimed
from misstep.data.runner.paths import is_standard_output, is_stream

_OUTPUT_FLAGS = frozenset({"--output", "--report", "--export"})


class Command(help.Command):  # for the commands that are no JobCommand yet
    def invoke(self, ctx: Any) -> Any:
        terminal = Terminal()
        with ExitStack() as stack:
            with terminal.guarding():
                for out in self._outputs(ctx.params):
                    stack.enter_context(claimed(out))
            stack.enter_context(warnings_on(terminal))
            return super().invoke(ctx)

    def _outputs(self, given: dict[str, Any]) -> list[Path]:
        """Each once. One that is named twice or cannot be reached is the job's to refuse."""
        if given.get("dry_run"):
            return []
        flags = (each for each in self.params if _OUTPUT_FLAGS.intersection(each.opts))
        outputs = {}
        for path in map(Path, filter(None, (given[flag.name or ""] for flag in flags))):
            with suppress(OutputError):
                if not (is_standard_output(path) or is_stream(path)):
                    outputs[os.path.realpath(path)] = path
        return list(outputs.values())
