"""Fit on all the labels, and report what such a fit does on problems that it has not seen.

Axes: T traces, S steps of all the traces laid end to end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misstep.core.aggregation import unit_score
from misstep.core.budget import metering
from misstep.core.contract import checked_verdicts
from misstep.core.errors import InputError, UsageError
from misstep.core.scorer import Scorer
from misstep.core.stats import Curve, Ranking, Reliability, log_odds
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.evaluation.calibration.fit import (
    METHODS,
    Flags,
    Floats,
    Windows,
    curve_table,
    fit_weights,
)
from misstep.evaluation.comparison import Pool, Scores, estimate, mean_f1, over_steps
from misstep.evaluation.files import traces_for
from misstep.evaluation.observations import Observations
from misstep.scorers.combine.ensemble import common_range, in_common_range
from misstep.scorers.combine.veto import Wrapper, is_binding
from misstep.scorers.config import Table
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.specs import ensemble_of, part_names, under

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
