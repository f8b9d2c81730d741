"""The settings of a search method, and the configs of the `solve` and `select` jobs."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import (
    COST,
    Config,
    CostOptions,
    JobConfig,
    LimitProblems,
    Listener,
    Option,
    UsageError,
    setting,
)
from misstep.data import (
    OutcomeColumn,
    Problems,
    ReadingOptions,
    Report,
    Resume,
    RunOptions,
    input_option,
    output_option,
)
from misstep.models.policies import POLICY, SamplingOptions
from misstep.scorers import ScoringOptions

if TYPE_CHECKING:
    from misstep.search.job import SolveJob
    from misstep.search.selection import SelectJob

METHODS = ("majority", "best-of-n", "weighted", "beam", "dvts", "mcts", "particles", "revise")
LEAF_VALUES = ("rollout", "scorer")
SELECTION_METHODS = ("majority", "best-of-n", "weighted", "compare")
MAX_SAMPLES = 65_536
MAX_STEPS = 5_000

_METHOD = "The method"
_CHOICES = {"method": METHODS, "leaf_value": LEAF_VALUES}
_LIMITS = {
    "n": (1, MAX_SAMPLES),
    "width": (1, MAX_SAMPLES),
    "max_steps": (1, MAX_STEPS),
    "tokens_per_problem": (1, 10**12),
    "revisions": (0, 1_000),
    "exploration": (0, 1_000),
    "alpha": (0, 1_000),
}
_COMMON_SETTINGS = ("method", "n", "seed", "max_steps", "tokens_per_problem")
_OWN_SETTINGS = {
    "beam": ("width",),
    "dvts": ("width",),
    "mcts": ("width", "exploration", "alpha", "leaf_value", "prune_below"),
    "revise": ("revisions",),
}


class SearchOptions(Config):
    """A search method and its settings. They are also the keys of a flywheel's `[search]`."""

    method: Annotated[str, Option(f"One of {', '.join(METHODS)}.", "NAME", _METHOD)] = "beam"
    n: Annotated[
        int,
        Option(
            "How many solutions, candidate steps in a round, particles, or attempts of revise.",
            "N",
            _METHOD,
        ),
    ] = 8
    seed: Annotated[
        int, Option("With a problem's id and text, it decides the samples.", "N", _METHOD)
    ] = 0
    max_steps: Annotated[int, Option("The most steps in a trace.", "N", _METHOD)] = 40
    width: Annotated[
        int,
        Option(
            "beam, dvts, mcts: how many candidate steps each survivor, subtree or node gets.",
            "M",
            _METHOD,
        ),
    ] = 4
    exploration: Annotated[float, Option("mcts: the weight of exploration.", "C", _METHOD)] = 1.0
    alpha: Annotated[float, Option("mcts: the weight of a node's own score.", "A", _METHOD)] = 1.0
    leaf_value: Annotated[
        str,
        Option(
            "mcts: value a leaf by a rollout from it (rollout), or by its own score (scorer).",
            "HOW",
            _METHOD,
        ),
    ] = "rollout"
    prune_below: Annotated[
        float | None, Option("mcts: stop a branch that scores less than this.", "T", _METHOD)
    ] = None
    revisions: Annotated[
        int, Option("revise: how often a step may be written again.", "N", _METHOD)
    ] = 5
    tokens_per_problem: Annotated[
        int | None,
        Option("The most tokens that the policy may generate for one problem.", "N", COST),
    ] = None

    def check(self) -> None:
        super().check()
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{setting(name)} is one of {', '.join(choices)}, not {value!r}")
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"{setting(name)} must be from {low} to {high:,}, not {value}")
        if self.prune_below is not None and not math.isfinite(self.prune_below):
            raise UsageError(f"{setting('prune_below')} must be a score, not {self.prune_below}")
        for name in self.given(*SearchOptions.model_fields):
            methods = [method for method, own in _OWN_SETTINGS.items() if name in own]
            if methods and self.method not in methods:
                wanted = f"{setting('method')} {' or '.join(methods)}"
                raise UsageError(f"{setting(name)} goes with {wanted}")

    def fingerprint(self) -> dict[str, object]:
        """The settings that this method uses, as a row's `searched_by` records them."""
        names = (*_COMMON_SETTINGS, *_OWN_SETTINGS.get(self.method, ()))
        return {name: getattr(self, name) for name in names}


class SolveConfig(
    JobConfig,
    RunOptions,
    SamplingOptions,
    SearchOptions,
    ScoringOptions,
    CostOptions,
    ReadingOptions,
):
    """The settings of `misstep.solve`, which is the command `search`."""

    without = ("weights", "solution_column", "label_column", "split", "min_step_chars")

    problems: Problems
    policy: Annotated[Any, POLICY]
    vs_majority: Annotated[
        bool,
        Option(
            "Also run majority vote with as many tokens, and show the gain over it.", group=_METHOD
        ),
    ] = False
    report: Report = None
    limit: LimitProblems = None

    def check(self) -> None:
        super().check()
        if self.vs_majority and self.method == "majority":
            raise UsageError(
                f"{setting('vs_majority')} compares another {setting('method')} with majority vote"
            )

    def build(self, listener: Listener) -> "SolveJob":
        from misstep.search.job import SolveJob

        return SolveJob(self, listener)


class SelectConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    """The settings of `misstep.select`."""

    without = ("label_column",)

    pools: Annotated[
        tuple[Path, ...],
        input_option("POOLS", "Files with several solutions a problem, folders, or - for stdin."),
    ]
    output: Annotated[
        Path | None,
        output_option("OUT", "Write each problem's chosen solution here, or - for stdout."),
    ] = None
    method: Annotated[
        str | None,
        Option(
            "Whose choice the rows hold: majority, best-of-n, weighted (the default), or compare "
            "(the default with {judge}).",
            "NAME",
        ),
    ] = None
    judge: Annotated[
        str | None,
        Option(
            "Also choose with a judge that compares solutions. Options follow after commas: "
            "url=, style=reason|rubric|principles, tournament=knockout|elo|together, votes=.",
            "MODEL",
        ),
    ] = None
    limit: LimitProblems = None
    resume: Resume = False
    outcome_column: OutcomeColumn = None

    @property
    def chosen_by(self) -> str:
        """The method whose choice the rows hold."""
        default = "weighted" if self.judge is None else "compare"
        return (self.method or default).replace("_", "-")

    def check(self) -> None:
        super().check()
        if self.chosen_by not in SELECTION_METHODS:
            raise UsageError(
                f"unknown {setting('method')} {self.chosen_by!r}; "
                f"use one of {', '.join(SELECTION_METHODS)}"
            )
        if self.chosen_by == "compare" and self.judge is None:
            raise UsageError(
                f"{setting('method', 'compare')} needs a judge; name one with "
                f"{setting('judge', 'MODEL')}"
            )

    def build(self, listener: Listener) -> "SelectJob":
        from misstep.search.selection import SelectJob

        return SelectJob(self, listener)
