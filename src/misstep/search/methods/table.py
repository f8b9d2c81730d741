"""The methods by name, and what each is likely to ask for."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from misstep.models.scheduler import Work
from misstep.search.choice import Outcome
from misstep.search.config import SearchOptions
from misstep.search.methods.beam import beam, dvts
from misstep.search.methods.mcts import mcts
from misstep.search.methods.particles import particles
from misstep.search.methods.revise import revise
from misstep.search.methods.sampling import best_of_n, majority, weighted
from misstep.search.session import Session

METHODS: Mapping[str, Callable[[Session], Work[Outcome]]] = {
    "majority": majority,
    "best-of-n": best_of_n,
    "weighted": weighted,
    "beam": beam,
    "dvts": dvts,
    "mcts": mcts,
    "particles": particles,
    "revise": revise,
}


class Demand(NamedTuple):
    """For one problem."""

    solutions: int
    steps: int


def likely_demand(options: SearchOptions, depth: int) -> Demand:
    """If solutions have `depth` steps, and `revise` writes each twice."""
    n, method = options.n, options.method
    if method in ("majority", "best-of-n", "weighted"):
        return Demand(n, 0)
    if method == "mcts":
        return Demand(n, n * (1 if options.leaf_value == "rollout" else depth * options.width))
    return Demand(0, depth * (2 if method == "revise" else n))
