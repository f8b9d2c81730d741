"""Several scorers on the same labelled traces, each set against the first.

Axes: T traces, S steps of all the traces laid end to end, P problems.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import UsageError
from misstep.core.scored import ScoredTrace
from misstep.core.stats import Estimate, Ranking, Reliability, accuracy, bootstrap, harmonic_f1
from misstep.core.trace import Example
from misstep.data.answers.correctness import known_outcome
from misstep.data.reader import read_examples
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import id_prefixes
from misstep.evaluation.files import distinct_files, traces_for, usable
from misstep.evaluation.metrics import (
    NO_ERROR,
    LeftOut,
    Observations,
    Predictions,
    observe,
    position_and_length,
)
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.recipe import is_stored
from misstep.search.ranking import rank_traces

# Labelled files held in memory as one set, on which several scorers can be measured in pairs.
#
# Axes: T traces, S steps of all the traces laid end to end, P problems.


Statistic = Callable[[NDArray[np.float64]], float | None]
"""Of a weight for each problem."""

_BATCH = 64


@dataclass(frozen=True, slots=True)
class Scores:
    seen: Observations
    predicted: Predictions
    traces: list[ScoredTrace]


@dataclass(frozen=True, slots=True)
class Pool:
    examples: list[Example]
    file_T: NDArray[np.int64]
    left_out: LeftOut

    def likely_cost(self, recipes: Iterable[LoadedScorer]) -> Cost:
        return sum((one.likely_cost(traces_for(self.examples, one)) for one in recipes), Cost())

    def score(
        self, recipe: LoadedScorer, on_progress: Callable[[int], None] = lambda _: None
    ) -> Scores:
        traces: list[ScoredTrace] = []

        def scored() -> Iterable[tuple[ScoredTrace, Sequence[float | None]]]:
            for start in range(0, len(self.examples), _BATCH):
                batch = self.examples[start : start + _BATCH]
                results = recipe.score(traces_for(batch, recipe))
                traces.extend(results)
                yield from zip(results, (one.labels or () for one in batch), strict=True)
                on_progress(len(batch))

        return Scores(*observe(scored()), traces)


def read_pool(
    paths: Iterable[str | Path],
    recipes: Sequence[LoadedScorer],
    options: ReadOptions,
    limit: int | None,
    on_problem: Callable[[str], None],
) -> Pool:
    """The labelled rows for which every one of `recipes` has scores."""
    files, left_out, examples, numbers = distinct_files(paths), LeftOut(), [], []
    for number, (file, prefix) in enumerate(zip(files, id_prefixes(files), strict=True)):
        rows, own = islice(read_examples(file, options, id_prefix=prefix), limit), LeftOut()
        for example in usable(file, rows, recipes, own, on_problem):
            examples.append(example)
            numbers.append(number)
        for cause, count in own.counts.items():
            left_out.counts[cause] += count
            left_out.named[cause] += own.named[cause]
    if not examples:
        names = " and ".join(recipe.scorer.info.name for recipe in recipes)
        first = left_out.named["no_scores"][0]
        raise UsageError(f"no labelled row has scores from {names}; the first is {first}")
    return Pool(examples, np.array(numbers), left_out)


def f1_groups(file_T: NDArray[np.int64], clean_T: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """The files with both flawed and clean traces, as in `evaluate`; if none has, all as one."""
    files = (file_T == number for number in np.unique(file_T))
    return [t for t in files if 0 < clean_T[t].sum() < t.sum()] or [np.ones_like(clean_T)]


def mean_f1(pool: Pool, seen: Observations, hit_T: NDArray[np.float64]) -> Statistic:
    clean_T = seen.first_error_T == NO_ERROR
    groups = f1_groups(pool.file_T, clean_T)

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
    """`of_steps` takes a weight for each of the chosen steps."""
    problems = seen.problem_T[seen.trace_S[chosen_S]]
    return lambda weight_P: of_steps(weight_P[problems])


def estimate(seen: Observations, statistic: Statistic) -> Estimate:
    """Every estimate on one pool has the same resamples, so differences are paired."""
    return bootstrap(lambda weight_P: [statistic(weight_P)], seen.problem_count, seed=seen.seed)[0]


# Several scorers on the same labelled traces, each set against the first.


FORMAT_VERSION = 1
MEASURES = ("f1", "step_auroc", "ece", "brier", "false_blame", "best_of_n")


def compare(
    pool: Pool, recipes: Sequence[LoadedScorer], on_progress: Callable[[int], None]
) -> dict[str, Any]:
    runs = [_timed(pool, recipe, on_progress) for recipe in recipes]
    seen = runs[0][0].seen
    outcome_T = np.array([_outcome(one) for one in pool.examples], dtype=np.float64)
    rivals = _Rivals(pool, seen, outcome_T)
    rows, first, blamed = [], None, []
    for recipe, (scores, cost) in zip(recipes, runs, strict=True):
        predicted = scores.predicted
        blamed.append(predicted.scored_S & (predicted.score_S < recipe.threshold))
        statistics = _of_steps(pool, seen, predicted, recipe.scorer.info.range)
        statistics["false_blame"] = _false_blame(seen, blamed[-1])
        # Stored scores that stop at the labelled error would give the label away.
        if not is_stored(recipe) or predicted.scored_S[rivals.has_T[seen.trace_S]].all():
            statistics["best_of_n"] = rivals.chosen_by(scores.traces, recipe.scorer.info.range)
        found = _estimates(seen, statistics)
        about = {"scorer": recipe.scorer.info.name, "threshold": recipe.threshold, "cost": cost}
        about["reads_references"] = recipe.scorer.info.reads_references
        rows.append(about | {"coverage": predicted.scored_S.mean()} | _as_json(found, first))
        first = first or found
    baselines = _baselines(pool, seen, outcome_T, rivals)
    return {
        "format_version": FORMAT_VERSION,
        "traces": len(pool.examples),
        "problems_with_rivals": len(rivals.groups),
        "left_out": dict(pool.left_out.counts),
        "scorers": rows,
        "baselines": {k: _as_json(_estimates(seen, v), first) for k, v in baselines.items()},
        "disagreement": [
            {"scorers": [a, b], "steps": float((blamed[a] != blamed[b])[seen.labelled_S].mean())}
            for a, b in combinations(range(len(recipes)), 2)
        ],
    }


def _outcome(example: Example) -> bool | None:
    """An undecided answer is not a right one, or choosing it would cost a scorer nothing."""
    outcome = known_outcome(example)
    return bool(outcome) if example.answer else outcome


def _timed(
    pool: Pool, recipe: LoadedScorer, on_progress: Callable[[int], None]
) -> tuple[Scores, dict[str, float]]:
    meter, started = current_meter(), time.monotonic()
    before = asdict(meter.spent)
    scores = pool.score(recipe, on_progress)
    cost = {key: count - before[key] for key, count in asdict(meter.spent).items()}
    return scores, {"seconds": round(time.monotonic() - started, 3), **cost}


def _of_steps(
    pool: Pool, seen: Observations, predicted: Predictions, bounds: tuple[float, float]
) -> dict[str, Statistic]:
    used_S = seen.labelled_S & predicted.scored_S
    scores, good = predicted.score_S[used_S], ~seen.wrong_S[used_S]
    statistics = {
        "f1": mean_f1(pool, seen, predicted.hit_T),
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


class _Rivals:
    """The problems with two or more traces whose outcomes are known."""

    def __init__(self, pool: Pool, seen: Observations, outcome_T: NDArray[np.float64]) -> None:
        members: dict[int, list[int]] = {}
        for trace in np.flatnonzero(~np.isnan(outcome_T)):
            if pool.examples[trace].trace.problem.strip():
                members.setdefault(seen.problem_T[trace], []).append(int(trace))
        self.groups = {problem: own for problem, own in members.items() if len(own) > 1}
        self.has_T = np.isin(seen.problem_T, list(self.groups))
        self._outcome_T = outcome_T

    def chosen_by(self, scored: Sequence[ScoredTrace], bounds: tuple[float, float]) -> Statistic:
        """Ranked as `misstep select` ranks them."""
        tied = []
        for own in self.groups.values():
            ranks = rank_traces([scored[trace] for trace in own], bounds)
            top = max(ranks)
            tied.append([trace for trace, rank in zip(own, ranks, strict=True) if rank == top])
        return self.drawn_among(tied)

    def drawn_among(self, tied: Iterable[list[int]]) -> Statistic:
        right = [self._outcome_T[own].mean() for own in tied]
        problems = np.array(list(self.groups), dtype=np.int64)
        return lambda weight_P: accuracy(np.array(right), weight_P[problems])


def _baselines(
    pool: Pool, seen: Observations, outcome_T: NDArray[np.float64], rivals: _Rivals
) -> dict[str, dict[str, Statistic]]:
    baselines = {"random_choice": {"best_of_n": rivals.drawn_among(rivals.groups.values())}}
    if (known_T := ~np.isnan(outcome_T)).any():
        failed_T = outcome_T == 0
        blame = _false_blame(seen, failed_T[seen.trace_S], known_T[seen.trace_S])
        baselines["outcome_reward"] = {"false_blame": blame}
        if known_T.all():
            hit_T = (seen.first_error_T == np.where(failed_T, 0, NO_ERROR)).astype(np.float64)
            baselines["outcome_reward"]["f1"] = mean_f1(pool, seen, hit_T)
    if (guess := position_and_length(seen)) is not None:
        baselines["position_and_length"] = _of_steps(pool, seen, guess, (0, 1))
    return baselines


def _estimates(seen: Observations, statistics: dict[str, Statistic]) -> dict[str, Estimate]:
    return {
        k: estimate(seen, statistics[k]) if k in statistics else Estimate(None) for k in MEASURES
    }


def _as_json(found: dict[str, Estimate], first: dict[str, Estimate] | None) -> dict[str, Any]:
    def spelt(estimates: dict[str, Estimate]) -> dict[str, Any]:
        intervals = {name: one.interval_json for name, one in estimates.items()}
        return {**{name: one.value for name, one in estimates.items()}, "intervals": intervals}

    gaps = first and spelt({name: one - first[name] for name, one in found.items()})
    return {**spelt(found), "less_first": gaps}
