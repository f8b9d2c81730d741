"""How a run reports to whoever started it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from misstep.training.validation import Scores


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    update: int
    updates: int
    loss: float
    """The mean of the last few updates."""
    tokens_per_second: float
    seconds_left: float
    scores: "Scores | None"
    """If the model was validated after this update."""


class Listener:
    """Hears nothing; subclass it."""

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def progress(self, status: Status) -> None:
        pass
