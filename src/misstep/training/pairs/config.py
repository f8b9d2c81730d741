"""The config of the `pairs` job."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from misstep.core import JobConfig, Listener, Option, Seed, UsageError, setting
from misstep.data import input_option, output_option

if TYPE_CHECKING:
    from misstep.training.pairs.job import PairsJob


class PairsConfig(JobConfig):
    results: Annotated[
        tuple[Path, ...],
        input_option(
            "RESULTS", "Files from `misstep score` or `misstep search`, folders, or - for stdin."
        ),
    ]
    output: Annotated[Path | None, output_option("OUT", "Write the pairs here, not to stdout.")] = (
        None
    )
    level: Annotated[
        str,
        Option(
            "trace: pair whole traces. step: pair two steps that follow the same steps.",
            "LEVEL",
            choices=("trace", "step"),
        ),
    ] = "trace"
    rank_by: Annotated[
        str,
        Option(
            "What decides: both (a right answer, then scores), score, correct or confidence.",
            "NAME",
            choices=("both", "score", "correct", "confidence"),
        ),
    ] = "both"
    margin: Annotated[
        float | None, Option("The least gap between two scores (0.1) or two confidences (0).", "M")
    ] = None
    confidence_column: Annotated[
        str | None, Option("The column with the confidence, if not the row's score.", "NAME")
    ] = None
    min_confidence: Annotated[
        float | None, Option("The least confidence of a chosen trace (0.9).", "C")
    ] = None
    pairs_per_problem: Annotated[int, Option("The most pairs for one problem.", "N", min=1)] = 16
    seed: Seed = 0
    format: Annotated[
        str,
        Option(
            "The layout of the rows: text, chat, or auto for chat if any row was one.",
            "NAME",
            choices=("auto", "text", "chat"),
        ),
    ] = "auto"

    def check(self) -> None:
        super().check()
        margin, least = setting("margin"), setting("min_confidence")
        if self.margin is not None and not 0 <= self.margin < math.inf:
            raise UsageError(f"{margin} must be a number from 0 up, not {self.margin:g}")
        if self.margin is not None and self.rank_by == "correct":
            raise UsageError(
                f"{margin} is a gap between scores, which {setting('rank_by', 'correct')} does "
                "not read"
            )
        if self.rank_by != "confidence":
            if self.given("confidence_column", "min_confidence"):
                raise UsageError(
                    f"{setting('confidence_column')} and {least} go with "
                    f"{setting('rank_by', 'confidence')}"
                )
        elif self.level == "step":
            raise UsageError(
                f"a confidence is that of a whole trace; leave out {setting('level', 'step')}"
            )
        elif self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"{least} is from 0 to 1, not {self.min_confidence:g}")

    @property
    def reads_scores(self) -> bool:
        return self.rank_by != "correct" and self.confidence_column is None

    @property
    def reads_answers(self) -> bool:
        return self.rank_by in ("both", "correct")

    def build(self, listener: Listener) -> "PairsJob":
        from misstep.training.pairs.job import PairsJob

        return PairsJob(self, listener)
