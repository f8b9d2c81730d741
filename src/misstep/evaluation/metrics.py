"""One predictor's metrics on one file, with intervals resampled by problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from misstep.core.stats import Estimate, Ranking, accuracy, bootstrap, harmonic_f1, mean_of
from misstep.evaluation.observations import NO_ERROR, Observations, Predictions


@dataclass(frozen=True, slots=True, kw_only=True)
class Metrics:
    error_accuracy: Estimate
    clean_accuracy: Estimate
    f1: Estimate
    step_auroc: Estimate
    """Over the steps that have both a label and a score."""
    step_accuracy: Estimate
    """The share of labelled steps that were rated as labelled: good, neutral or wrong."""
    first_error_accuracy: Estimate
    """Over flawed and clean traces together."""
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


# The result of an evaluation, and its JSON form.


FORMAT_VERSION = 1
_MAX_NAMED = 100

Cause: TypeAlias = Literal["no_scores", "unlabelled", "bad"]


@dataclass(slots=True)
class LeftOut:
    """For each cause, how many rows were left out, and the places of the first of them."""

    counts: dict[Cause, int] = field(default_factory=lambda: dict.fromkeys(get_args(Cause), 0))
    named: dict[Cause, list[str]] = field(
        default_factory=lambda: {cause: [] for cause in get_args(Cause)}
    )

    def add(self, cause: Cause, place: str) -> None:
        self.counts[cause] += 1
        if self.counts[cause] <= _MAX_NAMED:
            self.named[cause].append(place)


@dataclass(frozen=True, slots=True, kw_only=True)
class FileEvaluation:
    name: str
    flawed: int
    clean: int
    left_out: LeftOut
    metrics: Metrics
    baselines: Mapping[str, Metrics | None]
    """None for a baseline that the file has too few problems to fit."""
    failed: int = 0
    """Traces with a step that the scorer failed on."""
    has_runs: bool = False
    stored: Mapping[str, Metrics] = field(default_factory=dict)
    """For each file of stored scores that lies beside the runs and covers them."""

    def to_json(self) -> dict[str, Any]:
        baselines = dict(self.baselines)
        if self.has_runs:
            baselines["every_step_good"] = baselines["always_no_error"]
        stored = {name: metrics.to_json() for name, metrics in self.stored.items()}
        return {
            "name": self.name,
            **self.metrics.to_json(),
            "traces": self.flawed + self.clean,
            "flawed": self.flawed,
            "clean": self.clean,
            "failed": self.failed,
            "left_out": dict(self.left_out.counts),
            "left_out_rows": {cause: list(rows) for cause, rows in self.left_out.named.items()},
            "baselines": {
                name: metrics.to_json() if metrics else None for name, metrics in baselines.items()
            },
            **({"stored": stored} if stored else {}),
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    scorer: str
    threshold: float
    files: tuple[FileEvaluation, ...]
    reads_references: bool = False

    @property
    def files_with_f1(self) -> list[FileEvaluation]:
        """Those with both flawed and clean traces. Only they enter a mean."""
        return [file for file in self.files if file.metrics.f1.value is not None]

    @property
    def mean_f1(self) -> Estimate:
        return mean_of([file.metrics.f1 for file in self.files_with_f1])

    @property
    def first_error_accuracy(self) -> float | None:
        """Over the traces of all files, since some sets keep each run in a file of its own."""
        counts = [file.flawed + file.clean for file in self.files]
        shares = [file.metrics.first_error_accuracy.value or 0.0 for file in self.files]
        return fmean(shares, counts) if any(counts) else None

    @property
    def has_bad_rows(self) -> bool:
        return any(file.left_out.counts["bad"] for file in self.files)

    def baseline_mean_f1(self, name: str) -> Estimate:
        """Over the same files as `mean_f1`; undefined if the baseline is missing from any."""
        metrics = [file.baselines[name] for file in self.files_with_f1]
        return mean_of([each.f1 if each else Estimate(None) for each in metrics])

    def to_json(self) -> dict[str, Any]:
        mean = self.mean_f1
        return {
            "format_version": FORMAT_VERSION,
            "scorer": self.scorer,
            "threshold": self.threshold,
            "reads_references": self.reads_references,
            "files": [file.to_json() for file in self.files],
            "first_error_accuracy": self.first_error_accuracy,
            "mean_f1": mean.value,
            "mean_f1_interval": mean.interval_json,
            "mean_f1_files": [file.name for file in self.files_with_f1],
            "baseline_mean_f1": {
                name: self.baseline_mean_f1(name).value for name in self.files[0].baselines
            },
        }
