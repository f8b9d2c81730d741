"""From the verdicts on a trace's steps to one score for the trace."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from misstep.core.errors import UsageError
from misstep.core.scorer import Abstention, Meaning, ScorerInfo, Verdict

UNFINISHED = frozenset({Abstention.TOO_LONG, Abstention.TIMED_OUT})
"""Abstentions that leave a trace with no score, or a step too hard to score would pay."""
UNVERIFIED = UNFINISHED | {Abstention.UNREADABLE}
"""Abstentions that may hide a fault, and so must never do better than one."""


def _weighted_mean(scores: Sequence[float], weights: Sequence[float]) -> float | None:
    heaviest = max(weights)
    if heaviest == 0:
        return None
    shares = [weight / heaviest for weight in weights]  # so that no sum overflows
    mean = math.fsum(s * w for s, w in zip(scores, shares, strict=True)) / math.fsum(shares)
    return min(max(mean, min(scores)), max(scores))  # rounding must not leave the range


_COMBINE: dict[str, Callable[[Sequence[float], Sequence[float]], float | None]] = {
    "min": lambda scores, _: min(scores),
    "product": lambda scores, _: math.prod(scores),
    "last": lambda scores, _: scores[-1],
    "mean": lambda scores, _: _weighted_mean(scores, [1.0] * len(scores)),
    "weighted": _weighted_mean,
}
AGGREGATES = tuple(_COMBINE)
_DEFAULTS = {Meaning.VALIDITY: "min", Meaning.VALUE: "last", Meaning.PROGRESS: "mean"}


@dataclass(frozen=True, slots=True)
class Aggregation:
    """One of `AGGREGATES`. Under `weighted`, step i weighs i (from 1) unless weights are given."""

    name: str
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.name not in AGGREGATES:
            raise UsageError(f"unknown aggregate {self.name!r}; use one of {', '.join(AGGREGATES)}")
        if self.weights is None:
            return
        if self.name != "weighted":
            raise UsageError(f"weights go with the aggregate 'weighted', not with {self.name!r}")
        if not all(math.isfinite(w) and w >= 0 for w in self.weights) or not any(self.weights):
            raise UsageError("weights must be finite and not negative, with at least one above 0")

    def objection(self, step_count: int) -> str | None:
        """Why a trace of this many steps cannot be aggregated, if it cannot."""
        if self.weights is not None and step_count > len(self.weights):
            return f"{step_count} steps but {len(self.weights)} weights; give one for every step"
        return None

    def __call__(self, verdicts: Sequence[Verdict]) -> float | None:
        """The trace's score. Abstentions and corrected faults drop out, with their weights."""
        if objection := self.objection(len(verdicts)):
            raise UsageError(objection)
        scores, weights = [], []
        for i, verdict in enumerate(verdicts):
            if verdict.abstention in UNFINISHED:
                return None
            if verdict.score is not None and verdict.corrected_in is None:
                scores.append(verdict.score)
                weights.append(self.weights[i] if self.weights else i + 1.0)
        return _COMBINE[self.name](scores, weights) if scores else None


def choose_aggregation(
    info: ScorerInfo, name: str | None = None, weights: Sequence[float] | None = None
) -> Aggregation:
    """The named aggregation, or else the one that suits the meaning of the scorer's numbers."""
    if name is None:
        name = _DEFAULTS[info.meaning] if weights is None else "weighted"
    try:
        numbers = None if weights is None else tuple(float(weight) for weight in weights)
    except (TypeError, ValueError):
        raise UsageError(f"weights must be a list of numbers, not {weights!r}") from None
    low, high = info.range
    if name == "product" and (info.meaning == Meaning.PROGRESS or low < 0 or high > 1):
        raise UsageError(
            f"the aggregate 'product' multiplies probabilities, but scorer {info.name} gives "
            f"{info.meaning} from {low:g} to {high:g}; use {_DEFAULTS[info.meaning]!r}"
        )
    return Aggregation(name, numbers)


def unit_score(score: float, bounds: tuple[float, float]) -> float:
    """A score from 0 to 1: linear within a bounded range, and otherwise read as a logit."""
    low, high = bounds
    if math.isfinite(low) and math.isfinite(high):
        return (score - low) / (high - low)
    return (1 + math.tanh(score / 2)) / 2
