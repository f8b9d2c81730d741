"""Fit on all the labels, and report what such a fit does on problems that it has not seen.

Axes: T traces, S steps of all the traces laid end to end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize

from misstep.core.aggregation import unit_score
from misstep.core.budget import metering
from misstep.core.contract import checked_verdicts
from misstep.core.errors import InputError, UsageError
from misstep.core.scorer import Scorer
from misstep.core.stats import (
    MAX_LOG_ODDS,
    MAX_SLOPE,
    Curve,
    Polyline,
    Ranking,
    Reliability,
    Sigmoid,
    log_odds,
    logistic,
)
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.evaluation.comparison import Pool, Scores, estimate, f1_groups, mean_f1, over_steps
from misstep.evaluation.files import traces_for
from misstep.evaluation.metrics import NO_ERROR, Observations
from misstep.scorers.combine.ensemble import common_range, in_common_range
from misstep.scorers.combine.veto import Wrapper, is_binding
from misstep.scorers.config import Table
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.specs import ensemble_of, part_names, under

# MERGED, fold this into the docstring or drop it:
# Curves and ensemble weights with the least log loss on labelled steps.
#
# Axes: N steps, M members of an ensemble.


Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

LEAST_SLOPE = 1e-3
"""A curve never falls or lies flat, so it keeps the scorer's ranking."""
_LEAST_WEIGHT = 1e-3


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

    bounds = [(LEAST_SLOPE, None), (None, None) if shifts else (0.0, 0.0)]
    slope, intercept = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=bounds, tol=1e-12).x
    unscaled = float(slope / scale)
    return Sigmoid(unscaled if shifts else min(unscaled, MAX_SLOPE), float(intercept))


def _isotonic(odds_N: Floats, good_N: Flags) -> Polyline:
    """Through the centres of the pooled blocks, so that steps within a block do not tie."""
    levels, level_N, counts = np.unique(odds_N, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(level_N, _softened(good_N)) / counts, weights=counts)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(levels * counts, starts) / fit.weights
    points = [(float(x), float(y)) for x, y in zip(centres, fit.x[starts], strict=True)]
    far = 2 * max(MAX_LOG_ODDS, float(np.abs(levels).max()))
    return Polyline([(-far, 0.0), *points, (far, 1.0)])


METHODS: dict[str, Callable[[Floats, Flags], Curve]] = {
    "temperature": lambda odds, good: _sigmoid(odds, good, shifts=False),
    "platt": lambda odds, good: _sigmoid(odds, good, shifts=True),
    "isotonic": _isotonic,
}


def curve_table(method: str, curve: Curve) -> Table:
    """The keys of `kind = "calibrated"`."""
    if isinstance(curve, Polyline):
        return {"method": method, "points": [list(point) for point in curve.points]}
    if method == "temperature":
        return {"method": method, "temperature": 1 / curve.slope}
    return {"method": method, "slope": curve.slope, "intercept": curve.intercept}


def fit_weights(odds_NM: Floats, counted_NM: Flags, good_N: Flags) -> list[float]:
    """For a weighted mean of log-odds that a Platt curve follows. They add up to 1."""
    count, target_N = odds_NM.shape[1], _softened(good_N)

    def loss(given: Floats) -> float:
        weight_NM = given[:count] * counted_NM
        mean_N = (weight_NM * odds_NM).sum(axis=1) / weight_NM.sum(axis=1)
        return _log_loss(given[:count].sum() * mean_N + given[count], target_N)

    bounds = [*[(_LEAST_WEIGHT, None)] * count, (None, None)]
    weights = minimize(loss, np.array([*[1 / count] * count, 0.0]), bounds=bounds).x[:count]
    return [float(f"{weight:.3g}") for weight in weights / weights.sum()]


# The threshold with the best F1 on first errors.
#
# Axes: T traces, S steps of all the traces laid end to end, C candidate thresholds.


_CANDIDATES = 200
_SMOOTHING = 0.06
"""As a share of the candidates. F1 is jagged, and its highest peak is mostly luck."""


class Windows:
    """A trace's first error, or its absence, is named by thresholds t with `low < t <= high`."""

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
        """None without both flawed and clean traces, or if all thresholds are alike."""
        ends = np.concatenate([self.low_T[among_T], self.high_T[among_T]])
        ends, clean_T = np.unique(ends[np.isfinite(ends)]), self.clean_T[among_T]
        if len(ends) < 2 or clean_T.all() or not clean_T.any():
            return None
        between = (ends[:-1] + ends[1:]) / 2
        taken = np.linspace(0, len(between) - 1, min(_CANDIDATES, len(between))).astype(np.int64)
        hit_CT = np.array([self.hits(one)[among_T] for one in between[taken]])
        f1_C = np.zeros(len(taken))
        for group_T in f1_groups(file_T[among_T], clean_T):
            flawed_C, clean_C = (hit_CT[:, group_T & k].mean(axis=1) for k in (~clean_T, clean_T))
            f1_C += 2 * flawed_C * clean_C / np.maximum(flawed_C + clean_C, 1e-12)
        return float(between[taken[_broad_peak(f1_C)]])


def _broad_peak(f1_C: Floats) -> int:
    """The best after smoothing, of those within a tenth of the highest."""
    place_C = np.arange(len(f1_C))
    kernel_CC = np.exp(-0.5 * ((place_C[:, None] - place_C) / (_SMOOTHING * len(f1_C))) ** 2)
    smooth_C = kernel_CC @ f1_C / kernel_CC.sum(axis=1)
    return int(np.where(f1_C >= 0.9 * f1_C.max(), smooth_C, -1).argmax())


# Where the scores to calibrate come from: one scorer, or an ensemble whose weights are fitted.


@dataclass(frozen=True, slots=True)
class Source:
    recipe: LoadedScorer
    scores: Scores
    weights: dict[str, float] | None = None


Refit = Callable[[Flags], Source]
"""From the steps whose labels may be used."""


def by_step(recipe: LoadedScorer) -> LoadedScorer:
    """No figure here uses a trace's score, so a recipe's weights cannot fall short."""
    return recipe.with_settings(aggregate="mean")


class _Remembered(Wrapper):
    """Every fold scores the same traces again."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer.info.name, [scorer], scorer.info.meaning, scorer.info.range)
        self.is_binding = is_binding(scorer)
        self._known: dict[Trace, list[Verdict]] = {}

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        new = [trace for trace in traces if trace not in self._known]
        self._known.update(zip(new, checked_verdicts(self._inner[0], new), strict=True))
        return [self._known[trace] for trace in traces]


class LearnedEnsemble:
    def __init__(self, members: Sequence[LoadedScorer], vetoes: Sequence[LoadedScorer]) -> None:
        self._members, self._vetoes = (
            [replace(one, scorer=_Remembered(one.scorer)) for one in recipes]
            for recipes in (members, vetoes)
        )

    def weighing(self, weights: Sequence[float] | None = None) -> LoadedScorer:
        return reduce(under, self._vetoes, ensemble_of(self._members, "log-odds", weights))

    def refit(self, pool: Pool, wrong_S: Flags) -> Refit:
        """Axes: S steps of all the traces laid end to end, M members."""
        bounds, earned, counted = common_range(self._members[0].scorer.info.meaning), [], []
        for member in self._members:
            info, traces = member.scorer.info, traces_for(pool.examples, member)
            verdicts = [one for own in checked_verdicts(member.scorer, traces) for one in own]
            scores = (verdict.score for verdict in verdicts)
            earned.append([bounds[0] if s is None else in_common_range(s, info) for s in scores])
            counted.append([one.abstention != Abstention.NOTHING_TO_CHECK for one in verdicts])
        odds_SM, counted_SM = log_odds(earned, bounds).T, np.array(counted).T

        def fitted(known_S: Flags) -> Source:
            used_S = known_S & counted_SM.any(axis=1)
            weights = fit_weights(odds_SM[used_S], counted_SM[used_S], ~wrong_S[used_S])
            recipe = self.weighing(weights)
            names = part_names(self._members)
            with metering():  # these steps were counted when they were first scored
                return Source(recipe, pool.score(recipe), dict(zip(names, weights, strict=True)))

        return fitted


# Fit on all the labels, and report what such a fit does on problems that it has not seen.


FORMAT_VERSION = 1
AUTO = "auto"
FOLDS = 5
LEAST_STEPS = 10
"""Of each class, and on at least `FOLDS` problems."""


@dataclass(frozen=True, slots=True)
class Calibration:
    scorer: Table
    settings: Table
    result: dict[str, Any]


@dataclass(frozen=True, slots=True)
class _Fit:
    source: Source
    method: str
    curve: Curve
    chance_S: Floats
    threshold: float | None
    hit_T: Flags


def check_method(method: str) -> None:
    if method != AUTO and method not in METHODS:
        raise UsageError(f"unknown --method {method!r}; use one of {', '.join([AUTO, *METHODS])}")


def check_labels(pool: Pool) -> None:
    """Before anything is spent on scores."""
    steps = [(one.trace.problem, label) for one in pool.examples for label in one.labels or ()]
    labelled = [(problem, label < 0.5) for problem, label in steps if label is not None]
    _require([[p for p, wrong in labelled if wrong == kind] for kind in (False, True)], "labelled")


def _require(problems_by_class: list[list[Any]], what: str) -> None:
    if all(len(own) >= LEAST_STEPS and len(set(own)) >= FOLDS for own in problems_by_class):
        return
    good, wrong = problems_by_class
    hint = ". No row has a problem; name its column with --problem-column"
    raise InputError(
        f"too few labels to calibrate: it needs at least {LEAST_STEPS} good and {LEAST_STEPS} "
        f"wrong steps, each on at least {FOLDS} problems. Of the {what} steps, {len(good):,} are "
        f"good (on {len(set(good)):,} problems) and {len(wrong):,} wrong (on {len(set(wrong)):,})"
        + hint
        * ({*good, *wrong} == {""})
    )


def calibrate(
    pool: Pool,
    scorer: LoadedScorer | LearnedEnsemble,
    method: str = AUTO,
    on_progress: Callable[[int], None] = lambda rows: None,
) -> Calibration:
    recipe = scorer if isinstance(scorer, LoadedScorer) else scorer.weighing()
    plain = Source(recipe, pool.score(by_step(recipe), on_progress))
    seen, predicted = plain.scores.seen, plain.scores.predicted
    used_S, problem_S = seen.labelled_S & predicted.scored_S, seen.problem_T[seen.trace_S]
    classes = (~seen.wrong_S, seen.wrong_S)
    _require([problem_S[used_S & kind].tolist() for kind in classes], "labelled and scored")
    refit: Refit = (
        (lambda _: plain) if isinstance(scorer, LoadedScorer) else scorer.refit(pool, seen.wrong_S)
    )
    fold_T = _folds(seen, used_S)

    def fit(known_T: Flags) -> _Fit:
        known_S = used_S & known_T[seen.trace_S]
        source = refit(known_S)
        odds_S = log_odds(source.scores.predicted.score_S, recipe.scorer.info.range)
        odds, good = odds_S[known_S], ~seen.wrong_S[known_S]
        name = _choose(odds, good, fold_T[seen.trace_S[known_S]]) if method == AUTO else method
        curve = METHODS[name](odds, good)
        windows = Windows(seen, curve(odds_S), predicted.scored_S, predicted.failed_T)
        cut = windows.best(known_T, pool.file_T)
        return _Fit(source, name, curve, curve(odds_S), cut, windows.hits(cut or 0.5))

    chance_S, rate_S = np.zeros((2, len(used_S)))
    hit_T = np.zeros(len(fold_T))
    for fold in range(FOLDS):
        held_T, held_S = fold_T == fold, fold_T[seen.trace_S] == fold
        on_others = fit(~held_T)
        chance_S[held_S], hit_T[held_T] = on_others.chance_S[held_S], on_others.hit_T[held_T]
        rate_S[held_S] = 1 - seen.wrong_S[used_S & ~held_S].mean()

    whole = fit(np.ones(len(fold_T), dtype=np.bool_))
    table = {"kind": "calibrated", **curve_table(whole.method, whole.curve)}
    threshold = whole.threshold or 0.5
    result = {
        "format_version": FORMAT_VERSION,
        "scorer": recipe.scorer.info.name,
        "reads_references": recipe.scorer.info.reads_references,
        "method": whole.method,
        "weights": whole.source.weights,
        "threshold_before": recipe.threshold,
        "threshold": threshold,
        "threshold_is_fitted": whole.threshold is not None,
        "traces": len(fold_T),
        "problems": seen.problem_count,
        "steps": int(used_S.sum()),
        "wrong_steps": int((used_S & seen.wrong_S).sum()),
        "labelled_coverage": float(used_S.sum() / seen.labelled_S.sum()),
        "left_out": dict(pool.left_out.counts),
        **_figures(pool, plain, used_S, {"after": chance_S, "base_rate": rate_S}, hit_T),
    }
    settings: Table = {"threshold": threshold, "aggregate": recipe.aggregation.name}
    if recipe.aggregation.weights:
        settings["weights"] = list(recipe.aggregation.weights)
    return Calibration({**table, "scorer": whole.source.recipe.table}, settings, result)


def _folds(seen: Observations, used_S: Flags) -> NDArray[np.int64]:
    """Problems are dealt out kind by kind, so that every fold has good and wrong steps."""
    problem_S, count = seen.problem_T[seen.trace_S], seen.problem_count
    has_good, has_wrong = (
        np.bincount(problem_S[used_S & kind], minlength=count) > 0
        for kind in (~seen.wrong_S, seen.wrong_S)
    )
    kind_P = np.select([has_good & has_wrong, has_good, has_wrong], [1, 0, 2], 3)
    dealt_P = np.argsort(np.argsort(kind_P, kind="stable"), kind="stable")
    return np.asarray(dealt_P[seen.problem_T] % FOLDS)


def _choose(odds: Floats, good: Flags, fold: NDArray[np.int64]) -> str:
    """The method with the best Brier score across the folds that are known."""

    def error(method: str) -> float:
        total = 0.0
        for held in (fold == number for number in np.unique(fold)):
            curve = METHODS[method](odds[~held], good[~held])
            total += float(((curve(odds[held]) - good[held]) ** 2).sum())
        return total

    return min(METHODS, key=error)


def _figures(
    pool: Pool, plain: Source, used_S: Flags, chances: dict[str, Floats], hit_T: Floats
) -> dict[str, Any]:
    seen, predicted = plain.scores.seen, plain.scores.predicted
    good, bounds = ~seen.wrong_S[used_S], plain.recipe.scorer.info.range
    before = np.array([unit_score(score, bounds) for score in predicted.score_S[used_S]])
    fits = {"before": Reliability(before, good)}
    fits |= {name: Reliability(chance_S[used_S], good) for name, chance_S in chances.items()}
    statistics = {
        **{f"ece_{name}": over_steps(seen, used_S, fits[name].ece) for name in ("before", "after")},
        **{f"brier_{name}": over_steps(seen, used_S, one.brier) for name, one in fits.items()},
        "f1_before": mean_f1(pool, seen, predicted.hit_T),
        "f1_after": mean_f1(pool, seen, hit_T),
        "step_auroc": over_steps(seen, used_S, Ranking(predicted.score_S[used_S], good).auroc),
    }
    found = {name: estimate(seen, statistic) for name, statistic in statistics.items()}
    for name in ("ece", "brier", "f1"):
        found[f"{name}_change"] = found[f"{name}_after"] - found[f"{name}_before"]
    return {
        **{name: one.value for name, one in found.items()},
        "intervals": {name: one.interval_json for name, one in found.items()},
        "reliability": {k: [one._asdict() for one in fits[k].bins()] for k in ("before", "after")},
    }
