"""The `calibrate` job: fit on all the labels, and measure such a fit on unseen problems.

Axes: T traces, S steps of all the traces laid end to end, P problems, M members of an ensemble.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from misstep.core import (
    Abstention,
    Cost,
    Curve,
    InputError,
    Listener,
    Ranking,
    Reliability,
    Scorer,
    Trace,
    UsageError,
    Verdict,
    log_odds,
    metering,
    problem_key,
    setting,
    shown_to,
    unit_score,
)
from misstep.data.runner import check_files, small_digests
from misstep.data.stored import WRONG_BELOW
from misstep.evaluation.comparison import (
    ScoredSet,
    estimates,
    estimates_json,
    mean_f1,
    over_steps,
)
from misstep.evaluation.config import AUTO, FOLDS, CalibrateConfig
from misstep.evaluation.curves import FITS, Flags, Floats, ThresholdRanges, curve_table, fit_weights
from misstep.evaluation.labelled import LabelledSet, labelled_files
from misstep.evaluation.metrics import Observations
from misstep.evaluation.scoring import ScorerRunner, for_step_metrics, scored_traces, step_verdicts
from misstep.scorers import (
    LEARNED,
    BuildContext,
    LoadedScorer,
    ScorerTree,
    Table,
    Wrapper,
    build,
    check_recipe_name,
    common_range,
    ensemble_of,
    in_common_range,
    load_parts,
    part_names,
    write_recipe,
)

FORMAT_VERSION = 1
MIN_STEPS = 10
"""The fewest good steps, and wrong ones, to fit on. Each kind must span `FOLDS` problems."""
_UNFITTED_THRESHOLD = 0.5


@dataclass(frozen=True, slots=True)
class Calibration:
    """A finished calibration."""

    scorer: LoadedScorer
    """The calibrated scorer, with its fitted threshold."""
    curve: Table
    as_json: dict[str, Any]


@dataclass(frozen=True, slots=True)
class _Uncalibrated:
    """A scorer before its curve, with its scores."""

    scorer: LoadedScorer
    scores: ScoredSet
    weights: dict[str, float] | None = None


_Refit: TypeAlias = Callable[[Flags], _Uncalibrated]
"""Gives the scorer to calibrate, from the steps whose labels it may learn from."""


class _SingleScorer:
    """A scorer that learns nothing from the labels but its curve."""

    def __init__(self, config: CalibrateConfig, listener: Listener) -> None:
        self.scorer, self._listener = config.load_scorer(), listener
        by_step = for_step_metrics(self.scorer)
        self._runner = ScorerRunner(by_step, scored_traces, config.workers, listener)

    def likely_cost(self, labelled: LabelledSet) -> Cost:
        return self._runner.likely_cost(labelled.examples)

    def score(self, labelled: LabelledSet) -> tuple[_Uncalibrated, _Refit]:
        plain = _Uncalibrated(self.scorer, ScoredSet.of(labelled, self._runner, self._listener))
        return plain, lambda known_S: plain


class _Replay(Wrapper):
    """Gives the verdicts that a scorer gave before, since every fold needs them again."""

    def __init__(self, scorer: Scorer, traces: Sequence[Trace], given: list[list[Verdict]]) -> None:
        super().__init__(scorer.info.name, [scorer], scorer.info.meaning, scorer.info.range)
        self.is_binding = self._inner[0].is_binding
        self.verdicts = [verdict for own in given for verdict in own]
        self._known = dict(zip(shown_to(scorer, traces), given, strict=True))

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self._known[trace] for trace in traces]

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        return Cost()


class _LearnedEnsemble:
    """A log-odds ensemble whose weights are fitted too. Each part scores the traces once."""

    def __init__(self, config: CalibrateConfig, listener: Listener) -> None:
        members, vetoes = load_parts(config.scorer, config.run_code)
        self._parts, self._member_count = [*members, *vetoes], len(members)
        self._runners = [
            ScorerRunner(part, step_verdicts, config.workers, listener) for part in self._parts
        ]
        self._listener = listener
        self.scorer = self._ensemble(self._parts)

    def likely_cost(self, labelled: LabelledSet) -> Cost:
        return sum((runner.likely_cost(labelled.examples) for runner in self._runners), Cost())

    def score(self, labelled: LabelledSet) -> tuple[_Uncalibrated, _Refit]:
        """The ensemble with equal weights, and the way to fit others."""
        traces, replays = [self.scorer.trace_of(one) for one in labelled.examples], []
        for runner in self._runners:
            with closing(runner.results(labelled.examples)) as results:
                verdicts = list(self._listener.tracking(results))
            replays.append(_Replay(runner.scorer.scorer, traces, verdicts))
        parts = [replace(p, scorer=replay) for p, replay in zip(self._parts, replays, strict=True)]

        def scored(weights: Sequence[float] | None) -> ScoredSet:
            runner = ScorerRunner(self._ensemble(parts, weights), scored_traces, 1, self._listener)
            return ScoredSet.of(labelled, runner, Listener())

        equal = _Uncalibrated(self.scorer, scored(None))
        odds_SM, counted_SM = _log_odds_of(replays[: self._member_count])
        good_S, names = ~equal.scores.seen.wrong_S, part_names(parts[: self._member_count])

        def refit(known_S: Flags) -> _Uncalibrated:
            used_S = known_S & counted_SM.any(axis=1)
            weights = fit_weights(odds_SM[used_S], counted_SM[used_S], good_S[used_S])
            with metering():  # these steps were counted when they were first scored
                scores = scored(weights)
            by_name = dict(zip(names, weights, strict=True))
            return _Uncalibrated(self._ensemble(self._parts, weights), scores, by_name)

        return equal, refit

    def _ensemble(
        self, parts: Sequence[LoadedScorer], weights: Sequence[float] | None = None
    ) -> LoadedScorer:
        members, vetoes = parts[: self._member_count], parts[self._member_count :]
        return ensemble_of(members, "log-odds", weights, vetoes=vetoes)


def _log_odds_of(members: Sequence[_Replay]) -> tuple[Floats, Flags]:
    """Each member's log-odds for each step, and whether the ensemble counts them."""
    bounds, scores, counted = common_range(members[0].info.meaning), [], []
    for member in members:
        own = (verdict.score for verdict in member.verdicts)
        scores.append([bounds[0] if s is None else in_common_range(s, member.info) for s in own])
        counted.append([one.abstention != Abstention.NOTHING_TO_CHECK for one in member.verdicts])
    return log_odds(scores, bounds).T, np.array(counted).T


@dataclass(frozen=True, slots=True)
class _Fit:
    uncalibrated: _Uncalibrated
    method: str
    curve: Curve
    probability_S: Floats
    threshold: float | None
    hit_T: Flags


class CalibrationJob:
    """Reads the labelled rows into memory, and refuses too few before anything is spent."""

    def __init__(self, config: CalibrateConfig, listener: Listener) -> None:
        self.config = config
        check_recipe_name(config.output)
        source = _LearnedEnsemble if config.ensemble == LEARNED else _SingleScorer
        self._source: _LearnedEnsemble | _SingleScorer = source(config, listener)
        scorer = self._source.scorer
        if config.output is not None and scorer.table is None:
            raise UsageError(
                f"cannot write {config.output}: a recipe cannot hold the Python object in scorer "
                f"{scorer.info.name}. Name that as py:MODULE:NAME, or leave out "
                f"{setting('output')} and use the result's `scorer`"
            )
        files = labelled_files(config.data, config.read_options(), config.limit)
        outputs = {setting("output"): config.output, setting("report"): config.report}
        check_files(outputs, [*(file.path for file in files), *scorer.files])
        self._labelled = LabelledSet.read(files, [scorer], listener.warn)
        _check_labels(self._labelled)

    def estimate(self) -> Cost:
        return self._source.likely_cost(self._labelled)

    def run(self) -> Calibration:
        """The calibration, whose recipe is written if there is an output."""
        found = _calibrate(self._labelled, *self._source.score(self._labelled), self.config.method)
        scorer = found.scorer
        if self.config.output is not None and scorer.table is not None:
            settings: Table = {"threshold": scorer.threshold, "aggregate": scorer.aggregation.name}
            if scorer.aggregation.weights:
                settings["weights"] = list(scorer.aggregation.weights)
            write_recipe(scorer.table, settings, self.config.output)
        return found


def _check_labels(labelled: LabelledSet) -> None:
    good, wrong = list[str](), list[str]()
    for example in labelled.examples:
        # Rows without a problem count as one: they may share it, and must not span the folds.
        problem = example.trace.problem and problem_key(example.trace)
        for label in example.labels or ():
            if label is not None:
                (wrong if label < WRONG_BELOW else good).append(problem)
    _require_enough(good, wrong, "labelled")


def _require_enough(good: Sequence[object], wrong: Sequence[object], what: str) -> None:
    """`good` and `wrong` have the problem of each such step."""
    if all(len(own) >= MIN_STEPS and len(set(own)) >= FOLDS for own in (good, wrong)):
        return
    hint = f". No row has a problem; name its column with {setting('problem_column')}"
    raise InputError(
        f"too few labels to calibrate: it needs at least {MIN_STEPS} good and {MIN_STEPS} "
        f"wrong steps, each on at least {FOLDS} problems. Of the {what} steps, {len(good):,} are "
        f"good (on {len(set(good)):,} problems) and {len(wrong):,} wrong (on {len(set(wrong)):,})"
        + (hint if {*good, *wrong} == {""} else "")
    )


def _calibrate(
    labelled: LabelledSet, plain: _Uncalibrated, refit: _Refit, method: str
) -> Calibration:
    info, seen, predicted = plain.scorer.info, plain.scores.seen, plain.scores.predicted
    used_S, problem_S = seen.labelled_S & predicted.scored_S, seen.problem_T[seen.trace_S]
    good, wrong = (problem_S[used_S & kind].tolist() for kind in (~seen.wrong_S, seen.wrong_S))
    _require_enough(good, wrong, "labelled and scored")
    fold_T = _folds(seen, used_S)
    fold_S = fold_T[seen.trace_S]

    def fit(known_T: Flags) -> _Fit:
        known_S = used_S & known_T[seen.trace_S]
        source = refit(known_S)
        odds_S = log_odds(source.scores.predicted.score_S, info.range)
        odds, is_good = odds_S[known_S], ~seen.wrong_S[known_S]
        name = _best_method(odds, is_good, fold_S[known_S]) if method == AUTO else method
        curve = FITS[name](odds, is_good)
        ranges = ThresholdRanges(seen, curve(odds_S), predicted.scored_S, predicted.failed_T)
        threshold = ranges.best(known_T, labelled.file_T)
        hit_T = ranges.hits(threshold or _UNFITTED_THRESHOLD)
        return _Fit(source, name, curve, curve(odds_S), threshold, hit_T)

    after_S, rate_S = np.zeros((2, len(used_S)))
    hit_T = np.zeros(len(fold_T))
    for fold in range(FOLDS):
        held_T, held_S = fold_T == fold, fold_S == fold
        on_others = fit(~held_T)
        after_S[held_S], hit_T[held_T] = on_others.probability_S[held_S], on_others.hit_T[held_T]
        rate_S[held_S] = 1 - seen.wrong_S[used_S & ~held_S].mean()

    whole = fit(np.ones(len(fold_T), dtype=np.bool_))
    curve = curve_table(whole.method, whole.curve)
    scorer = _calibrated_scorer(whole, curve)
    as_json = {
        "format_version": FORMAT_VERSION,
        "scorer": info.name,
        "reads_references": info.reads_references,
        "method": whole.method,
        "weights": whole.uncalibrated.weights,
        "threshold_before": plain.scorer.threshold,
        "threshold": scorer.threshold,
        "threshold_is_fitted": whole.threshold is not None,
        "traces": len(fold_T),
        "problems": seen.problem_count,
        "steps": int(used_S.sum()),
        "wrong_steps": len(wrong),
        "labelled_coverage": float(used_S.sum() / seen.labelled_S.sum()),
        "left_out": labelled.left_out,
        **_metrics(labelled, plain, used_S, {"after": after_S, "base_rate": rate_S}, hit_T),
    }
    return Calibration(scorer, curve, as_json)


def _calibrated_scorer(fit: _Fit, keys: Table) -> LoadedScorer:
    """The scorer that loading the fit's recipe would give, even if none can be written."""
    inner = fit.uncalibrated.scorer
    context = BuildContext("the calibrated scorer", Path(), run_code=inner.run_code)
    tree = ScorerTree.parse({"kind": "calibrated", **keys, "scorer": inner}, context)
    scorer = build(tree).with_settings(
        aggregate=inner.aggregation.name,
        weights=inner.aggregation.weights,
        threshold=fit.threshold or _UNFITTED_THRESHOLD,
    )
    return replace(scorer, digests=inner.digests or small_digests(scorer.files))


def _folds(seen: Observations, used_S: Flags) -> NDArray[np.int64]:
    """Each trace's fold. Problems are dealt by kind, so every fold has good and wrong steps."""
    problem_S, count = seen.problem_T[seen.trace_S], seen.problem_count
    has_good, has_wrong = (
        np.bincount(problem_S[used_S & kind], minlength=count) > 0
        for kind in (~seen.wrong_S, seen.wrong_S)
    )
    kind_P = np.select([has_good & has_wrong, has_good, has_wrong], [1, 0, 2], 3)
    dealt_P = np.argsort(np.argsort(kind_P, kind="stable"), kind="stable")
    return np.asarray(dealt_P[seen.problem_T] % FOLDS)


def _best_method(odds: Floats, good: Flags, fold: NDArray[np.int64]) -> str:
    """The method with the best Brier score across the folds that are known."""

    def error(method: str) -> float:
        total = 0.0
        for held in (fold == number for number in np.unique(fold)):
            curve = FITS[method](odds[~held], good[~held])
            total += float(((curve(odds[held]) - good[held]) ** 2).sum())
        return total

    return min(FITS, key=error)


def _metrics(
    labelled: LabelledSet,
    plain: _Uncalibrated,
    used_S: Flags,
    probabilities: dict[str, Floats],
    hit_T: Floats,
) -> dict[str, Any]:
    seen, predicted = plain.scores.seen, plain.scores.predicted
    good, bounds = ~seen.wrong_S[used_S], plain.scorer.info.range
    before = np.array([unit_score(score, bounds) for score in predicted.score_S[used_S]])
    fits = {"before": Reliability(before, good)}
    fits |= {name: Reliability(own_S[used_S], good) for name, own_S in probabilities.items()}
    statistics = {
        **{f"ece_{name}": over_steps(seen, used_S, fits[name].ece) for name in ("before", "after")},
        **{f"brier_{name}": over_steps(seen, used_S, one.brier) for name, one in fits.items()},
        "f1_before": mean_f1(labelled, seen, predicted.hit_T),
        "f1_after": mean_f1(labelled, seen, hit_T),
        "step_auroc": over_steps(seen, used_S, Ranking(predicted.score_S[used_S], good).auroc),
    }
    found = estimates(seen, statistics)
    for name in ("ece", "brier", "f1"):
        found[f"{name}_change"] = found[f"{name}_after"] - found[f"{name}_before"]
    return {
        **estimates_json(found),
        "reliability": {k: [one._asdict() for one in fits[k].bins()] for k in ("before", "after")},
    }
