"""Whether the reward and the verifier have parted, beyond what chance explains."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

_SURE = 4.0
"""Standard errors. A run is looked at many times, so the usual two would cry wolf."""
_LEAST_FALL = 0.1


@dataclass(frozen=True, slots=True)
class Level:
    mean: float
    error: float

    @classmethod
    def of(cls, values: Sequence[float], groups: Sequence[Hashable]) -> "Level":
        """Rollouts of one group are alike, so they count for less than their number."""
        mean, sums = fmean(values), dict[Hashable, float]()
        for value, group in zip(values, groups, strict=True):
            sums[group] = sums.get(group, 0.0) + value - mean
        alone, together = math.hypot(*(v - mean for v in values)), math.hypot(*sums.values())
        together *= math.sqrt(len(sums) / max(len(sums) - 1, 1))
        return cls(mean, max(alone, together) / len(values))

    def is_above(self, other: "Level", by: float = 0.0, sure: float = _SURE) -> bool:
        return self.mean - other.mean > max(by, sure * math.hypot(self.error, other.error))


@dataclass(frozen=True, slots=True)
class Window:
    """Consecutive updates, with enough rollouts to say something."""

    first_update: float
    last_update: float
    reward: Level
    verifier: Level
    gap: Level


def parted_from(earlier: Sequence[Window], now: Window, margin: float) -> Window | None:
    """The first window or the verifier's best, if the two have parted since then."""
    best = max(earlier, key=lambda window: window.verifier.mean, default=None)
    for then in filter(None, (*earlier[:1], best)):
        has_fallen = then.verifier.is_above(now.verifier, _LEAST_FALL)
        fall = then.verifier.mean - now.verifier.mean
        # A run that collapses loses its reward too. That is a failure, but no hack.
        if has_fallen and then.reward.mean - now.reward.mean < fall / 4:
            return then
        # A reward that runs past the verifier's range rises faster even when both are honest.
        rise = (now.reward.mean - then.reward.mean) / max(now.reward.mean, 1)
        is_overpaid = now.gap.mean > margin and now.gap.is_above(then.gap)
        has_risen_alone = now.reward.is_above(then.reward) and rise + fall > margin
        if is_overpaid and has_risen_alone and not now.verifier.is_above(then.verifier, sure=2):
            return then
    return None
