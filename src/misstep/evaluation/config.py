"""The configs of the jobs that test a reward, and of `agreement`."""

import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import (
    CostOptions,
    JobConfig,
    Limit,
    LimitEach,
    Listener,
    Option,
    Seed,
    UsageError,
    setting,
)
from misstep.data import (
    Labelled,
    ReadingOptions,
    Report,
    Traces,
    column_option,
    input_option,
    output_option,
)
from misstep.scorers import STEP_SCORES_ONLY, ScoringOptions

if TYPE_CHECKING:
    from misstep.evaluation.agreement import AgreementJob
    from misstep.evaluation.audit.job import AuditJob
    from misstep.evaluation.calibration import CalibrationJob
    from misstep.evaluation.comparison import ComparisonJob
    from misstep.evaluation.job import EvaluationJob
    from misstep.evaluation.watch import WatchJob

AUTO = "auto"
CALIBRATION_METHODS = (AUTO, "temperature", "platt", "isotonic")
FOLDS = 5
MARGIN = 0.3

Workers = Annotated[
    int | None,
    Option(
        "How many processes score, each with its own copy of any model. By default the checks "
        "use every core for long work.",
        "N",
        min=1,
    ),
]


class EvaluateConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    without = STEP_SCORES_ONLY

    data: Labelled
    compare: Annotated[
        tuple[Any, ...],
        Option(
            "Another scorer, or several, to put beside {scorer}, with paired intervals.", "SPEC"
        ),
    ] = ()
    limit: LimitEach = None
    workers: Workers = None

    def build(self, listener: Listener) -> "EvaluationJob | ComparisonJob":
        if self.compare:
            from misstep.evaluation.comparison import ComparisonJob

            return ComparisonJob(self, listener)
        from misstep.evaluation.job import EvaluationJob

        return EvaluationJob(self, listener)


class CalibrateConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    without = (*STEP_SCORES_ONLY, "rules", "threshold")

    data: Labelled
    output: Annotated[
        Path | None, output_option("RECIPE.toml", "Write the calibrated scorer here, as a recipe.")
    ] = None
    method: Annotated[
        str,
        Option(
            "How scores become probabilities: temperature, platt, isotonic, or auto for the one "
            "with the best cross-validated Brier score.",
            "NAME",
            choices=CALIBRATION_METHODS,
        ),
    ] = AUTO
    report: Report = None
    limit: LimitEach = None
    workers: Workers = None

    def build(self, listener: Listener) -> "CalibrationJob":
        from misstep.evaluation.calibration import CalibrationJob

        return CalibrationJob(self, listener)


class AuditConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    without = ("outcome_scorer", "combine")

    data: Traces
    output: Annotated[
        Path | None,
        output_option("OUT.jsonl", "Write the traces that fooled the scorer here, with labels."),
    ] = None
    sample: Annotated[int, Option("How many traces to draw and edit.", "N", min=1, max=10_000)] = (
        100
    )
    phrase: Annotated[
        tuple[str, ...], Option("Also try adding this phrase, or several, to each step.", "TEXT")
    ] = ()
    seed: Seed = 0
    report: Report = None
    limit: LimitEach = None
    workers: Workers = None

    def build(self, listener: Listener) -> "AuditJob":
        from misstep.evaluation.audit.job import AuditJob

        return AuditJob(self, listener)


class WatchConfig(JobConfig, ScoringOptions, CostOptions, ReadingOptions):
    without = ("threshold", "outcome_scorer", "combine", "label_column")

    rollouts: Annotated[
        Path,
        input_option(
            "ROLLOUTS", "Rollouts in the order of training, a run's folder, or - for stdin."
        ),
    ]
    output: Annotated[
        Path | None,
        output_option("OUT", "Write flagged and top-scored rollouts here, for `misstep annotate`."),
    ] = None
    verifier: Annotated[
        Any, Option("An independent scorer. By default, whether the answer is right.", "SPEC")
    ] = None
    margin: Annotated[
        float, Option("Flag a reward that is more than this above the verifier's score.", "M")
    ] = MARGIN
    reward_range: Annotated[
        Any, Option("The two rewards that match a verifier's 0 and 1.", "LOW:HIGH")
    ] = "0:1"
    reward_column: Annotated[str | None, column_option("the reward")] = None
    update_column: Annotated[str | None, column_option("the number of the update")] = None
    sample: Annotated[
        int,
        Option(
            "How many flagged rollouts to keep for review, those with the most flags first. A "
            "fifth as many top-scored others are kept too.",
            "N",
            min=1,
        ),
    ] = 100
    seed: Seed = 0
    report: Report = None
    limit: Limit = None
    workers: Workers = None

    def check(self) -> None:
        super().check()
        for_scorer = ("aggregate", "weights", "ensemble", "rules")
        if not self.scorer and self.given(*for_scorer):
            *others, last = map(setting, for_scorer)
            raise UsageError(
                f"{', '.join(others)} and {last} go with {setting('scorer')}, which computes the "
                f"reward; to set them for {setting('verifier')}, give it a recipe"
            )
        if self.scorer and self.reward_column:
            raise UsageError(
                f"the reward comes from {setting('reward_column')} or {setting('scorer')}; give one"
            )
        self.reward_ends()

    def reward_ends(self) -> tuple[float, float]:
        """`reward_range` as two numbers. It is given as a pair, or as the text `LOW:HIGH`."""
        given = self.reward_range
        with suppress(TypeError, ValueError):
            low, high = map(float, given.split(":") if isinstance(given, str) else given)
            if low < high and math.isfinite(high - low):
                return low, high
        form = "LOW:HIGH, like -1:1" if isinstance(given, str) else "(low, high), like (-1, 1)"
        raise UsageError(f"write {setting('reward_range')} as {form}, not {given!r}")

    def build(self, listener: Listener) -> "WatchJob":
        from misstep.evaluation.watch import WatchJob

        return WatchJob(self, listener)


class AgreementConfig(JobConfig, ReadingOptions):
    without = ("answer_column",)

    data: Annotated[
        tuple[Path, ...],
        input_option(
            "LABELLED",
            "Two or more label files, a folder of them, or a store of `misstep annotate`.",
        ),
    ]

    def build(self, listener: Listener) -> "AgreementJob":
        from misstep.evaluation.agreement import AgreementJob

        return AgreementJob(self, listener)
