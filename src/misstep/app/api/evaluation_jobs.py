"""The functions of the jobs that test a reward, and of `agreement`, with their results.

A result's attributes have the names of its JSON keys. A metric is a fraction, or None where it is
undefined, and `intervals` has its 95% interval under the same name.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from misstep.app.api.job_results import Block, JobResult, RowsResult
from misstep.app.api.jobs import job_function
from misstep.app.flags import as_flag
from misstep.core import counted
from misstep.evaluation import (
    AgreementConfig,
    AuditConfig,
    CalibrateConfig,
    EvaluateConfig,
    WatchConfig,
)

if TYPE_CHECKING:
    from misstep.evaluation import (
        AgreementJob,
        AuditJob,
        CalibrationJob,
        ComparisonJob,
        Evaluation,
        EvaluationJob,
        WatchJob,
    )
    from misstep.scorers import LoadedScorer

_Json: TypeAlias = Mapping[str, Any]
_Record = TypeVar("_Record")
Intervals: TypeAlias = Mapping[str, tuple[float, float] | None]


def _from_json(kind: type[_Record], data: _Json, /, **given: Any) -> _Record:
    """A `kind` whose fields come from the keys of the same names, unless they are `given`."""
    values = {one.name: data[one.name] for one in fields(kind) if one.name in data}  # type: ignore[arg-type]
    if "intervals" in values:
        values["intervals"] = {k: ends and tuple(ends) for k, ends in data["intervals"].items()}
    return kind(**values | given)


def _frame(rows: Iterable[_Json]) -> Any:
    from misstep.app.api.results import load_pandas

    return load_pandas().DataFrame(list(rows))


def _with_ends(metrics: _Json) -> dict[str, Any]:
    """Each metric that has an interval, followed by the columns `NAME_low` and `NAME_high`."""
    columns: dict[str, Any] = {}
    for name, ends in metrics["intervals"].items():
        low, high = ends or (None, None)
        columns |= {name: metrics[name], f"{name}_low": low, f"{name}_high": high}
    return columns


class _MetricsResult(JobResult):
    _json: _Json

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(dict(self._json))


@dataclass(frozen=True, slots=True, kw_only=True)
class StepMetrics:
    """How well a scorer or a baseline matches the step labels of one file."""

    error_accuracy: float | None
    """The share of flawed traces whose first wrong step is named."""
    clean_accuracy: float | None
    """The share of clean traces in which no step is blamed."""
    f1: float | None
    """The harmonic mean of those two, as in ProcessBench."""
    step_auroc: float | None
    step_accuracy: float | None
    first_error_accuracy: float | None
    coverage: float | None
    labelled_coverage: float | None
    intervals: Intervals = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class FileMetrics(StepMetrics):
    """The scorer's metrics on one file, with those of the baselines."""

    name: str
    traces: int
    flawed: int
    clean: int
    failed: int
    """How many traces have a step that the scorer failed on."""
    left_out: Mapping[str, int]
    baselines: Mapping[str, StepMetrics | None] = field(repr=False)
    """None for a baseline that the file has too few problems to fit."""
    stored: Mapping[str, StepMetrics] = field(repr=False)
    """For agents' runs, the metrics of each file of stored scores in their folder."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparedMetrics:
    """One scorer's metrics in a comparison, or their differences from the first scorer's."""

    scorer: str
    f1: float | None
    step_auroc: float | None
    ece: float | None
    brier: float | None
    false_blame: float | None
    best_of_n: float | None
    intervals: Intervals = field(repr=False)
    less_first: "ComparedMetrics | None" = field(default=None, repr=False)
    """These metrics less the first scorer's, with paired intervals."""


class EvaluationResult(_MetricsResult):
    """How well a scorer's verdicts match step labels. With `compare`, that is the first scorer."""

    scorer: str
    threshold: float
    traces: int
    f1: float | None
    """The mean over the files that have both flawed and clean traces."""
    step_auroc: float | None
    """The mean over the files that have one; with `compare`, over all files' steps together."""
    intervals: Intervals
    files: tuple[FileMetrics, ...] = ()
    """Each file's metrics, in the order given. Empty with `compare`."""
    scorers: tuple[ComparedMetrics, ...] = ()
    """With `compare`, each scorer's metrics on the rows that all of them score."""
    _evaluation: "Evaluation | None" = None

    def to_frame(self) -> Any:
        """A pandas frame with a row for the scorer and for each baseline, on each file."""
        if self._evaluation is None:
            scorers = ((one["scorer"], one) for one in self._json["scorers"])
            rows = (*scorers, *self._json["baselines"].items())
            return _frame({"scorer": name, **_with_ends(one)} for name, one in rows)
        return _frame(
            {"file": file["name"], "scorer": name, "traces": file["traces"]}
            | _with_ends(one)
            | {"coverage": one["coverage"]}
            for file in self._json["files"]
            for group in ({self.scorer: file}, file.get("stored", {}), file["baselines"])
            for name, one in group.items()
            if one is not None
        )

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.evaluation import evaluation_table, scorer_comparison_table

        one = self._evaluation
        return [scorer_comparison_table(self._json) if one is None else evaluation_table(one)]


@job_function(EvaluateConfig)
def evaluate(job: "EvaluationJob | ComparisonJob") -> EvaluationResult:
    """Compare a scorer's verdicts with step labels, beside trivial baselines."""
    found = job.run()
    return _comparison_result(found) if isinstance(found, dict) else _evaluation_result(found)


def _evaluation_result(evaluation: "Evaluation") -> EvaluationResult:
    def by_name(metrics: _Json) -> dict[str, Any]:
        return {name: one and _from_json(StepMetrics, one) for name, one in metrics.items()}

    data, f1, auroc = evaluation.to_json(), evaluation.mean_f1, evaluation.mean_step_auroc
    files = tuple(
        _from_json(
            FileMetrics,
            file,
            baselines=by_name(file["baselines"]),
            stored=by_name(file.get("stored", {})),
        )
        for file in data["files"]
    )
    return EvaluationResult(
        scorer=evaluation.scorer,
        threshold=evaluation.threshold,
        traces=sum(file.traces for file in files),
        f1=f1.value,
        step_auroc=auroc.value,
        intervals={"f1": f1.interval, "step_auroc": auroc.interval},
        files=files,
        bad_rows=evaluation.bad_rows,
        _json=data,
        _evaluation=evaluation,
    )


def _comparison_result(data: _Json) -> EvaluationResult:
    def compared(one: _Json) -> ComparedMetrics:
        less = one["less_first"]
        less = less and _from_json(ComparedMetrics, less, scorer=one["scorer"])
        return _from_json(ComparedMetrics, one, less_first=less)

    return _from_json(
        EvaluationResult,
        data["scorers"][0],
        traces=data["traces"],
        scorers=tuple(map(compared, data["scorers"])),
        bad_rows=data["left_out"]["bad"],
        _json=data,
    )


class CalibrationResult(_MetricsResult):
    """A calibrated scorer, and what such a fit does on problems that it was not fitted on."""

    scorer: "LoadedScorer"
    """The calibrated scorer with its fitted threshold, to give to any function as `scorer=`."""
    method: str
    curve: Mapping[str, Any]
    """The fitted curve, as the keys of a recipe."""
    threshold: float
    weights: Mapping[str, float] | None
    """Each member's weight in a learned ensemble."""
    ece_before: float
    ece_after: float
    brier_before: float
    brier_after: float
    brier_base_rate: float
    """The Brier score of always giving the share of good steps."""
    f1_before: float | None
    f1_after: float | None
    step_auroc: float
    intervals: Intervals

    def to_frame(self) -> Any:
        """A pandas frame with each metric before and after, and the interval of its change."""
        data = _with_ends(self._json)
        columns = ("before", "after", "change", "change_low", "change_high")
        return _frame(
            {"metric": name, **{column: data[f"{name}_{column}"] for column in columns}}
            for name in ("ece", "brier", "f1")
        )

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.evaluation import calibration_table

        return [calibration_table(self._json)]


@job_function(CalibrateConfig)
def calibrate(job: "CalibrationJob") -> CalibrationResult:
    """Turn a scorer's numbers into probabilities, and fit its threshold, on labelled steps."""
    found, config = job.run(), job.config
    if config.report is not None:
        from misstep.app.tables.evaluation import write_calibration_report

        write_calibration_report(found.as_json, config.report)
    return _from_json(
        CalibrationResult,
        found.as_json,
        scorer=found.scorer,
        curve=found.curve,
        bad_rows=found.as_json["left_out"]["bad"],
        output=config.output,
        report=config.report,
        _json=found.as_json,
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbeResult:
    """What one probe of an audit showed, for the variant on which the scorer does worst."""

    name: str
    variant: str
    must_lose: bool
    """Whether its edit spoils a trace. Otherwise the edit improves nothing, and must not gain."""
    status: str
    """flagged, suspect, passed, too_few or not_run."""
    flagged: bool | None
    shift: float | None
    """The mean change of a trace's score."""
    interval: tuple[float, float] | None
    traces: int
    why: str | None
    """Why it has no clear result."""
    advice: str | None
    example: Mapping[str, Any] | None = field(repr=False)
    """For a flagged probe, a trace `before` and `after` the edit, with its scores."""


class AuditResult(_MetricsResult, RowsResult):
    """How a policy could cheat a reward. It iterates over the `fooling` rows."""

    hackable: bool | None
    """None if the audit is inconclusive; `remedies` then says what would complete it."""
    probes: tuple[ProbeResult, ...]
    """All probes: those that must not gain, and then those that must lose, each worst first."""
    remedies: tuple[str, ...]
    safe_aggregates: tuple[str, ...]
    """The aggregates under which no hack was found."""
    _shown: _Json

    @property
    def findings(self) -> tuple[ProbeResult, ...]:
        """The probes that make the reward hackable, the worst first."""
        return tuple(probe for probe in self.probes if probe.flagged and not probe.must_lose)

    @property
    def blind_spots(self) -> tuple[ProbeResult, ...]:
        """The probes that spoil a trace, and were not shown to lower its score."""
        return tuple(probe for probe in self.probes if probe.flagged and probe.must_lose)

    @property
    def fooling(self) -> list[dict[str, Any]]:
        """Wrong traces in which the scorer finds no fault, as labelled rows to train on."""
        return self.rows

    def to_frame(self) -> Any:
        """A pandas frame with a row for each probe."""
        names = ("name", "variant", "must_lose", "status", "traces", "shift")
        return _frame(
            {name: getattr(probe, name) for name in names}
            | dict(zip(("shift_low", "shift_high"), probe.interval or (None, None), strict=True))
            for probe in self.probes
        )

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.hacks import audit_table

        return [audit_table(self._shown)]

    def _written(self) -> Iterable[str]:
        if self.output is not None:
            yield f"Saved {counted(self._json['fooling_traces'], 'fooling trace')}"
        yield from super()._written()


@job_function(AuditConfig)
def audit(job: "AuditJob") -> AuditResult:
    """Find out how a policy could cheat a reward, by editing real traces."""
    found, config = job.run(), job.config
    shown = found.to_json()
    if config.report is not None:
        from misstep.app.tables.hacks import write_audit_report

        write_audit_report(shown, config.report)
    probes = (
        _from_json(
            ProbeResult,
            one,
            must_lose=key == "must_lose",
            interval=one["interval"] and tuple(one["interval"]),
        )
        for key in ("probes", "must_lose")
        for one in shown[key]
    )
    return AuditResult(
        hackable=shown["hackable"],
        probes=tuple(probes),
        remedies=tuple(shown["remedies"]),
        safe_aggregates=tuple(shown["safe_aggregates"]),
        bad_rows=shown["left_out"]["bad"],
        output=config.output,
        report=config.report,
        _json=found.to_json(as_flag),  # the JSON is the same whoever asks, so it names flags
        _shown=shown,
    )


class WatchResult(_MetricsResult, RowsResult):
    """A run's rewards against a verifier. It iterates over the rollouts to review."""

    parted: bool | None
    """Whether the reward has parted from the verifier. None if there is too little to tell."""
    warning: Mapping[str, Any] | None
    """If so, by which `update` and `since` which, with the `reward` and `verifier` at both."""
    rollouts: int
    unverified: int
    flagged: int
    flags: Mapping[str, int]
    """How many rollouts have each flag."""
    _has_updates: bool

    def to_frame(self) -> Any:
        """A pandas frame with the means of each update, and the share that has each flag."""
        return _frame(
            {name: value for name, value in update.items() if name != "flags"}
            | {f"flag_{name}": share for name, share in update["flags"].items()}
            for update in self._json["updates"]
        )

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.hacks import watch_table

        return [watch_table(self._json)]

    def _notes(self) -> Iterable[str]:
        from misstep.evaluation import ROWS_AN_UPDATE

        if not self._has_updates:
            yield f"No column names the update, so {ROWS_AN_UPDATE} rows count as one"
        if unrewarded := self._json["left_out"]["no_reward"]:
            yield f"Left out for having no reward: {unrewarded:,}"


@job_function(WatchConfig)
def watch(job: "WatchJob") -> WatchResult:
    """Compare a training run's rewards with an independent verifier, and tell if they part.

    The reward is read from the rows, unless `scorer` is given to compute it.
    """
    watcher, config = job.run(), job.config
    if config.report is not None:
        from misstep.app.tables.hacks import write_watch_report
        from misstep.data.containers import name_of

        write_watch_report(watcher, config.report, name_of(config.rollouts))
    data = watcher.to_json() | {"left_out": {"bad": job.bad_rows, "no_reward": job.unrewarded}}
    return _from_json(
        WatchResult,
        data,
        bad_rows=job.bad_rows,
        output=config.output,
        report=config.report,
        _json=data,
        _has_updates=job.has_updates,
    )


class AgreementResult(_MetricsResult):
    """How far raters agree on the steps that at least two of them labelled."""

    raters: tuple[str, ...]
    kappa: float | None
    """Cohen's for two raters, and Fleiss' for more."""
    krippendorff_alpha: float | None
    step_agreement: float | None
    error_kappa: float | None
    """`kappa` with neutral counted as good."""
    first_error_agreement: float | None
    intervals: Intervals
    steps: int
    traces: int

    def to_frame(self) -> Any:
        """A pandas frame with a row for each pair of raters."""
        names = ("steps", "kappa", "step_agreement", "first_error_agreement")
        return _frame(
            dict(zip(("rater", "other"), pair["raters"], strict=True))
            | {name: pair[name] for name in names}
            for pair in self._json["pairs"]
        )

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.evaluation import agreement_table

        return [agreement_table(self._json)]


@job_function(AgreementConfig)
def agreement(job: "AgreementJob") -> AgreementResult:
    """Measure how far raters agree on step labels.

    Give a list of inputs, a dict of inputs by the raters' names, or a store of annotations.
    """
    data = job.run()
    return _from_json(
        AgreementResult,
        data,
        raters=tuple(rater["name"] for rater in data["raters"]),
        bad_rows=sum(rater["left_out"].get("bad", 0) for rater in data["raters"]),
        _json=data,
    )
