"""Statistics: bootstrap intervals, agreement, calibration curves, AUROC and first-error metrics.

Items of one problem are not independent, so the bootstrap resamples whole groups. Each metric
therefore takes weights, which say how many times an item counts, and is None where it is undefined.

Axes: U units that were rated, K categories, N items, F features.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval: TypeAlias = tuple[float, float]
Numbers: TypeAlias = NDArray[np.float64]

LEVEL = 0.95
RESAMPLES = 1_000


@dataclass(frozen=True, slots=True)
class Estimate:
    """A metric and its value on each resample; None where it is undefined.

    Those of the same seed and groups have the same resamples, so their differences are paired.
    """

    value: float | None
    draws: tuple[float | None, ...] = field(default=(), repr=False)

    @property
    def interval(self) -> Interval | None:
        return percentile_interval(self.draws)

    @property
    def interval_json(self) -> list[float] | None:
        interval = self.interval
        return list(interval) if interval else None

    def __sub__(self, other: "Estimate") -> "Estimate":
        return _combined(lambda both: both[0] - both[1], (self, other))


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The unweighted mean; undefined wherever one of them is."""
    return _combined(fmean, estimates)


def _combined(rule: Callable[[list[float]], float], estimates: Sequence[Estimate]) -> Estimate:
    def where_defined(values: Sequence[float | None]) -> float | None:
        numbers = [value for value in values if value is not None]
        return rule(numbers) if numbers and len(numbers) == len(values) else None

    if (value := where_defined([one.value for one in estimates])) is None:
        return Estimate(None)
    draws = zip(*(one.draws for one in estimates), strict=True)
    return Estimate(value, tuple(map(where_defined, draws)))


def bootstrap(
    metrics: Callable[[NDArray[np.float64]], Sequence[float | None]], group_count: int, *, seed: int
) -> list[Estimate]:
    """An estimate of each value of `metrics`, which takes how many times each group counts."""
    values = metrics(np.ones(group_count))
    if all(value is None for value in values):
        return [Estimate(None)] * len(values)
    draws = zip(*map(metrics, resample_groups(group_count, seed=seed)), strict=True)
    return list(map(Estimate, values, draws))


def resample_groups(group_count: int, *, seed: int) -> Iterator[NDArray[np.float64]]:
    """For each resample, how many times each group was drawn."""
    generator = np.random.default_rng(seed)
    for _ in range(RESAMPLES):
        drawn = generator.integers(max(group_count, 1), size=group_count)
        yield np.bincount(drawn, minlength=group_count).astype(np.float64)


def percentile_interval(draws: Iterable[float | None]) -> Interval | None:
    """The central share `LEVEL` of the draws on which the statistic was defined."""
    defined = [draw for draw in draws if draw is not None]
    if not defined:
        return None
    tail = (1 - LEVEL) / 2
    low, high = np.quantile(defined, [tail, 1 - tail])
    return float(low), float(high)


def cohen_kappa(confusion_KK: Numbers) -> float | None:
    """The kappa of Cohen (1960), for two raters who each have their own rates of the categories."""
    if not (total := confusion_KK.sum()):
        return None
    chance = confusion_KK.sum(axis=0) @ confusion_KK.sum(axis=1) / total**2
    return _beyond_chance(np.trace(confusion_KK) / total, chance)


def observed_agreement(counts_UK: Numbers, weights_U: Numbers) -> float | None:
    """The mean share of a unit's pairs of raters that agree. Every unit needs two ratings."""
    if not weights_U.sum():
        return None
    return float(np.average(_agreeing_share(counts_UK), weights=weights_U))


def fleiss_kappa(counts_UK: Numbers, weights_U: Numbers) -> float | None:
    """The kappa of Fleiss (1971). Departure: units may differ in their number of raters."""
    if (observed := observed_agreement(counts_UK, weights_U)) is None:
        return None
    shares_UK = counts_UK / counts_UK.sum(axis=1, keepdims=True)
    rates_K = np.average(shares_UK, axis=0, weights=weights_U)
    return _beyond_chance(observed, float(rates_K @ rates_K))


def krippendorff_alpha(counts_UK: Numbers, weights_U: Numbers) -> float | None:
    """The nominal alpha of Krippendorff (2011). A unit weighs as much as it has ratings."""
    observed = observed_agreement(counts_UK, weights_U * counts_UK.sum(axis=1))
    if observed is None:
        return None
    totals_K = weights_U @ counts_UK
    return _beyond_chance(observed, _agreeing_share(totals_K[None])[0])


def _agreeing_share(counts_UK: Numbers) -> Numbers:
    raters_U = counts_UK.sum(axis=1)
    share_U: Numbers = (counts_UK * (counts_UK - 1)).sum(axis=1) / (raters_U * (raters_U - 1))
    return share_U


def _beyond_chance(observed: float, chance: float) -> float | None:
    """With one category in use, chance alone explains all agreement."""
    return None if chance > 1 - 1e-12 else float((observed - chance) / (1 - chance))


_RIDGE = 1.0
_MAX_ROUNDS = 50


def fit_logistic(
    features_NF: NDArray[np.float64], outcome_N: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The weights of a ridge logistic regression on a few features, by Newton's method.

    All are penalised, so they stay finite even when one class is missing.
    """
    weights_F = np.zeros(features_NF.shape[1])
    penalty_FF = _RIDGE * np.eye(len(weights_F))
    for _ in range(_MAX_ROUNDS):
        probability_N = logistic(features_NF @ weights_F)
        gradient_F = features_NF.T @ (probability_N - outcome_N) + _RIDGE * weights_F
        hessian_FF = (
            features_NF.T * (probability_N * (1 - probability_N))
        ) @ features_NF + penalty_FF
        change_F = np.linalg.solve(hessian_FF, gradient_F)
        weights_F = weights_F - change_F
        if np.abs(change_F).max() < 1e-9:
            break
    return weights_F


def logistic(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    # Written with tanh because exp overflows on large logits.
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


SUREST = 1e-6
"""A score at the end of its range is read as this far inside it, so that log-odds are finite."""
MAX_LOG_ODDS = math.log((1 - SUREST) / SUREST)
MAX_SLOPE = 1e6
"""The steepest slope that temperature scaling may fit."""


def log_odds(scores: ArrayLike, bounds: tuple[float, float]) -> NDArray[np.float64]:
    """The scores as log-odds. Those with an unbounded range are taken to be that already."""
    low, high = bounds
    given = np.asarray(scores, dtype=np.float64)
    if not math.isfinite(high - low):
        return given
    share = np.clip((given - low) / (high - low), SUREST, 1 - SUREST)
    return np.asarray(np.log(share / (1 - share)))


@dataclass(frozen=True, slots=True)
class Sigmoid:
    """Platt scaling; with no intercept, temperature scaling at 1 / slope."""

    slope: float
    intercept: float = 0.0

    def __call__(self, odds: NDArray[np.float64]) -> NDArray[np.float64]:
        return logistic(self.slope * odds + self.intercept)


@dataclass(frozen=True, slots=True)
class Polyline:
    """A curve that is straight between its points, and level beyond them."""

    points: Sequence[tuple[float, float]]

    def __call__(self, odds: NDArray[np.float64]) -> NDArray[np.float64]:
        across, up = np.transpose(self.points)
        return np.asarray(np.interp(odds, across, up))


Curve = Sigmoid | Polyline
"""A rising curve from a scorer's log-odds to the probability that a step is good."""


def accuracy(hits: NDArray[np.float64], weights: NDArray[np.float64]) -> float | None:
    """The weighted mean of `hits`; None if nothing has weight."""
    total = float(weights.sum())
    return float((hits * weights).sum()) / total if total else None


def harmonic_f1(error_accuracy: float | None, clean_accuracy: float | None) -> float | None:
    """ProcessBench's F1 (Zheng et al., arXiv 2412.06559), which is 0 if both accuracies are.

    It is the harmonic mean of the accuracy on flawed traces, where the exact step must be named,
    and that on clean traces.
    """
    if error_accuracy is None or clean_accuracy is None:
        return None
    total = error_accuracy + clean_accuracy
    return 2 * error_accuracy * clean_accuracy / total if total else 0.0


class Ranking:
    """Scored items, sorted once so that each resample of them takes linear time."""

    def __init__(self, scores: NDArray[np.float64], good: NDArray[np.bool_]) -> None:
        levels, self._level = np.unique(scores, return_inverse=True)
        self._level_count = len(levels)
        self._good = good

    def auroc(self, weights: NDArray[np.float64]) -> float | None:
        """The probability that a good item outscores a wrong one, a tie counting half.

        None unless both kinds have weight.
        """
        good = np.bincount(self._level, weights * self._good, self._level_count)
        wrong = np.bincount(self._level, weights * ~self._good, self._level_count)
        pairs = float(good.sum() * wrong.sum())
        return float((good * (np.cumsum(wrong) - wrong / 2)).sum()) / pairs if pairs else None


BINS = 10


class Bin(NamedTuple):
    steps: int
    chance: float
    """The mean predicted probability."""
    share_good: float


class Reliability:
    """How far predicted probabilities are from what happened."""

    def __init__(self, probabilities: NDArray[np.float64], good: NDArray[np.bool_]) -> None:
        self._probabilities, self._good = probabilities, good
        self._bin = np.minimum((probabilities * BINS).astype(np.int64), BINS - 1)

    def ece(self, weights: NDArray[np.float64]) -> float | None:
        """The expected calibration error, over bins of equal width."""
        excess = np.bincount(self._bin, weights * (self._probabilities - self._good), BINS)
        return float(np.abs(excess).sum() / total) if (total := weights.sum()) else None

    def brier(self, weights: NDArray[np.float64]) -> float | None:
        squares = (self._probabilities - self._good) ** 2
        return float((weights * squares).sum() / total) if (total := weights.sum()) else None

    def bins(self) -> list[Bin]:
        """The bins that are not empty."""
        members = (self._bin == number for number in np.unique(self._bin))
        return [
            Bin(int(m.sum()), float(self._probabilities[m].mean()), float(self._good[m].mean()))
            for m in members
        ]
