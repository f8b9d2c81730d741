"""The `evaluate` job for one scorer: its metrics on each labelled file, beside the baselines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

from misstep.core import (
    Cost,
    Estimate,
    Example,
    Listener,
    ScoredTrace,
    ScorerError,
    ScorerInfo,
    UsageError,
    choose_threshold,
    mean_of,
)
from misstep.data.runner import scores_in_folders
from misstep.evaluation.config import EvaluateConfig
from misstep.evaluation.labelled import LabelledFile, LeftOutRows, labelled_files
from misstep.evaluation.metrics import (
    BASELINES,
    NO_ERROR,
    Metrics,
    Observations,
    Predictions,
    measure,
    observe,
)
from misstep.evaluation.scoring import ScorerRunner, for_step_metrics, scored_traces
from misstep.scorers import LoadedScorer, StoredScores

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class FileEvaluation:
    """The metrics of a scorer and of the baselines on one file."""

    name: str
    flawed: int
    clean: int
    left_out: LeftOutRows
    metrics: Metrics
    baselines: Mapping[str, Metrics | None]
    """None for a baseline that the file has too few problems to fit."""
    failed: int = 0
    """Traces with a step that the scorer failed on."""
    has_runs: bool = False
    stored: Mapping[str, Metrics] = field(default_factory=dict)
    """For each file of stored scores that lies beside the runs and covers them."""

    @property
    def traces(self) -> int:
        return self.flawed + self.clean

    def to_json(self) -> dict[str, Any]:
        baselines = dict(self.baselines)
        if self.has_runs:
            baselines["every_step_good"] = baselines["always_no_error"]
        stored = {name: metrics.to_json() for name, metrics in self.stored.items()}
        return {
            "name": self.name,
            **self.metrics.to_json(),
            "traces": self.traces,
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
    """One scorer's metrics on each file, and their means."""

    scorer: str
    threshold: float
    files: tuple[FileEvaluation, ...]
    reads_references: bool = False

    @property
    def files_with_f1(self) -> list[FileEvaluation]:
        """The files with both flawed and clean traces. Only they enter `mean_f1`."""
        return [file for file in self.files if file.metrics.f1.value is not None]

    @property
    def mean_f1(self) -> Estimate:
        return mean_of([file.metrics.f1 for file in self.files_with_f1])

    @property
    def mean_step_auroc(self) -> Estimate:
        """The mean over the files that have one."""
        each = (file.metrics.step_auroc for file in self.files)
        return mean_of([auroc for auroc in each if auroc.value is not None])

    @property
    def first_error_accuracy(self) -> float | None:
        """The share over all files' traces, since some sets keep each run in its own file."""
        counts = [file.traces for file in self.files]
        shares = [file.metrics.first_error_accuracy.value or 0.0 for file in self.files]
        return fmean(shares, counts) if any(counts) else None

    @property
    def bad_rows(self) -> int:
        return sum(file.left_out.counts["bad"] for file in self.files)

    def baseline_mean_f1(self, name: str) -> Estimate:
        """The mean over the same files as `mean_f1`; undefined if any lacks the baseline."""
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


class EvaluationJob:
    """Streams the files through the scorer, and keeps only a few numbers for each step."""

    def __init__(self, config: EvaluateConfig, listener: Listener) -> None:
        self._inputs, self._listener = config.data, listener
        self._scorer = for_step_metrics(config.load_scorer())
        self._runner = ScorerRunner(self._scorer, scored_traces, config.workers, listener)
        self._files = labelled_files(config.data, config.read_options(), config.limit)

    def estimate(self) -> Cost:
        numbered = self._examples([LeftOutRows() for _ in self._files])
        return self._runner.likely_cost(example for _, example in numbered)

    def run(self) -> Evaluation:
        """The evaluation.

        Raises:
            InputError: If a file cannot be read or has no labels.
            UsageError: If the scorer has scores for no row of any file.
        """
        info, left_out = self._scorer.info, [LeftOutRows() for _ in self._files]
        # All files are one stream, so that workers start only once.
        results = self._runner.paired(self._examples(left_out), lambda numbered: numbered[1])
        with closing(results):
            by_file = groupby(self._listener.tracking(results), lambda result: result[0][0])
            observed = {
                number: _observe(self._scorer, ((one, scored) for (_, one), scored in own))
                for number, own in by_file
            }
        if not observed:
            first = left_out[0].named["no_scores"][0]
            why = f"their ids must match, and the first here is {first}"
            if info.reads_references:
                why = f"the first is {first}"
            raise UsageError(f"scorer {info.name} has scores for none of the labelled rows; {why}")
        files = (
            self._measure(file, left_out[number], *observed.get(number) or observe(()))
            for number, file in enumerate(self._files)
        )
        return Evaluation(
            scorer=info.name,
            threshold=self._scorer.threshold,
            files=tuple(files),
            reads_references=info.reads_references,
        )

    def _examples(self, left_out: Sequence[LeftOutRows]) -> Iterator[tuple[int, Example]]:
        for number, file in enumerate(self._files):
            for example in file.examples([self._scorer], left_out[number], self._listener.warn):
                yield number, example

    def _measure(
        self, file: LabelledFile, left_out: LeftOutRows, seen: Observations, predicted: Predictions
    ) -> FileEvaluation:
        baselines = {name: predict(seen) for name, predict in BASELINES.items()}
        clean = int((seen.first_error_T == NO_ERROR).sum())
        return FileEvaluation(
            name=file.name,
            flawed=len(seen.first_error_T) - clean,
            clean=clean,
            failed=0 if predicted.failed_T is None else int(predicted.failed_T.sum()),
            left_out=left_out,
            metrics=measure(seen, predicted),
            baselines={
                name: None if guess is None else measure(seen, guess)
                for name, guess in baselines.items()
            },
            has_runs=seen.has_runs,
            stored=self._stored_beside(file) if seen.has_runs else {},
        )

    def _stored_beside(self, file: LabelledFile) -> dict[str, Metrics]:
        """The metrics of the stored scores in the file's folder, if that was given as an input."""
        stored = {}
        for path in scores_in_folders(self._inputs):
            if path.parent == file.path.parent and not any(map(path.samefile, self._scorer.files)):
                try:
                    stored[path.stem] = self._measure_stored(path, file)
                except ScorerError as error:
                    self._listener.warn(f"{path} is not shown beside {file.name}: {error}")
        return stored

    def _measure_stored(self, path: Path, file: LabelledFile) -> Metrics:
        """Raises ScorerError unless the scores cover every row, as a fair comparison needs."""
        scorer = LoadedScorer.of(StoredScores(path, ScorerInfo(f"file:{path.name}")))
        examples = file.examples([self._scorer], LeftOutRows(), lambda message: None)
        runner = ScorerRunner(scorer, scored_traces, 1, self._listener)
        return measure(*_observe(scorer, runner.paired(examples, lambda example: example)))


def _observe(
    scorer: LoadedScorer, results: Iterable[tuple[Example, ScoredTrace]]
) -> tuple[Observations, Predictions]:
    labelled = ((scored, example.labels or ()) for example, scored in results)
    return observe(labelled, neutral_score=choose_threshold(scorer.info))
