"""The result of an evaluation, and its JSON form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, TypeAlias, get_args

from misstep.evaluation.metrics import Estimate, Metrics, interval_json, mean_of

FORMAT_VERSION = 1
_MOST_NAMED = 100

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
        if self.counts[cause] <= _MOST_NAMED:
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
            "mean_f1_interval": interval_json(mean),
            "mean_f1_files": [file.name for file in self.files_with_f1],
            "baseline_mean_f1": {
                name: self.baseline_mean_f1(name).value for name in self.files[0].baselines
            },
        }
