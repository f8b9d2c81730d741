"""`misstep train`."""

import math
import time
from typing import Any

from misstep.app.api.training_jobs import train
from misstep.app.cli.command import JobCommand
from misstep.training.prm.config import is_main_process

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
