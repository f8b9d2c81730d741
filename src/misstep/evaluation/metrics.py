"""A scorer's metrics on labelled traces, and the baselines that it has to beat.

`observe` reduces scored traces to a few numbers for each step, and `measure` turns those into
metrics with intervals resampled by problem. A baseline predicts from the same numbers, and so
reads no text.

Axes: T traces, S steps of all the traces laid end to end, F features, C candidate cut-offs.
"""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misstep.core import (
    Abstention,
    Estimate,
    Ranking,
    ScoredStep,
    ScoredTrace,
    Status,
    accuracy,
    bootstrap,
    fit_logistic,
    harmonic_f1,
    is_undecided,
    logistic,
    problem_key,
)
from misstep.data.layouts import Neutral
from misstep.data.stored import WRONG_BELOW

NO_ERROR = -1
GOOD, NEUTRAL, WRONG = 1, 0, -1
_FOLDS = 5
_OWN_WEIGHT_POSITIONS = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Observations:
    """Labels, and the features that the trivial baselines may use."""

    problem_T: NDArray[np.int64]
    """Each trace's problem, numbered by its hash so that the order of rows changes nothing."""
    problem_count: int
    seed: int
    """Derived from the problems, so that files with the same problems are resampled together."""
    first_error_T: NDArray[np.int64]
    step_count_T: NDArray[np.int64]
    trace_S: NDArray[np.int64]
    position_S: NDArray[np.int64]
    length_S: NDArray[np.int64]
    labelled_S: NDArray[np.bool_]
    wrong_S: NDArray[np.bool_]
    rating_S: NDArray[np.int64]
    """`GOOD`, `NEUTRAL` or `WRONG`, wherever there is a label."""
    has_runs: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Predictions:
    """What a scorer or a baseline made of the observations."""

    hit_T: NDArray[np.float64]
    """1 where the first error or its absence was predicted; for a coin flip, the probability."""
    score_S: NDArray[np.float64]
    scored_S: NDArray[np.bool_]
    match_S: NDArray[np.float64]
    """1 where the step was rated as its label rates it; for a coin flip, the probability."""
    failed_T: NDArray[np.bool_] | None = None
    """Where the scorer failed on a step. Such a trace is never a hit for having no error."""


def observe(
    results: Iterable[tuple[ScoredTrace, Sequence[float | None]]], neutral_score: float = 0.5
) -> tuple[Observations, Predictions]:
    """Reduce a stream of scored traces, each with its step labels, to a few numbers a step."""
    problems, first_errors, step_counts, lengths = array("q"), array("q"), array("q"), array("q")
    hits, scores = array("d"), array("d")
    labelled, wrong, scored = array("b"), array("b"), array("b")
    ratings, matches, failed, has_runs = array("q"), array("d"), array("b"), False
    for trace, labels in results:
        has_runs |= trace.trace.is_agent_run
        is_wrong = [label is not None and label < WRONG_BELOW for label in labels]
        first_error = is_wrong.index(True) if any(is_wrong) else None
        problems.append(int(problem_key(trace.trace)[:14], 16))  # as much as fits a signed integer
        first_errors.append(NO_ERROR if first_error is None else first_error)
        step_counts.append(len(trace.steps))
        failed.append(bool(trace.failed_steps))
        hits.append(trace.first_error == first_error and not (failed[-1] and first_error is None))
        wrong.extend(is_wrong)
        for step, label in zip(trace.steps, labels, strict=True):
            lengths.append(len(step.text))
            labelled.append(label is not None)
            scored.append(step.score is not None and not is_undecided(step))
            scores.append(step.score or 0.0)
            ratings.append(_labelled_rating(label))
            matches.append(_predicted_rating(step, neutral_score) == ratings[-1])

    hashes, problem_T = np.unique(np.array(problems), return_inverse=True)
    step_count_T = np.array(step_counts)
    trace_S = np.repeat(np.arange(len(step_count_T)), step_count_T)
    observations = Observations(
        problem_T=problem_T,
        problem_count=len(hashes),
        seed=int(np.bitwise_xor.reduce(hashes)),
        first_error_T=np.array(first_errors),
        step_count_T=step_count_T,
        trace_S=trace_S,
        position_S=np.arange(len(trace_S)) - (np.cumsum(step_count_T) - step_count_T)[trace_S],
        length_S=np.array(lengths),
        labelled_S=np.array(labelled, dtype=bool),
        wrong_S=np.array(wrong, dtype=bool),
        rating_S=np.array(ratings),
        has_runs=has_runs,
    )
    predictions = Predictions(
        match_S=np.array(matches),
        hit_T=np.array(hits),
        score_S=np.array(scores),
        scored_S=np.array(scored, dtype=bool),
        failed_T=np.array(failed, dtype=bool),
    )
    return observations, predictions


def _labelled_rating(label: float | None) -> int:
    if isinstance(label, Neutral):
        return NEUTRAL
    return WRONG if label is not None and label < WRONG_BELOW else GOOD


def _predicted_rating(step: ScoredStep, neutral_score: float) -> int | None:
    """A check that finds nothing lets a step pass, but a missing score matches no label."""
    if is_undecided(step) or step.abstention == Abstention.NO_SCORE:
        return None
    if step.status in (Status.FAULT, Status.CORRECTED):
        return WRONG
    return NEUTRAL if step.score == neutral_score else GOOD


@dataclass(frozen=True, slots=True, kw_only=True)
class Metrics:
    """How well a scorer or a baseline matches the labels of one file."""

    error_accuracy: Estimate
    clean_accuracy: Estimate
    f1: Estimate
    step_auroc: Estimate
    """Over the steps that have both a label and a score."""
    step_accuracy: Estimate
    """The share of labelled steps that were rated as labelled: good, neutral or wrong."""
    first_error_accuracy: Estimate
    """The share of all traces whose first error, or the lack of one, was named."""
    coverage: float | None
    """The share of all steps that have a score."""
    labelled_coverage: float | None
    """The share of labelled steps that have a score: those that `step_auroc` stands on."""

    def to_json(self) -> dict[str, Any]:
        estimates = {
            "error_accuracy": self.error_accuracy,
            "clean_accuracy": self.clean_accuracy,
            "f1": self.f1,
            "step_auroc": self.step_auroc,
            "step_accuracy": self.step_accuracy,
            "first_error_accuracy": self.first_error_accuracy,
        }
        return {
            **{name: estimate.value for name, estimate in estimates.items()},
            "coverage": self.coverage,
            "labelled_coverage": self.labelled_coverage,
            "intervals": {name: estimate.interval_json for name, estimate in estimates.items()},
        }


def measure(seen: Observations, predicted: Predictions) -> Metrics:
    """The metrics of the predictions. All on the same observations share their resamples."""
    clean_T = seen.first_error_T == NO_ERROR
    ranked_S = seen.labelled_S & predicted.scored_S
    ranking = Ranking(predicted.score_S[ranked_S], ~seen.wrong_S[ranked_S])
    ranked_problems = seen.problem_T[seen.trace_S[ranked_S]]
    of_labelled = seen.trace_S[seen.labelled_S]
    labelled_T = np.bincount(of_labelled, minlength=len(clean_T))
    matched_T = np.bincount(of_labelled, predicted.match_S[seen.labelled_S], len(clean_T))
    match_T = matched_T / np.maximum(labelled_T, 1)

    def values(problem_weights: NDArray[np.float64]) -> tuple[float | None, ...]:
        weight_T = problem_weights[seen.problem_T]
        error = accuracy(predicted.hit_T, weight_T * ~clean_T)
        clean = accuracy(predicted.hit_T, weight_T * clean_T)
        auroc = ranking.auroc(problem_weights[ranked_problems])
        steps = accuracy(match_T, weight_T * labelled_T)
        first = accuracy(predicted.hit_T, weight_T)
        return error, clean, harmonic_f1(error, clean), auroc, steps, first

    estimates = bootstrap(values, seen.problem_count, seed=seen.seed)
    error, clean, f1, auroc, steps, first = estimates
    return Metrics(
        error_accuracy=error,
        clean_accuracy=clean,
        f1=f1,
        step_auroc=auroc,
        step_accuracy=steps,
        first_error_accuracy=first,
        coverage=_share(predicted.scored_S),
        labelled_coverage=_share(predicted.scored_S[seen.labelled_S]),
    )


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def always_no_error(seen: Observations) -> Predictions:
    """The baseline that calls every step good."""
    hit_T = (seen.first_error_T == NO_ERROR).astype(np.float64)
    return _with_tied_steps(seen, hit_T, np.zeros(len(seen.trace_S)))


def coin_flip(seen: Observations) -> Predictions:
    """The expected result of saying "no error" on heads, and a random step on tails."""
    named_T = 1 / np.maximum(seen.step_count_T, 1)
    hit_T = np.where(seen.first_error_T == NO_ERROR, 1.0, named_T) / 2
    return _with_tied_steps(seen, hit_T, named_T[seen.trace_S] / 2)


def position_and_length(seen: Observations) -> Predictions | None:
    """Logistic regression on where a step stands and how long it and its trace are.

    Each fold of problems is predicted by a fit to the other folds. A trace's suspect is its step
    that is likeliest to be the first error. It is blamed if the probability of any error passes
    the cut-off with the best F1 on the other folds. None with fewer problems than folds.
    """
    if seen.problem_count < _FOLDS:
        return None
    features_SF = position_features(seen)
    error_S = seen.first_error_T[seen.trace_S]
    # Steps after the first error cannot be the first error, so they say nothing about its hazard.
    at_risk_S = seen.labelled_S & ((error_S == NO_ERROR) | (seen.position_S <= error_S))
    hit_T, score_S = np.zeros(len(seen.problem_T)), np.zeros(len(seen.trace_S))
    for fold in range(_FOLDS):
        held_T = seen.problem_T % _FOLDS == fold
        held_S = held_T[seen.trace_S]
        score_S[held_S] = (
            1 - _error_probability(features_SF, seen, seen.labelled_S & ~held_S)[held_S]
        )
        suspect_T, risk_T = _suspects(
            seen, _error_probability(features_SF, seen, at_risk_S & ~held_S)
        )
        cut_off = _best_cut_off(seen.first_error_T[~held_T], suspect_T[~held_T], risk_T[~held_T])
        blamed_T = np.where(risk_T >= cut_off, suspect_T, NO_ERROR)
        hit_T[held_T] = (blamed_T == seen.first_error_T)[held_T]
    match_S = _matches(seen, (score_S < 0.5).astype(np.float64))
    scored_S = np.ones_like(seen.labelled_S)
    return Predictions(hit_T=hit_T, score_S=score_S, scored_S=scored_S, match_S=match_S)


BASELINES: Mapping[str, Callable[[Observations], Predictions | None]] = {
    "always_no_error": always_no_error,
    "coin_flip": coin_flip,
    "position_and_length": position_and_length,
}


def _with_tied_steps(
    seen: Observations, hit_T: NDArray[np.float64], blamed_S: NDArray[np.float64]
) -> Predictions:
    return Predictions(
        hit_T=hit_T,
        score_S=np.ones(len(seen.trace_S)),
        scored_S=np.ones_like(seen.labelled_S),
        match_S=_matches(seen, blamed_S),
    )


def _matches(seen: Observations, blamed_S: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each step's probability of matching its label. No baseline calls a step neutral."""
    return np.where(seen.wrong_S, blamed_S, (1 - blamed_S) * (seen.rating_S == GOOD))


def position_features(seen: Observations) -> NDArray[np.float64]:
    """What the position-and-length baseline knows of each step."""
    count_S = seen.step_count_T[seen.trace_S]
    columns = [
        np.ones(len(count_S)),
        (seen.position_S + 1) / count_S,
        seen.position_S == count_S - 1,
        *(seen.position_S == position for position in range(_OWN_WEIGHT_POSITIONS)),
        # Measured from a typical trace, so that the penalty on the intercept does little.
        np.log(count_S / 6),
        np.log((seen.length_S + 1) / 150),
    ]
    return np.column_stack(columns)


def _error_probability(
    features_SF: NDArray[np.float64], seen: Observations, fit_on_S: NDArray[np.bool_]
) -> NDArray[np.float64]:
    return logistic(features_SF @ fit_logistic(features_SF[fit_on_S], seen.wrong_S[fit_on_S]))


def _suspects(
    seen: Observations, hazard_S: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each trace's likeliest first error, and its probability of having any."""
    suspects, risks = [], []
    for hazards in np.split(hazard_S, np.cumsum(seen.step_count_T)[:-1]):
        unharmed = np.cumprod(np.concatenate(([1.0], 1 - hazards)))
        suspects.append(np.argmax(hazards * unharmed[:-1]))
        risks.append(1 - unharmed[-1])
    return np.array(suspects), np.array(risks)


def _best_cut_off(
    first_error_T: NDArray[np.int64], suspect_T: NDArray[np.int64], risk_T: NDArray[np.float64]
) -> float:
    cut_off_C = np.unique(risk_T)
    clean_T = first_error_T == NO_ERROR
    clean_risks, found_risks = np.sort(risk_T[clean_T]), np.sort(risk_T[suspect_T == first_error_T])
    if not len(found_risks):
        return np.inf
    clean_C = np.searchsorted(clean_risks, cut_off_C) / max(clean_T.sum(), 1)
    error_C = (len(found_risks) - np.searchsorted(found_risks, cut_off_C)) / max(
        (~clean_T).sum(), 1
    )
    half_f1_C = error_C * clean_C / np.maximum(error_C + clean_C, 1e-12)
    return float(cut_off_C[np.argmax(half_f1_C)])
