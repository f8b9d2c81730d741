"""The settings of a search method, and the configs of the `solve` and `select` jobs."""

import math
from typing import Annotated

from misstep.core.config import COST, Config, Option
from misstep.core.errors import UsageError
from misstep.core.settings import setting

METHODS = ("majority", "best-of-n", "weighted", "beam", "dvts", "mcts", "particles", "revise")
LEAF_VALUES = ("rollout", "scorer")
MAX_SAMPLES = 65_536
MAX_STEPS = 5_000

_METHOD = "The method"
_COMMON_SETTINGS = ("method", "n", "seed", "max_steps", "tokens_per_problem")
_OWN_SETTINGS = {
    "beam": ("width",),
    "dvts": ("width",),
    "mcts": ("width", "exploration", "alpha", "leaf_value", "prune_below"),
    "revise": ("revisions",),
}


class SearchOptions(Config):
    """A search method and its settings. They are also the keys of a flywheel's `[search]`."""

    method: Annotated[
        str, Option(f"One of {', '.join(METHODS)}.", "NAME", _METHOD, choices=METHODS)
    ] = "beam"
    n: Annotated[
        int,
        Option(
            "How many solutions, candidate steps in a round, particles, or attempts of revise.",
            "N",
            _METHOD,
            min=1,
            max=MAX_SAMPLES,
        ),
    ] = 8
    seed: Annotated[
        int, Option("With a problem's id and text, it decides the samples.", "N", _METHOD)
    ] = 0
    max_steps: Annotated[
        int, Option("The most steps in a trace.", "N", _METHOD, min=1, max=MAX_STEPS)
    ] = 40
    width: Annotated[
        int,
        Option(
            "beam, dvts, mcts: how many candidate steps each survivor, subtree or node gets.",
            "M",
            _METHOD,
            min=1,
            max=MAX_SAMPLES,
        ),
    ] = 4
    exploration: Annotated[
        float, Option("mcts: the weight of exploration.", "C", _METHOD, min=0, max=1_000)
    ] = 1.0
    alpha: Annotated[
        float, Option("mcts: the weight of a node's own score.", "A", _METHOD, min=0, max=1_000)
    ] = 1.0
    leaf_value: Annotated[
        str,
        Option(
            "mcts: value a leaf by a rollout from it (rollout), or by its own score (scorer).",
            "HOW",
            _METHOD,
            choices=LEAF_VALUES,
        ),
    ] = "rollout"
    prune_below: Annotated[
        float | None, Option("mcts: stop a branch that scores less than this.", "T", _METHOD)
    ] = None
    revisions: Annotated[
        int,
        Option("revise: how often a step may be written again.", "N", _METHOD, min=0, max=1_000),
    ] = 5
    tokens_per_problem: Annotated[
        int | None,
        Option(
            "The most tokens that the policy may generate for one problem.",
            "N",
            COST,
            min=1,
            max=10**12,
        ),
    ] = None

    def check(self) -> None:
        super().check()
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
