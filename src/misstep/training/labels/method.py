"""What a way of labelling implements, and what it is built from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.core.trace import Example
from misstep.data.stored.labels import LabelledTrace

if TYPE_CHECKING:
    from misstep.models.policies.loader import OpenPolicy
    from misstep.scorers.loaded import LoadedScorer


@dataclass(frozen=True, slots=True)
class LeftOut:
    """An example that gets no labels. It is counted and reported, and is no bad row."""

    why: str
    """It follows "3 traces", as "with no reference answer" does. Equal reasons are added up."""


Outcome: TypeAlias = Sequence[LabelledTrace | LeftOut] | LeftOut
"""An example's rows. A `LeftOut` among them stands for one that could not be made."""


class Method(ABC):
    """Examples in, labelled traces out. Chance must come from `--seed` and the trace's id.

    The job keeps every reply of a model or policy, so a method need do nothing for `--resume`.
    """

    settings: Mapping[str, Any]
    """All that decides the labels, as JSON. Rows record it, and `--resume` compares it."""
    soft: bool | None = False
    """Whether labels are floats. None if that is known only once all rows have been read."""
    files: Sequence[Path] = ()
    """What it reads: a run must not overwrite these, nor resume if they change."""
    is_free: bool = True
    """False if it may call a model. The input is then read once more, to show the cost first."""
    takes_batches: bool = True
    """False if a batch saves no time, and would only be finished work to lose in a crash."""
    is_plain_program: bool = False
    """Whether it calls no model, so that copies of it can run on every core."""

    @abstractmethod
    def label(self, examples: Sequence[Example]) -> Sequence[Outcome]:
        """One outcome for each example. Several rows of one need distinct `variant`s."""

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return Cost()


@dataclass(frozen=True, slots=True, kw_only=True)
class Flags:
    """The command's flags. None, False and () mean that one was not given."""

    method: str
    layout: str = "trl"
    seed: int = 0
    n: int | None = None
    labels: str | None = None
    max_steps: int | None = None
    min_ratio: float | None = None
    searches: int | None = None
    contrast: bool = False
    labels_from: Sequence[Path] = ()
    faults: str | None = None
    threshold: float | None = None
    scorers: Sequence[str] = ()
    policy: "OpenPolicy | None" = None
    recipe_of: "Callable[[Sequence[str]], LoadedScorer]"
    """Loads scorers with the command's `--threshold`, `--rules` and `--run-code`."""

    def kind_of_labels(self, *kinds: str) -> str:
        """`--labels`, or the first of `kinds` that `--format` can hold."""
        if self.labels is not None and self.labels not in kinds:
            raise UsageError(
                f"--method {self.method} has no --labels {self.labels}; use {', '.join(kinds)}"
            )
        if self.layout == "trl":
            return self.labels or kinds[0]
        if self.labels == "soft":
            raise UsageError(f"--format {self.layout} cannot hold soft labels; use --labels hard")
        return self.labels or "hard"
