"""The config of the `train` job. Its training settings are also a flywheel's `[train]` table."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import Config, JobConfig, LimitEach, Listener, Option, UsageError, setting
from misstep.data import READING, Labelled, OutcomeColumn, ReadingOptions, output_option

if TYPE_CHECKING:
    from misstep.training.prm.job import TrainJob

PER_STEP = ("hard", "soft", "regression")
PAIRED = ("step-pairs", "trace-pairs")
OBJECTIVES = (*PER_STEP, *PAIRED, "outcome", "implicit")
NEUTRAL_LABELS = {"good": 1.0, "wrong": 0.0, "half": 0.5, "skip": None}
AFTER_ERROR = ("keep", "skip", "wrong")
BALANCES = ("none", "weights", "traces", "both")

_LEARNING, _RUNNING, _HARDWARE = "What is learnt", "The run", "Speed and memory"


def is_launched() -> bool:
    """Whether `accelerate launch` or `torchrun` has started several processes."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_main_process() -> bool:
    """Whether this process writes and reports: the only one, or the first of several."""
    return not is_launched() or os.environ.get("RANK") == "0"


class TrainOptions(Config):
    """How a reward model is trained. The fields are stored in this order."""

    base: Annotated[str, Option("A causal model or an encoder: a folder or a hub id.", "MODEL")]
    objective: Annotated[
        str,
        Option(
            f"One of {', '.join(OBJECTIVES)}. With auto, the labels decide.",
            "NAME",
            _LEARNING,
            choices=("auto", *OBJECTIVES),
        ),
    ] = "auto"
    outcome_column: OutcomeColumn = None
    neutral: Annotated[
        str,
        Option(
            "Count a neutral step as good, wrong or half (0.5), or skip it.",
            "HOW",
            _LEARNING,
            choices=NEUTRAL_LABELS,
        ),
    ] = "good"
    after_error: Annotated[
        str,
        Option(
            "The labels after the first error: keep them, skip them (which suits finding the "
            "first error), or set them all to wrong.",
            "HOW",
            _LEARNING,
            choices=AFTER_ERROR,
        ),
    ] = "keep"
    balance: Annotated[
        str,
        Option(
            "Even out the classes. weights: good and wrong labels get half of the loss each. "
            "traces: each epoch draws as many flawed as clean traces. Also both, or none.",
            "HOW",
            _LEARNING,
            choices=BALANCES,
        ),
    ] = "none"
    meaning: Annotated[
        str | None,
        Option(
            "What the labels say: validity (the step is right) or value (the prefix can still "
            "succeed).",
            "NAME",
            _LEARNING,
            choices=("validity", "value"),
        ),
    ] = None
    separator: Annotated[
        str, Option("What ends a step in the model's input.", "TEXT", _LEARNING, escaped=True)
    ] = "\n"
    beta: Annotated[
        float, Option("The factor on an implicit PRM's log-probability ratio.", "B", _LEARNING)
    ] = 0.05
    pairs_per_problem: Annotated[
        int, Option("The most pairs made from one problem's traces.", "N", _LEARNING, min=1)
    ] = 16
    max_length: Annotated[
        int | None,
        Option(
            "The longest input in tokens. By default the base's context.", "N", _LEARNING, min=1
        ),
    ] = None
    validation: Annotated[
        float,
        Option(
            "The share of problems that is held out: at least one if there are two, and none "
            "for 0.",
            "SHARE",
            _RUNNING,
        ),
    ] = 0.1
    epochs: Annotated[int, Option("Passes over the data.", "N", _RUNNING, min=1)] = 1
    updates: Annotated[
        int | None,
        Option(
            "Make exactly this many updates of the weights, whatever {epochs} says.",
            "N",
            _RUNNING,
            min=1,
        ),
    ] = None
    batch_size: Annotated[
        int,
        Option("The most traces or pairs in an update, over all devices.", "N", _RUNNING, min=1),
    ] = 16
    batch_tokens: Annotated[
        int,
        Option(
            "The most tokens in one forward pass. Lower it to save memory.", "N", _HARDWARE, min=1
        ),
    ] = 4096
    learning_rate: Annotated[
        float | None,
        Option(
            "The peak rate. By default 0.05 over the base's hidden size, and 5 times that with "
            "LoRA.",
            "RATE",
            _RUNNING,
        ),
    ] = None
    weight_decay: Annotated[
        float, Option("AdamW's weight decay, on matrices only.", "RATE", _RUNNING)
    ] = 0.01
    lora: Annotated[
        int | None,
        Option(
            "Train the head and LoRA adapters of this rank, which are merged at the end.",
            "RANK",
            _HARDWARE,
            min=1,
        ),
    ] = None
    freeze_layers: Annotated[
        int | None,
        Option("Freeze the embeddings and this many of the first layers.", "N", _HARDWARE, min=0),
    ] = None
    gradient_checkpointing: Annotated[
        bool, Option("Recompute activations to save memory.", group=_HARDWARE)
    ] = False
    eval_every: Annotated[
        int | None,
        Option("Updates between validations. By default a fifth of the run.", "N", _RUNNING, min=1),
    ] = None
    save_every: Annotated[
        int | None,
        Option(
            "Updates between checkpoints. By default {eval_every}, and at most 100.",
            "N",
            _RUNNING,
            min=1,
        ),
    ] = None
    seed: Annotated[
        int,
        Option(
            "Decides the split, the pairs, the order, the new head and dropout.",
            "N",
            _RUNNING,
            min=0,
        ),
    ] = 0
    device: Annotated[
        str | None, Option("cuda, mps or cpu. By default the fastest.", "NAME", _HARDWARE)
    ] = None
    dtype: Annotated[
        str | None,
        Option(
            "fp32, bf16 or fp16, for the passes. By default bf16 where it is fast, else fp32.",
            "NAME",
            _HARDWARE,
        ),
    ] = None
    skip_bad_rows: Annotated[
        bool, Option("Train without the rows that cannot be read.", group=READING)
    ] = False

    def check(self) -> None:
        super().check()
        for name in "beta", "learning_rate":
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{setting(name)} must be above 0, not {value}")
        if not 0 <= (decay := self.weight_decay) < math.inf:
            raise UsageError(f"{setting('weight_decay')} must be 0 or more, not {decay}")
        if not 0 <= (share := self.validation) < 1:
            raise UsageError(f"{setting('validation')} is a share from 0 to below 1, not {share}")
        if not self.base.strip():
            raise UsageError(f"{setting('base')} needs a folder or a model's id on the hub")
        if not self.separator:
            raise UsageError(
                f"{setting('separator')} cannot be empty: a step's score is read there"
            )

    def stored(self) -> dict[str, Any]:
        """The training settings by keyword, as `training.json` has them."""
        return {name: getattr(self, name) for name in TrainOptions.model_fields}


class TrainConfig(JobConfig, TrainOptions, ReadingOptions):
    """The settings of the `train` job."""

    data: Labelled
    output: Annotated[Path, output_option("DIR", "The folder to write the model to.")]
    limit: LimitEach = None
    resume: Annotated[
        bool,
        Option(
            "Go on from the checkpoint in DIR.partial, and refuse one with other settings.",
            group=_RUNNING,
        ),
    ] = False

    def outputs(self) -> list[Path]:
        return super().outputs() if is_main_process() else []

    def build(self, listener: Listener) -> "TrainJob":
        from misstep.training.prm.job import TrainJob

        return TrainJob(self, listener if is_main_process() else Listener())
