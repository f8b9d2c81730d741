"""Predictors that read no maths: the floor that a scorer has to beat.

Axes: T traces, S steps, F features, C candidate cut-offs.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from misstep.core.stats import fit_logistic, logistic
from misstep.evaluation.observations import GOOD, NO_ERROR, Observations, Predictions

_FOLDS = 5
_OWN_WEIGHT_POSITIONS = 4


def always_no_error(seen: Observations) -> Predictions:
    """Every step is good."""
    hit_T = (seen.first_error_T == NO_ERROR).astype(np.float64)
    return _with_tied_steps(seen, hit_T, np.zeros(len(seen.trace_S)))


def coin_flip(seen: Observations) -> Predictions:
    """Heads, no error; tails, a step drawn at random. The expected result, so it needs no seed."""
    named_T = 1 / np.maximum(seen.step_count_T, 1)
    hit_T = np.where(seen.first_error_T == NO_ERROR, 1.0, named_T) / 2
    return _with_tied_steps(seen, hit_T, named_T[seen.trace_S] / 2)


def position_and_length(seen: Observations) -> Predictions | None:
    """Logistic regression on where a step stands and how long it and its trace are.

    Each fold of problems is predicted by a fit to the other folds. A trace's suspect is its step
    with the highest chance of being the first error, and is blamed if the chance of any error
    passes the cut-off with the best F1 on the other folds. None with fewer problems than folds.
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
        score_S[held_S] = 1 - _chance_wrong(features_SF, seen, seen.labelled_S & ~held_S)[held_S]
        suspect_T, risk_T = _suspects(seen, _chance_wrong(features_SF, seen, at_risk_S & ~held_S))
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
    """From each step's chance of being blamed. No baseline calls a step neutral."""
    return np.where(seen.wrong_S, blamed_S, (1 - blamed_S) * (seen.rating_S == GOOD))


def position_features(seen: Observations) -> NDArray[np.float64]:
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


def _chance_wrong(
    features_SF: NDArray[np.float64], seen: Observations, fit_on_S: NDArray[np.bool_]
) -> NDArray[np.float64]:
    return logistic(features_SF @ fit_logistic(features_SF[fit_on_S], seen.wrong_S[fit_on_S]))


def _suspects(
    seen: Observations, hazard_S: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each trace's likeliest first error, and its chance of having any."""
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
