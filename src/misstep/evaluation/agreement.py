"""The `agreement` job: how far raters give the same step labels, with intervals by problem.

Axes: S steps that at least two raters labelled, P distinct patterns of ratings, R raters,
K categories, T traces.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from misstep.core import (
    InputError,
    Listener,
    Numbers,
    UsageError,
    bootstrap,
    cohen_kappa,
    fleiss_kappa,
    krippendorff_alpha,
    observed_agreement,
    setting,
)
from misstep.data.runner import expand_folders
from misstep.evaluation.config import AgreementConfig
from misstep.evaluation.raters import MatchedTrace, Rater, match, read_raters
from misstep.training.annotation import ERROR, GOOD, NEUTRAL

FORMAT_VERSION = 1
_UNRATED, _NO_ERROR = 2, -1
_SCALE = (GOOD, NEUTRAL, ERROR)
_METRICS = ("kappa", "krippendorff_alpha", "step_agreement", "error_kappa", "first_error_agreement")


@dataclass(frozen=True, slots=True)
class _Patterns:
    """The distinct combinations of ratings. They are few, so resamples count these, not steps."""

    given_PRK: Numbers

    def kappa(self, weights_P: Numbers) -> float | None:
        if self.given_PRK.shape[1] == 2:
            return cohen_kappa(self.confusion(0, 1, weights_P))
        return fleiss_kappa(self.counts_PK, weights_P)

    def confusion(self, one: int, other: int, weights_P: Numbers) -> Numbers:
        return (self.given_PRK[:, one].T * weights_P) @ self.given_PRK[:, other]

    @property
    def counts_PK(self) -> Numbers:
        counts_PK: Numbers = self.given_PRK.sum(axis=1)
        return counts_PK

    def without_neutral(self) -> "_Patterns":
        return _Patterns(self.given_PRK @ np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))


class AgreementJob:
    """Reads each file, or each annotator in a store, as one rater."""

    def __init__(self, config: AgreementConfig, listener: Listener) -> None:
        self._raters = read_raters(expand_folders(config.data), config.read_options(), listener)

    def run(self) -> dict[str, Any]:
        """The agreement as JSON, whose keys docs/reference/agreement.md describes."""
        return _measure(self._raters)


def _measure(raters: Sequence[Rater]) -> dict[str, Any]:
    compares = _check(raters)
    units = [unit for unit in match(raters) if any(_shared_steps(unit, len(raters)))]
    if not units:
        raise InputError(_why_nothing(raters))
    rows = [(n, row) for n, unit in enumerate(units) for row in _shared_steps(unit, len(raters))]
    trace_S = np.array([trace for trace, _ in rows])
    ratings_PR, pattern_S = np.unique([row for _, row in rows], axis=0, return_inverse=True)
    three_way = _Patterns((ratings_PR[..., None] == _SCALE).astype(np.float64))
    two_way = three_way.without_neutral()
    patterns = three_way if all(rater.knows_neutral for rater in raters) else two_way
    counts_PK = patterns.counts_PK
    problems, problem_T = np.unique([_problem(unit) for unit in units], return_inverse=True)
    firsts = [{} if compares else _first_errors(unit) for unit in units]
    shares_T = np.array([_share_agreeing(list(each.values())) for each in firsts])
    is_known_T = ~np.isnan(shares_T)

    def pattern_weights(weights_T: Numbers) -> Numbers:
        return np.bincount(pattern_S.ravel(), weights_T[trace_S]).astype(np.float64)

    def values(times_drawn: Numbers) -> list[float | None]:
        weights_T = times_drawn[problem_T]
        weights_P, known = pattern_weights(weights_T), weights_T[is_known_T]
        return [
            patterns.kappa(weights_P),
            krippendorff_alpha(counts_PK, weights_P),
            observed_agreement(counts_PK, weights_P),
            None if compares else two_way.kappa(weights_P),
            float(known @ shares_T[is_known_T] / known.sum()) if known.any() else None,
        ]

    found = dict(zip(_METRICS, bootstrap(values, len(problems), seed=0), strict=True))
    weights_P = pattern_weights(np.ones(len(units)))
    categories = ["good", "wrong"] if patterns is two_way else ["good", "neutral", "wrong"]
    return {
        "format_version": FORMAT_VERSION,
        "statistic": "cohen" if len(raters) == 2 else "fleiss",
        **{name: one.value for name, one in found.items()},
        "intervals": {
            name: one.interval_json if len(problems) > 1 else None for name, one in found.items()
        },
        "categories": ["one", "tie", "other"] if compares else categories,
        "steps": len(rows),
        "traces": len(units),
        "problems": len(problems),
        "first_error_traces": int(is_known_T.sum()),
        "raters": [{"name": r.name, "left_out": dict(+r.left_out)} for r in raters],
        "pairs": [
            _pair(raters, (one, other), patterns.confusion(one, other, weights_P), firsts)
            for one, other in combinations(range(len(raters)), 2)
        ],
    }


def _pair(
    raters: Sequence[Rater],
    both: tuple[int, int],
    confusion_KK: Numbers,
    firsts: Sequence[dict[int, int]],
) -> dict[str, Any]:
    one, other = both
    same = [each[one] == each[other] for each in firsts if one in each and other in each]
    steps = int(confusion_KK.sum())
    return {
        "raters": [raters[one].name, raters[other].name],
        "steps": steps,
        "kappa": cohen_kappa(confusion_KK),
        "step_agreement": float(np.trace(confusion_KK) / steps) if steps else None,
        "first_error_agreement": sum(same) / len(same) if same else None,
        "confusion": confusion_KK.astype(int).tolist(),
    }


def _check(raters: Sequence[Rater]) -> bool:
    """Refuse raters that cannot be compared, and return whether they rate pairs of traces."""
    if len(raters) < 2:
        raise UsageError(
            f"agreement needs two raters, and {raters[0].name} is the only one; "
            "give two label files, or a store in which two annotators have finished traces"
        )
    if len({rater.compares for rater in raters}) > 1:
        raise UsageError("a store of comparisons cannot be compared with step labels")
    return raters[0].compares


def _why_nothing(raters: Sequence[Rater]) -> str:
    if any(rater.left_out["other_steps"] for rater in raters):
        why = "rows with the same id have different steps; were they split in the same way?"
    else:
        why = f"traces are matched by id, or by their problem and steps; see {setting('id_column')}"
    return f"no step was labelled by two of {', '.join(rater.name for rater in raters)}: {why}"


def _shared_steps(unit: MatchedTrace, raters: int) -> Iterator[list[int]]:
    for step in _rated_steps(unit):
        row = [unit.ratings.get(rater, {}).get(step, _UNRATED) for rater in range(raters)]
        if raters - row.count(_UNRATED) > 1:
            yield row


def _rated_steps(unit: MatchedTrace) -> list[int]:
    return sorted({step for ratings in unit.ratings.values() for step in ratings})


def _problem(unit: MatchedTrace) -> str:
    """The problem by which a trace is resampled. Without steps, the id `7/2` is of problem 7."""
    row = unit.longest
    if row.problem_key is None:
        return row.id.rpartition("/")[0] or row.id
    return f"#{int(row.problem_key, 16)}"


def _first_errors(unit: MatchedTrace) -> dict[int, int]:
    """Each rater's first error. One who marked none is left out if they stopped too early."""
    firsts = {
        rater: min((step for step, rating in ratings.items() if rating == ERROR), default=_NO_ERROR)
        for rater, ratings in unit.ratings.items()
        if ratings
    }
    latest = max((step for step in firsts.values() if step != _NO_ERROR), default=0)
    return {
        rater: first
        for rater, first in firsts.items()
        if first != _NO_ERROR or max(unit.ratings[rater]) >= latest
    }


def _share_agreeing(values: Sequence[int]) -> float:
    same = [one == other for one, other in combinations(values, 2)]
    return sum(same) / len(same) if same else np.nan
