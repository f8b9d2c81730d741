"""Uncertainty sampling: people's time goes first to where a scorer is least sure."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from misstep.core.budget import Cost
from misstep.core.contract import why_no_scores
from misstep.core.errors import UsageError
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example, Trace
from misstep.scorers.column import showing_columns
from misstep.scorers.recipe import LoadedScorer
from misstep.training.annotation.inputs import Gathered

_BATCH = 32


def least_sure_first(
    found: Sequence[Gathered], recipe: LoadedScorer, on_progress: Callable[[int], None]
) -> tuple[list[Gathered], int]:
    """The new order, and how many items come last because the scorer has no scores for them."""
    examples = _scorable(found, recipe)
    if not examples:
        raise UsageError(
            f"scorer {recipe.scorer.info.name} has scores for none of the traces; "
            "stored scores must have the ids of the input"
        )
    scored: dict[int, ScoredTrace] = {}
    for start in range(0, len(examples), _BATCH):
        batch = examples[start : start + _BATCH]
        with redirect_stdout(sys.stderr), showing_columns(batch):
            results = recipe.score([_trace(example, recipe) for example in batch])
        scored.update(zip(map(id, batch), results, strict=True))
        on_progress(len(batch))

    def sureness(each: Gathered) -> tuple[float, float]:
        sides = [scored[id(row.example)] for row in each.rows if id(row.example) in scored]
        if len(sides) < len(each.rows):
            return math.inf, 0.0
        if each.item.is_pair:
            return _gap(sides, each.item.fork), 0.0
        return _margin(sides[0], recipe.threshold), sides[0].coverage

    keys = list(map(sureness, found))
    order = sorted(range(len(found)), key=keys.__getitem__)
    return [found[index] for index in order], sum(math.isinf(key[0]) for key in keys)


def likely_ordering_cost(found: Sequence[Gathered], recipe: LoadedScorer) -> Cost:
    return recipe.likely_cost([_trace(example, recipe) for example in _scorable(found, recipe)])


def _scorable(found: Sequence[Gathered], recipe: LoadedScorer) -> list[Example]:
    examples = {id(row.example): row.example for each in found for row in each.rows}.values()
    return [one for one in examples if why_no_scores(recipe.scorer, _trace(one, recipe)) is None]


def _trace(example: Example, recipe: LoadedScorer) -> Trace:
    return example.trace_for(reads_references=recipe.scorer.info.reads_references)


def _margin(scored: ScoredTrace, threshold: float) -> float:
    """Steps after the first fault would not be judged, so doubt about them is worth nothing."""
    first = None if scored.trace.is_agent_run else scored.first_error
    steps = scored.steps if first is None else scored.steps[: first + 1]
    return min((abs(s.score - threshold) for s in steps if s.score is not None), default=0.0)


def _gap(sides: Sequence[ScoredTrace], fork: int | None) -> float:
    one, other = (side.score if fork is None else side.steps[fork].score for side in sides)
    return 0.0 if one is None or other is None else abs(one - other)
