"""What a training run is asked to do. Nothing here needs torch, so mistakes are refused at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from misstep.core.errors import UsageError
from misstep.core.scorer import Meaning

if TYPE_CHECKING:
    from misstep.training.prm.samples import Scores


OBJECTIVES = ("hard", "soft", "regression", "step-pairs", "trace-pairs", "outcome", "implicit")
NEUTRAL_LABELS = {"good": 1.0, "wrong": 0.0, "half": 0.5, "skip": None}
AFTER_ERROR = ("keep", "skip", "wrong")
BALANCES = ("none", "weights", "traces", "both")


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Each field is the flag of the same name."""

    base: str
    objective: str = "auto"
    outcome_column: str | None = None
    neutral: str = "good"
    after_error: str = "keep"
    balance: str = "none"
    meaning: str | None = None
    separator: str = "\n"
    beta: float = 0.05
    pairs_per_problem: int = 16
    max_length: int | None = None
    validation: float = 0.1
    epochs: int = 1
    updates: int | None = None
    batch_size: int = 16
    batch_tokens: int = 4096
    learning_rate: float | None = None
    weight_decay: float = 0.01
    lora: int | None = None
    freeze_layers: int | None = None
    gradient_checkpointing: bool = False
    eval_every: int | None = None
    save_every: int | None = None
    seed: int = 0
    device: str | None = None
    dtype: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        self._one_of("objective", ("auto", *OBJECTIVES))
        self._one_of("neutral", NEUTRAL_LABELS)
        self._one_of("after_error", AFTER_ERROR)
        self._one_of("balance", BALANCES)
        self._one_of("meaning", (Meaning.VALIDITY.value, Meaning.VALUE.value))
        counts = ("epochs", "updates", "batch_size", "batch_tokens", "pairs_per_problem", "lora")
        for name in (*counts, "max_length", "eval_every", "save_every", "beta", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{flag(name)} must be above 0, not {value}")
        for name in ("weight_decay", "freeze_layers", "seed"):
            if (value := getattr(self, name)) is not None and not 0 <= value < math.inf:
                raise UsageError(f"{flag(name)} must be 0 or more, not {value}")
        if not 0 <= self.validation < 1:
            raise UsageError(f"--validation is a share from 0 to below 1, not {self.validation}")
        if not self.base.strip():
            raise UsageError("--base needs a folder or a model's id on the hub")
        if not self.separator:
            raise UsageError("--separator cannot be empty: a step's score is read there")

    def _one_of(self, name: str, choices: Iterable[str]) -> None:
        if (value := getattr(self, name)) is not None and value not in choices:
            raise UsageError(f"{flag(name)} is one of {', '.join(choices)}, not {value!r}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


# How a run reports to whoever started it.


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
