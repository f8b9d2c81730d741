"""The settings of the labelling methods, and the config of the `label` job."""

from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, cast

from misstep.core import CostOptions, JobConfig, Limit, Listener, Option, UsageError, setting
from misstep.data import ReadingOptions, RunOptions, Traces
from misstep.models.policies import POLICY, SamplingOptions
from misstep.scorers import STEP_SCORES_ONLY, ScoringOptions

if TYPE_CHECKING:
    from misstep.models.policies import OpenPolicy
    from misstep.training.labels.job import LabelJob
    from misstep.training.labels.method import LabelMethod


class _Method(NamedTuple):
    implementation: str
    """Its class in this package, which is imported only when it is used."""
    kinds: tuple[str, ...] = ("hard",)
    """The kinds of labels that it gives. The first is the default."""


METHODS = {
    "inject": _Method("inject.method:Inject"),
    "rollouts": _Method("rollouts:Rollouts", ("soft", "hard", "relative", "effective")),
    "bisect": _Method("rollouts:Bisect", ("hard", "soft")),
    "scorer": _Method("from_scorer:FromScorer", ("hard", "soft")),
    "consensus": _Method("method:Consensus"),
    "given": _Method("method:Given", ("soft", "hard")),
}
FORMATS = ("trl", "processbench", "prm800k")
_GROUP = "The method"
_MAX_RATIO = 100


class _UsedBy:
    """In a field's `Annotated` type: the methods that use it. The others refuse it."""

    def __init__(self, *methods: str) -> None:
        self.methods = methods


_ROLLING = ("rollouts", "bisect", "consensus")
_SCORING = ("scorer", "consensus")


class LabelOptions(ScoringOptions, SamplingOptions):
    """A labelling method and its settings. The flywheel's `[label]` table is a subset of them."""

    without = (*STEP_SCORES_ONLY, "ensemble", "max_step_tokens")

    method: Annotated[
        str,
        Option(
            "inject: put faults into correct traces. rollouts: how often {policy} reaches the "
            "row's answer from each prefix. bisect: the first error, by fewer rollouts. scorer: "
            "the verdicts of {scorer}. consensus: where two sources agree. given: the rows' own "
            "labels, to export them.",
            "NAME",
            _GROUP,
            choices=METHODS,
        ),
    ]
    n: Annotated[
        int | None,
        Option(
            "Rollouts of each prefix (8). For inject, flawed traces from each correct one.",
            "N",
            _GROUP,
            min=1,
            max=4096,
        ),
        _UsedBy("inject", *_ROLLING),
    ] = None
    labels: Annotated[
        str | None,
        Option(
            "hard for booleans, or soft for floats, which is the default of rollouts. "
            "For rollouts also relative or effective.",
            "KIND",
            _GROUP,
        ),
        _UsedBy("rollouts", "bisect", "scorer", "given"),
    ] = None
    seed: Annotated[int, Option("With a row's id and text, decides its samples.", "N", _GROUP)] = 0
    faults: Annotated[
        tuple[str, ...],
        Option(
            "For inject: some of slip, operator, sign, miscopy, drop and, with {policy}, subtle. "
            "By default all.",
            "KIND,...",
            _GROUP,
            commas=True,
        ),
        _UsedBy("inject"),
    ] = ()
    max_steps: Annotated[
        int | None,
        Option("The most steps that a rollout adds (40).", "N", _GROUP, min=1),
        _UsedBy(*_ROLLING),
    ] = None
    min_ratio: Annotated[
        float | None,
        Option(
            "With {labels=relative}, the share of the probability of success that a good step "
            "keeps (0.8).",
            "R",
            _GROUP,
        ),
        _UsedBy("rollouts"),
    ] = None
    searches: Annotated[
        int | None,
        Option(
            "For bisect: also search up to N of each row's wrong rollouts, as OmegaPRM does.",
            "N",
            _GROUP,
            min=0,
        ),
        _UsedBy("bisect"),
    ] = None
    contrast: Annotated[
        bool,
        Option(
            "For scorer: have the judge write a counterpart of one step, to make a pair.",
            group=_GROUP,
        ),
        _UsedBy("scorer"),
    ] = False
    labels_from: Annotated[
        tuple[Path, ...],
        Option("For consensus: existing labels as a source.", "FILE", _GROUP, role="input"),
        _UsedBy("consensus"),
    ] = ()
    policy: Annotated[Any, POLICY, _UsedBy("inject", *_ROLLING)] = None
    threshold: Annotated[
        float | None,
        Option(
            "A score or a soft label below this becomes the label false. The default is 0.5 for "
            "scores from 0 to 1.",
            "T",
            _GROUP,
        ),
        _UsedBy(*_SCORING, "given"),
    ] = None
    format: Annotated[
        str,
        Option("The layout of the rows: trl, processbench or prm800k.", "NAME", choices=FORMATS),
    ] = "trl"

    def check(self) -> None:
        super().check()
        for name in self.given(*LabelOptions.model_fields):
            if self.method not in (users := _users_of(name)):
                raise UsageError(
                    f"{setting(name)} goes with {setting('method')} {' or '.join(users)}, "
                    f"not {self.method}"
                )
        if self.method == "consensus" and not self.scorer:
            for name in self.given("rules", "run_code", "threshold"):
                raise UsageError(f"{setting(name)} goes with {setting('scorer')}")
        self._check_kind()
        self._check_cuts()

    def _check_kind(self) -> None:
        kinds = METHODS[self.method].kinds
        if self.labels is not None and self.labels not in kinds:
            raise UsageError(
                f"{setting('method', self.method)} has no {setting('labels', self.labels)}; "
                f"use {', '.join(kinds)}"
            )
        if self.labels == "soft" and self.format != "trl":
            raise UsageError(
                f"{setting('format', self.format)} cannot hold soft labels; "
                f"use {setting('labels', 'hard')}"
            )

    def _check_cuts(self) -> None:
        if self.min_ratio is not None:
            name = setting("min_ratio")
            if self.labels != "relative":
                raise UsageError(f"{name} goes with {setting('labels', 'relative')}")
            if not 0 < self.min_ratio <= _MAX_RATIO:
                raise UsageError(
                    f"{name} must be above 0 and at most {_MAX_RATIO}, not {self.min_ratio}"
                )
        if self.threshold is not None:
            name, cut = setting("threshold"), "soft labels" if self.method == "given" else "scores"
            if self.kind_of_labels == "soft":
                raise UsageError(
                    f"{name} makes {cut} hard, so it goes with {setting('labels', 'hard')}"
                )
            if self.method == "given" and not 0 <= self.threshold <= 1:
                raise UsageError(f"{name} must be from 0 to 1, not {self.threshold}")

    @property
    def kind_of_labels(self) -> str:
        """`labels`, or else the method's default if the format can hold that."""
        return self.labels or (METHODS[self.method].kinds[0] if self.format == "trl" else "hard")

    def build_method(self, policy: "OpenPolicy | None" = None) -> "LabelMethod":
        """The method, with its scorers loaded. An open `policy` replaces the one named here."""
        if policy is None and self.policy is not None:
            policy = self.open_policy(self.policy)
        implementation = resolve_name(f"{__package__}.{METHODS[self.method].implementation}")
        return cast("LabelMethod", implementation(self, policy))


def _users_of(name: str) -> Collection[str]:
    for mark in LabelOptions.model_fields[name].metadata:
        if isinstance(mark, _UsedBy):
            return mark.methods
    return _SCORING if name in ScoringOptions.model_fields else METHODS


class LabelConfig(JobConfig, LabelOptions, RunOptions, CostOptions, ReadingOptions):
    """The settings of the `label` job."""

    traces: Traces
    limit: Limit = None

    def check(self) -> None:
        super().check()
        if self.policy is None:
            for name in self.given(*SamplingOptions.model_fields):
                raise UsageError(f"{setting(name)} goes with {setting('policy')}")

    def build(self, listener: Listener) -> "LabelJob":
        from misstep.training.labels.job import LabelJob

        return LabelJob(self, listener)
