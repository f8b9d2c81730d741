"""The `evaluate` job for several scorers: the same labelled traces, and paired differences.

Axes: T traces, S steps of all the traces laid end to end, P problems.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from misstep.core import (
    Cost,
    Estimate,
    Example,
    Listener,
    Ranking,
    Reliability,
    ScoredTrace,
    accuracy,
    bootstrap,
    current_meter,
    harmonic_f1,
    prompt_key,
)
from misstep.data.answers import known_outcome
from misstep.evaluation.config import EvaluateConfig
from misstep.evaluation.labelled import LabelledSet, labelled_files
from misstep.evaluation.metrics import (
    NO_ERROR,
    Observations,
    Predictions,
    observe,
    position_and_length,
)
from misstep.evaluation.scoring import ScorerRunner, scored_traces
from misstep.search import rank_traces

FORMAT_VERSION = 1
METRICS = ("f1", "step_auroc", "ece", "brier", "false_blame", "best_of_n")

Statistic: TypeAlias = Callable[[NDArray[np.float64]], float | None]
"""A metric as a function of how many times each problem counts."""


@dataclass(frozen=True, slots=True)
class ScoredSet:
    """A `LabelledSet` as one scorer scored it."""

    seen: Observations
    predicted: Predictions
    traces: list[ScoredTrace]

    @classmethod
    def of(
        cls, labelled: LabelledSet, runner: ScorerRunner[ScoredTrace], listener: Listener
    ) -> "ScoredSet":
        with closing(runner.results(labelled.examples)) as results:
            traces = list(listener.tracking(results))
        labels = (example.labels or () for example in labelled.examples)
        return cls(*observe(zip(traces, labels, strict=True)), traces)


def f1_groups(file_T: NDArray[np.int64], clean_T: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """The traces of each file that has an F1; or all traces as one group, if no file has."""
    files = (file_T == number for number in np.unique(file_T))
    return [t for t in files if 0 < clean_T[t].sum() < t.sum()] or [np.ones_like(clean_T)]


def mean_f1(labelled: LabelledSet, seen: Observations, hit_T: NDArray[np.float64]) -> Statistic:
    """The unweighted mean of the files' F1."""
    clean_T = seen.first_error_T == NO_ERROR
    groups = f1_groups(labelled.file_T, clean_T)

    def statistic(weight_P: NDArray[np.float64]) -> float | None:
        weights = [weight_P[seen.problem_T] * group for group in groups]
        each = [
            harmonic_f1(accuracy(hit_T, w * ~clean_T), accuracy(hit_T, w * clean_T))
            for w in weights
        ]
        defined = [f1 for f1 in each if f1 is not None]
        return fmean(defined) if defined else None

    return statistic


def over_steps(seen: Observations, chosen_S: NDArray[np.bool_], of_steps: Statistic) -> Statistic:
    """A statistic of problems, from one that takes a weight for each of the chosen steps."""
    problems = seen.problem_T[seen.trace_S[chosen_S]]
    return lambda weight_P: of_steps(weight_P[problems])


def estimates(seen: Observations, statistics: Mapping[str, Statistic]) -> dict[str, Estimate]:
    """An estimate of each statistic. All on one set share their resamples, and so are paired."""

    def values(weight_P: NDArray[np.float64]) -> list[float | None]:
        return [statistic(weight_P) for statistic in statistics.values()]

    return dict(zip(statistics, bootstrap(values, seen.problem_count, seed=seen.seed), strict=True))


def estimates_json(found: Mapping[str, Estimate]) -> dict[str, Any]:
    intervals = {name: one.interval_json for name, one in found.items()}
    return {**{name: one.value for name, one in found.items()}, "intervals": intervals}


class ComparisonJob:
    """Measures each scorer on the rows that all of them score, against the first."""

    def __init__(self, config: EvaluateConfig, listener: Listener) -> None:
        self._listener = listener
        scorers = [config.load_scorer(), *map(config.load_other, config.compare)]
        self._runners = [ScorerRunner(s, scored_traces, config.workers, listener) for s in scorers]
        files = labelled_files(config.data, config.read_options(), config.limit)
        self._labelled = LabelledSet.read(files, scorers, listener.warn)

    def estimate(self) -> Cost:
        return sum((one.likely_cost(self._labelled.examples) for one in self._runners), Cost())

    def run(self) -> dict[str, Any]:
        """The comparison as JSON, whose keys docs/reference/evaluate.md describes."""
        labelled, runs = self._labelled, list(map(self._timed, self._runners))
        seen = runs[0][0].seen
        outcome_T = np.array([_outcome(one) for one in labelled.examples], dtype=np.float64)
        groups = _BestOfN(labelled, seen, outcome_T)
        rows, first, blamed = [], None, []
        for runner, (scores, cost) in zip(self._runners, runs, strict=True):
            scorer, info, predicted = runner.scorer, runner.scorer.info, scores.predicted
            blamed.append(predicted.scored_S & (predicted.score_S < scorer.threshold))
            statistics = _step_statistics(labelled, seen, predicted, info.range)
            statistics["false_blame"] = _false_blame(seen, blamed[-1])
            # Stored scores that stop at the labelled error would give the label away.
            if not scorer.is_stored or predicted.scored_S[groups.has_T[seen.trace_S]].all():
                statistics["best_of_n"] = groups.chosen_by(scores.traces, info.range)
            found = _metrics(seen, statistics)
            about = {"scorer": info.name, "threshold": scorer.threshold, "cost": cost}
            about["reads_references"] = info.reads_references
            about["coverage"] = float(predicted.scored_S.mean())
            rows.append(about | _as_json(found, first))
            first = first or found
        baselines = _baselines(labelled, seen, outcome_T, groups)
        return {
            "format_version": FORMAT_VERSION,
            "traces": len(labelled.examples),
            "problems_with_rivals": len(groups.members),
            "left_out": labelled.left_out,
            "scorers": rows,
            "baselines": {k: _as_json(_metrics(seen, v), first) for k, v in baselines.items()},
            "disagreement": [
                {"scorers": [a, b], "steps": float((one != other)[seen.labelled_S].mean())}
                for (a, one), (b, other) in combinations(enumerate(blamed), 2)
            ],
        }

    def _timed(self, runner: ScorerRunner[ScoredTrace]) -> tuple[ScoredSet, dict[str, float]]:
        meter, started = current_meter(), time.monotonic()
        before = asdict(meter.spent)
        scores = ScoredSet.of(self._labelled, runner, self._listener)
        cost = {key: count - before[key] for key, count in asdict(meter.spent).items()}
        return scores, {"seconds": round(time.monotonic() - started, 3), **cost}


def _outcome(example: Example) -> bool | None:
    """Whether the answer is right. An undecided one is not, or choosing it would cost nothing."""
    outcome = known_outcome(example)
    return bool(outcome) if example.answer else outcome


def _step_statistics(
    labelled: LabelledSet, seen: Observations, predicted: Predictions, bounds: tuple[float, float]
) -> dict[str, Statistic]:
    used_S = seen.labelled_S & predicted.scored_S
    scores, good = predicted.score_S[used_S], ~seen.wrong_S[used_S]
    statistics = {
        "f1": mean_f1(labelled, seen, predicted.hit_T),
        "step_auroc": over_steps(seen, used_S, Ranking(scores, good).auroc),
    }
    if bounds == (0, 1):
        reliability = Reliability(scores, good)
        statistics["ece"] = over_steps(seen, used_S, reliability.ece)
        statistics["brier"] = over_steps(seen, used_S, reliability.brier)
    return statistics


def _false_blame(
    seen: Observations, blamed_S: NDArray[np.bool_], among_S: NDArray[np.bool_] | bool = True
) -> Statistic:
    good_S = seen.labelled_S & ~seen.wrong_S & among_S
    return over_steps(seen, good_S, partial(accuracy, blamed_S[good_S].astype(np.float64)))


class _BestOfN:
    """The groups of two or more traces for one prompt whose outcomes are known."""

    def __init__(
        self, labelled: LabelledSet, seen: Observations, outcome_T: NDArray[np.float64]
    ) -> None:
        by_prompt: dict[str, list[int]] = {}
        for number in np.flatnonzero(~np.isnan(outcome_T)):
            if (trace := labelled.examples[number].trace).problem.strip():
                by_prompt.setdefault(prompt_key(trace), []).append(int(number))
        self.members = [own for own in by_prompt.values() if len(own) > 1]
        self._problems = seen.problem_T[[own[0] for own in self.members]]
        self.has_T = np.isin(seen.problem_T, self._problems)
        self._outcome_T = outcome_T

    def chosen_by(self, scored: Sequence[ScoredTrace], bounds: tuple[float, float]) -> Statistic:
        """The accuracy of each group's best trace, ranked as `select` ranks them."""
        tied = []
        for own in self.members:
            ranks = rank_traces([scored[trace] for trace in own], bounds)
            top = max(ranks)
            tied.append([trace for trace, rank in zip(own, ranks, strict=True) if rank == top])
        return self.drawn_among(tied)

    def drawn_among(self, tied: Iterable[list[int]]) -> Statistic:
        """The expected accuracy of a random pick among these traces of each group."""
        right = np.array([self._outcome_T[own].mean() for own in tied])
        return lambda weight_P: accuracy(right, weight_P[self._problems])


def _baselines(
    labelled: LabelledSet, seen: Observations, outcome_T: NDArray[np.float64], groups: _BestOfN
) -> dict[str, dict[str, Statistic]]:
    baselines = {"random_choice": {"best_of_n": groups.drawn_among(groups.members)}}
    if (known_T := ~np.isnan(outcome_T)).any():
        failed_T = outcome_T == 0
        blame = _false_blame(seen, failed_T[seen.trace_S], known_T[seen.trace_S])
        baselines["outcome_reward"] = {"false_blame": blame}
        if known_T.all():
            hit_T = (seen.first_error_T == np.where(failed_T, 0, NO_ERROR)).astype(np.float64)
            baselines["outcome_reward"]["f1"] = mean_f1(labelled, seen, hit_T)
    if (guess := position_and_length(seen)) is not None:
        baselines["position_and_length"] = _step_statistics(labelled, seen, guess, (0, 1))
    return baselines


def _metrics(seen: Observations, statistics: Mapping[str, Statistic]) -> dict[str, Estimate]:
    return dict.fromkeys(METRICS, Estimate(None)) | estimates(seen, statistics)


def _as_json(found: dict[str, Estimate], first: dict[str, Estimate] | None) -> dict[str, Any]:
    gaps = first and estimates_json({name: one - first[name] for name, one in found.items()})
    return {**estimates_json(found), "less_first": gaps}
