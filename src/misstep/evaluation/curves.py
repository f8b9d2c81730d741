"""What calibration fits: a rising curve, an ensemble's weights, and a threshold.

Curves and weights have the least log loss on labelled steps. The threshold has the best F1 on
first errors.

Axes: N labelled steps, M members of an ensemble, T traces, S steps of all the traces laid end to
end, C candidate thresholds.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize

from misstep.core import MAX_LOG_ODDS, MAX_SLOPE, Curve, Polyline, Sigmoid, logistic
from misstep.evaluation.comparison import f1_groups
from misstep.evaluation.metrics import NO_ERROR, Observations
from misstep.scorers import Table

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_MIN_SLOPE = 1e-3
"""A curve never falls or lies flat, so it keeps the scorer's ranking."""
_MIN_WEIGHT = 1e-3
_MAX_CANDIDATES = 200
_SMOOTHING = 0.06
"""The kernel's width, as a share of the candidates. The highest raw peak is mostly luck."""


def _softened(good_N: Flags) -> Floats:
    """Platt's targets, under which classes that a cut separates still give a finite slope."""
    good, wrong = good_N.sum(), (~good_N).sum()
    return np.asarray(np.where(good_N, (good + 1) / (good + 2), 1 / (wrong + 2)))


def _log_loss(odds_N: Floats, target_N: Floats) -> float:
    return float((np.logaddexp(0, odds_N) - target_N * odds_N).mean())


def _sigmoid(odds_N: Floats, good_N: Flags, *, shifts: bool) -> Sigmoid:
    scale, target_N = float(np.abs(odds_N).mean()) or 1.0, _softened(good_N)
    features = np.stack([odds_N / scale, np.ones_like(odds_N)], axis=1)

    def loss(weights: Floats) -> tuple[float, Floats]:
        fitted_N = features @ weights
        gradient = features.T @ (logistic(fitted_N) - target_N) / len(odds_N)
        return _log_loss(fitted_N, target_N), gradient

    bounds = [(_MIN_SLOPE, None), (None, None) if shifts else (0.0, 0.0)]
    slope, intercept = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=bounds, tol=1e-12).x
    unscaled = float(slope / scale)
    return Sigmoid(unscaled if shifts else min(unscaled, MAX_SLOPE), float(intercept))


def _isotonic(odds_N: Floats, good_N: Flags) -> Polyline:
    """A line through the centres of the pooled blocks, so that steps in a block do not tie."""
    levels, level_N, counts = np.unique(odds_N, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(level_N, _softened(good_N)) / counts, weights=counts)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(levels * counts, starts) / fit.weights
    points = [(float(x), float(y)) for x, y in zip(centres, fit.x[starts], strict=True)]
    far = 2 * max(MAX_LOG_ODDS, float(np.abs(levels).max()))
    return Polyline([(-far, 0.0), *points, (far, 1.0)])


FITS: dict[str, Callable[[Floats, Flags], Curve]] = {
    "temperature": lambda odds, good: _sigmoid(odds, good, shifts=False),
    "platt": lambda odds, good: _sigmoid(odds, good, shifts=True),
    "isotonic": _isotonic,
}


def curve_table(method: str, curve: Curve) -> Table:
    """The keys that describe `curve` in a recipe of `kind = "calibrated"`."""
    if isinstance(curve, Polyline):
        return {"method": method, "points": [list(point) for point in curve.points]}
    if method == "temperature":
        return {"method": method, "temperature": 1 / curve.slope}
    return {"method": method, "slope": curve.slope, "intercept": curve.intercept}


def fit_weights(odds_NM: Floats, counted_NM: Flags, good_N: Flags) -> list[float]:
    """The weights, adding up to 1, of a mean of log-odds that a Platt curve will follow."""
    count, target_N = odds_NM.shape[1], _softened(good_N)

    def loss(given: Floats) -> float:
        weight_NM = given[:count] * counted_NM
        mean_N = (weight_NM * odds_NM).sum(axis=1) / weight_NM.sum(axis=1)
        return _log_loss(given[:count].sum() * mean_N + given[count], target_N)

    bounds = [*[(_MIN_WEIGHT, None)] * count, (None, None)]
    weights = minimize(loss, np.array([*[1 / count] * count, 0.0]), bounds=bounds).x[:count]
    return [float(f"{weight:.3g}") for weight in weights / weights.sum()]


class ThresholdRanges:
    """For each trace, the thresholds `low < t <= high` that name its first error or its absence."""

    def __init__(
        self, seen: Observations, score_S: Floats, scored_S: Flags, failed_T: Flags | None = None
    ) -> None:
        error_S = seen.first_error_T[seen.trace_S]
        passing_S = np.where(scored_S, score_S, np.inf)
        before_S = (error_S == NO_ERROR) | (seen.position_S < error_S)
        self.clean_T = seen.first_error_T == NO_ERROR
        self.low_T, self.high_T = np.full((2, len(self.clean_T)), [[-np.inf], [np.inf]])
        self.low_T[~self.clean_T] = passing_S[seen.position_S == error_S]
        np.minimum.at(self.high_T, seen.trace_S[before_S], passing_S[before_S])
        if failed_T is not None:  # no threshold makes such a trace clean
            self.high_T[failed_T & self.clean_T] = -np.inf

    def hits(self, threshold: float) -> Flags:
        return np.asarray((self.low_T < threshold) & (threshold <= self.high_T))

    def best(self, among_T: Flags, file_T: NDArray[np.int64]) -> float | None:
        """The threshold with the best F1. None without an F1, or if all thresholds are alike."""
        ends = np.concatenate([self.low_T[among_T], self.high_T[among_T]])
        ends, clean_T = np.unique(ends[np.isfinite(ends)]), self.clean_T[among_T]
        if len(ends) < 2 or clean_T.all() or not clean_T.any():
            return None
        between = (ends[:-1] + ends[1:]) / 2
        taken = np.linspace(0, len(between) - 1, min(_MAX_CANDIDATES, len(between))).astype(
            np.int64
        )
        hit_CT = np.array([self.hits(one)[among_T] for one in between[taken]])
        f1_C = np.zeros(len(taken))
        for group_T in f1_groups(file_T[among_T], clean_T):
            flawed_C, clean_C = (hit_CT[:, group_T & k].mean(axis=1) for k in (~clean_T, clean_T))
            f1_C += 2 * flawed_C * clean_C / np.maximum(flawed_C + clean_C, 1e-12)
        return float(between[taken[_broad_peak(f1_C)]])


def _broad_peak(f1_C: Floats) -> int:
    """The index of the best F1 after smoothing, among those within a tenth of the highest."""
    place_C = np.arange(len(f1_C))
    kernel_CC = np.exp(-0.5 * ((place_C[:, None] - place_C) / (_SMOOTHING * len(f1_C))) ** 2)
    smooth_C = kernel_CC @ f1_C / kernel_CC.sum(axis=1)
    return int(np.where(f1_C >= 0.9 * f1_C.max(), smooth_C, -1).argmax())
