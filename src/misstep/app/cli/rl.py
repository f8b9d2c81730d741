"""`misstep rl`."""

import time
from collections.abc import Mapping
from typing import Any

from misstep.app.api.training_jobs import rl
from misstep.app.cli.command import JobCommand
from misstep.core.budget import Cost
from misstep.core.printable import counted

_MAX_SILENT_SECONDS = 60


class RlCommand(JobCommand):
    """Train a causal model on step rewards, by GRPO, REINFORCE or PPO.

    A short loop for one machine, to learn from and to experiment with.

    Example: misstep rl recipe.toml -o run
    """

    function = rl
    has_default_output = True

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._said_at = time.monotonic()

    def note(self, message: str) -> None:
        super().note(message)
        self._said_at = time.monotonic()

    def status(self, text: str) -> None:
        """A live line on a screen. A log gets a line when it has long had none."""
        is_live = self.terminal.show_progress(text)
        if not is_live and time.monotonic() - self._said_at > _MAX_SILENT_SECONDS:
            self.note(text)

    def show_estimate(self, cost: Cost) -> None:
        self.terminal.say(
            f"Dry run: at most {counted(cost.calls, 'response')} and "
            f"{cost.generated_tokens:,} generated tokens, besides what scoring and credit ask. "
            "Nothing was written."
        )
