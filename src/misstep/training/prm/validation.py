"""Scores on the held-out problems."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misstep.core.stats import Ranking, harmonic_f1, logistic
from misstep.training.prm.corpus import WRONG_BELOW
from misstep.training.prm.examples import PAIRED, PER_STEP
from misstep.training.prm.samples import Sample

_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """None where the objective or the labels leave a figure undefined."""

    loss: float
    accuracy: float
    auroc: float | None = None
    f1: float | None = None
    """ProcessBench's, at a threshold of 0.5."""
    best_threshold: float | None = None
    best_f1: float | None = None


def measure(
    samples: Sequence[Sample], values: NDArray[np.float64], loss: float, objective: str
) -> Scores:
    """`values` are the model's outputs for all the samples' targets, end to end."""
    if objective in PAIRED:
        return Scores(loss=loss, accuracy=float((np.sign(values) + 1).mean() / 2))
    scores = logistic(values)
    good = np.array([target >= WRONG_BELOW for sample in samples for target in sample.targets])
    accuracy = float(((scores >= 0.5) == good).mean())
    auroc = Ranking(values, good).auroc(np.ones(len(values)))
    edges = np.cumsum([len(sample.targets) for sample in samples])[:-1]
    traces = list(zip(np.split(scores, edges), np.split(good, edges), strict=True))
    f1_at = _f1_by_threshold(traces) if objective in PER_STEP else None
    if f1_at is None:
        return Scores(loss=loss, accuracy=accuracy, auroc=auroc)
    best = max(f1_at, key=lambda threshold: (f1_at[threshold], -abs(threshold - 0.5)))
    return Scores(
        loss=loss,
        accuracy=accuracy,
        auroc=auroc,
        f1=f1_at[0.5],
        best_threshold=best,
        best_f1=f1_at[best],
    )


def _f1_by_threshold(
    traces: list[tuple[NDArray[np.float64], NDArray[np.bool_]]],
) -> dict[float, float] | None:
    found, passed = [], []
    for scores, good in traces:
        error = len(good) if good.all() else int(np.argmin(good))
        is_clear = scores[:error].min(initial=np.inf) >= _THRESHOLDS
        if good.all():
            passed.append(is_clear)
        else:
            found.append(is_clear & (scores[error] < _THRESHOLDS))
    if not found or not passed:
        return None
    figures = zip(_THRESHOLDS, np.mean(found, axis=0), np.mean(passed, axis=0), strict=True)
    return {float(t): harmonic_f1(float(a), float(b)) or 0.0 for t, a, b in figures}
