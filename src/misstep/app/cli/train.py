"""`misstep train`."""

import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.groups import ReadingFlags, grouped
from misstep.app.cli.terminal import Terminal
from misstep.core.text.options import unescape
from misstep.training.prm.config import OBJECTIVES, Listener, Settings, Status

if TYPE_CHECKING:
    from misstep.training.prm.samples import Scores

_LEARNING, _RUNNING, _HARDWARE = "What is learnt", "The run", "Speed and memory"
_SECONDS_BETWEEN_LINES = 30


def _option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def _switch(panel: str, name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=panel)


@grouped()
def train(
    *,
    files: options.LabelledFiles,
    base: Annotated[
        str, typer.Option(metavar="MODEL", help="A causal model or an encoder: folder or hub id.")
    ],
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Write the model here.")
    ],
    limit: options.LimitEach = None,
    objective: Annotated[
        str, _option(_LEARNING, "NAME", f"{', '.join(OBJECTIVES)}; auto goes by the labels.")
    ] = "auto",
    neutral: Annotated[
        str, _option(_LEARNING, "HOW", "Take a neutral step as good, wrong or half, or skip it.")
    ] = "good",
    after_error: Annotated[
        str,
        _option(_LEARNING, "HOW", "Labels after the first error: keep, skip, or take as wrong."),
    ] = "keep",
    balance: Annotated[
        str,
        _option(
            _LEARNING,
            "HOW",
            "Even out the classes: weights (in the loss), traces (as many flawed as clean), "
            "both or none.",
        ),
    ] = "none",
    meaning: Annotated[
        str | None,
        _option(_LEARNING, "NAME", "What the labels say: validity, or value (can still succeed)."),
    ] = None,
    beta: Annotated[float, _option(_LEARNING, "B", "The scale of an implicit PRM.")] = 0.05,
    pairs_per_problem: Annotated[
        int, _option(_LEARNING, "N", "The most pairs made from one problem's labelled traces.")
    ] = 16,
    separator: Annotated[
        str, _option(_LEARNING, "TEXT", "What ends a step; \\n is a newline.")
    ] = "\\n",
    max_length: Annotated[
        int | None, _option(_LEARNING, "N", "The longest input in tokens; else the base's context.")
    ] = None,
    updates: Annotated[
        int | None,
        typer.Option(
            "--updates",
            "--max-steps",
            metavar="N",
            help="Make exactly N updates of the weights, whatever --epochs says. "
            "The second name is that of transformers.",
            rich_help_panel=_RUNNING,
        ),
    ] = None,
    epochs: Annotated[int, _option(_RUNNING, "N", "Passes over the data.")] = 1,
    batch_size: Annotated[
        int, _option(_RUNNING, "N", "Traces or pairs in an update, over all devices.")
    ] = 16,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            "--learning-rate",
            "--lr",
            metavar="RATE",
            help="The peak. By default 0.05 over the base's width, and 5 times that with LoRA.",
            rich_help_panel=_RUNNING,
        ),
    ] = None,
    weight_decay: Annotated[float, _option(_RUNNING, "RATE", "AdamW's weight decay.")] = 0.01,
    validation: Annotated[
        float, _option(_RUNNING, "SHARE", "The share of problems that is held out.")
    ] = 0.1,
    eval_every: Annotated[
        int | None, _option(_RUNNING, "N", "Updates between validations; else a fifth of the run.")
    ] = None,
    save_every: Annotated[
        int | None,
        _option(_RUNNING, "N", "Updates between checkpoints; else --eval-every, at most 100."),
    ] = None,
    seed: Annotated[int, _option(_RUNNING, "N", "Decides all that is random.")] = 0,
    resume: Annotated[
        bool, _switch(_RUNNING, "--resume", "Go on from the checkpoint in DIR.partial.")
    ] = False,
    lora: Annotated[
        int | None, _option(_HARDWARE, "RANK", "Train LoRA adapters, and merge them at the end.")
    ] = None,
    freeze_layers: Annotated[
        int | None, _option(_HARDWARE, "N", "Freeze the embeddings and the first N layers.")
    ] = None,
    batch_tokens: Annotated[
        int, _option(_HARDWARE, "N", "The most tokens in one pass; lower it to save memory.")
    ] = 4096,
    gradient_checkpointing: Annotated[
        bool,
        _switch(_HARDWARE, "--gradient-checkpointing", "Recompute activations to save memory."),
    ] = False,
    device: Annotated[
        str | None, _option(_HARDWARE, "NAME", "cuda, mps or cpu; else the fastest here.")
    ] = None,
    dtype: Annotated[
        str | None, _option(_HARDWARE, "NAME", "fp32, bf16 or fp16; else bf16 where it is fast.")
    ] = None,
    reading: ReadingFlags,
    outcome_column: options.OutcomeColumn = None,
    skip_bad_rows: Annotated[
        bool, _switch(options.READING, "--skip-bad-rows", "Train without rows that cannot be read.")
    ] = False,
) -> None:
    """Train a reward model on labelled traces.

    Example: misstep train labelled.jsonl --base HuggingFaceTB/SmolLM2-135M -o my-prm
    """
    terminal = Terminal(writes_files=True)
    with terminal.guarding():
        from misstep.training.prm.job import train_files

        settings = Settings(
            base=base,
            objective=objective,
            outcome_column=outcome_column,
            neutral=neutral,
            after_error=after_error,
            balance=balance,
            meaning=meaning,
            separator=unescape(separator),
            beta=beta,
            pairs_per_problem=pairs_per_problem,
            max_length=max_length,
            validation=validation,
            epochs=epochs,
            updates=updates,
            batch_size=batch_size,
            batch_tokens=batch_tokens,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            lora=lora,
            freeze_layers=freeze_layers,
            gradient_checkpointing=gradient_checkpointing,
            eval_every=eval_every,
            save_every=save_every,
            seed=seed,
            device=device,
            dtype=dtype,
            skip_bad_rows=skip_bad_rows,
        )
        read_options = reading.checked()
        summary = train_files(
            files,
            out,
            settings,
            options=read_options,
            limit=limit,
            resume=resume,
            listener=_Display(terminal),
        )
        terminal.end_progress()
        if summary:
            terminal.say(
                f"Wrote {out} with the weights of update {summary['kept_update']:,} of "
                f"{summary['updates']:,}. Use it with --scorer prm:{out}"
            )


class _Display(Listener):
    """A live line on a screen; in a log, a line now and then."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._said: float | None = None

    def note(self, message: str) -> None:
        self._terminal.say(message)

    def warn(self, message: str) -> None:
        self._terminal.warn(message)

    def progress(self, status: Status) -> None:
        line = f"update {status.update:,}/{status.updates:,}  loss {status.loss:.4f}"
        left = timedelta(seconds=round(status.seconds_left))
        pace = f"{line}  {status.tokens_per_second:,.0f} tokens/s  {left} left"
        is_live = self._terminal.show_progress(pace)
        is_due = self._said is None or time.monotonic() - self._said > _SECONDS_BETWEEN_LINES
        if status.scores:
            self._terminal.say(f"{line}  validation: {_figures(status.scores)}")
        elif not is_live and (is_due or status.update == status.updates):
            self._terminal.say(pace)
            self._said = time.monotonic()


def _figures(scores: "Scores") -> str:
    named = {
        "loss": scores.loss,
        "accuracy": scores.accuracy,
        "AUROC": scores.auroc,
        "F1": scores.f1,
    }
    return "  ".join(f"{name} {value:.4f}" for name, value in named.items() if value is not None)
