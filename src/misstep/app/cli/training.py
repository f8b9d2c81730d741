"""The commands `train`, `rl` and `flywheel`."""

import math
import time
from collections.abc import Mapping
from typing import Any

from misstep.app.api.training_jobs import flywheel, rl, train
from misstep.app.cli.command import JobCommand
from misstep.core import Cost, counted
from misstep.training.prm import is_main_process

_SECONDS_BETWEEN_LINES = 30


class TrainCommand(JobCommand):
    """Train a reward model on labelled traces.

    Example: misstep train labelled.jsonl --base HuggingFaceTB/SmolLM2-135M -o my-prm
    """

    function = train
    flags = {"updates": ("--updates", "--max-steps"), "learning_rate": ("--learning-rate", "--lr")}

    _said_at = -math.inf
    _unsaid: str | None = None

    def status(self, text: str) -> None:
        """A live line on a screen. A log gets a line now and then, and the last one."""
        if self.terminal.show_progress(text):
            return
        self._unsaid = text
        if time.monotonic() - self._said_at > _SECONDS_BETWEEN_LINES:
            self._said_at = time.monotonic()
            self.note(text)

    def note(self, message: str) -> None:
        self._unsaid = None
        super().note(message)

    def show(self, result: Any) -> None:
        if self._unsaid:
            self.note(self._unsaid)
        if is_main_process():
            super().show(result)

    def exit_status(self, result: Any) -> int:
        return 0  # any bad rows were skipped on request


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


class FlywheelCommand(JobCommand):
    """Run rounds of search, labelling, training a PRM, improving the policy and evaluating.

    Example: misstep flywheel recipe.toml -o run
    """

    function = flywheel
    has_default_output = True
