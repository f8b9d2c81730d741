"""What a search is asked to do. Mistakes are refused before any model loads."""

import math
from dataclasses import dataclass

from misstep.core.errors import UsageError

METHODS = ("majority", "best-of-n", "weighted", "beam", "dvts", "mcts", "particles", "revise")
LEAF_VALUES = ("rollout", "scorer")
MAX_SAMPLES = 65_536
MAX_STEPS = 5_000

OWN_SETTINGS = {
    "beam": ("width",),
    "dvts": ("width",),
    "mcts": ("width", "exploration", "alpha", "leaf_value", "prune_below"),
    "revise": ("revisions",),
}
"""The settings that only some methods have."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Each field is the flag of the same name."""

    method: str
    n: int = 8
    seed: int = 0
    max_steps: int = 40
    tokens_per_problem: int | None = None
    width: int = 4
    exploration: float = 1.0
    alpha: float = 1.0
    leaf_value: str = "rollout"
    prune_below: float | None = None
    revisions: int = 5

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("leaf_value", LEAF_VALUES)):
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{_flag(name)} is one of {', '.join(choices)}, not {value!r}")
        limits = {
            "n": (1, MAX_SAMPLES),
            "width": (1, MAX_SAMPLES),
            "max_steps": (1, MAX_STEPS),
            "tokens_per_problem": (1, 10**12),
            "revisions": (0, 1_000),
            "exploration": (0, 1_000),
            "alpha": (0, 1_000),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"{_flag(name)} must be from {low} to {high:,}, not {value}")
        if self.prune_below is not None and not math.isfinite(self.prune_below):
            raise UsageError(f"--prune-below must be a score, not {self.prune_below}")

    @classmethod
    def given(cls, method: str, **flags: object) -> "Settings":
        """From flags, which are None where left out. One that the method ignores is refused."""
        flags = {name: value for name, value in flags.items() if value is not None}
        settings = cls(method=method, **flags)  # type: ignore[arg-type]
        for name in flags:
            users = [method for method, own in OWN_SETTINGS.items() if name in own]
            if users and method not in users:
                raise UsageError(f"{_flag(name)} goes with --method {' or '.join(users)}")
        return settings

    def deciding(self) -> dict[str, object]:
        """Those that matter to the method."""
        common = ("method", "n", "seed", "max_steps", "tokens_per_problem")
        return {name: getattr(self, name) for name in common + OWN_SETTINGS.get(self.method, ())}

    fingerprint = deciding


def _flag(name: str) -> str:
    return "-n" if name == "n" else "--" + name.replace("_", "-")
