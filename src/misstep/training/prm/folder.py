"""The trained model's folder, with its model card and loss curve.

A run works in `DIR.partial`, beside the output, until it has succeeded.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from misstep.core import OutputError, printable
from misstep.data import Chart, Line, draw_charts
from misstep.data.runner import RunState, stored_key
from misstep.models.prm import Declaration
from misstep.training.prm.config import PAIRED

SUMMARY, LOG, CURVE, CARD = "training.json", "training-log.jsonl", "loss.svg", "README.md"


class Workspace:
    """The output folder, and the files of the run that will fill it."""

    def __init__(self, out: Path) -> None:
        self.shown = out
        self.out = Path(os.path.realpath(out))
        self.partial = Path(f"{self.out}.partial")
        self.checkpoint = self.partial / "checkpoint.pt"
        self.log, self.curve = self.partial / LOG, self.partial / CURVE
        self.staged = self.partial / "model"
        self._replaced = self.partial / "replaced"
        self._state = RunState(
            self.partial,
            record_suffix="/settings.json",
            lock_suffix="/lock",
            work_suffixes=(f"/{self.checkpoint.name}",),
        )
        self._lock: BinaryIO | None = None

    @property
    def can_resume(self) -> bool:
        return self._lock is not None and self.checkpoint.exists()

    def check(self) -> None:
        """Refuse now what could not be written at the end."""
        if self.out.exists() and not self.out.is_dir():
            raise OutputError(f"cannot write {self.shown}: it is a file, and a model is a folder")
        if self.out.is_dir() and any(self.out.iterdir()) and _own_files(self.out) is None:
            raise OutputError(
                f"{self.shown} holds files that `misstep train` did not write; choose a new folder"
            )
        if self.partial.is_symlink() or self.partial.is_file():
            raise OutputError(f"cannot use {self.partial}: it is not a plain folder; remove it")
        is_used = self.partial.is_dir() and any(self.partial.iterdir())
        if is_used and not self._state.lock_file.exists():
            raise OutputError(f"{self.partial} holds files that `misstep train` did not write")

    def claim(self) -> None:
        """Lock `DIR.partial` until `release`."""
        self.partial.mkdir(parents=True, exist_ok=True)
        self._lock = self._state.lock(self.shown)
        self._finish_replacing()

    def begin(self, settings: Mapping[str, object], *, resume: bool) -> None:
        """Record the settings. A checkpoint that was made with others is set aside, or refused."""
        wanted = self._state.find(settings, resume=resume)
        self._state.make_way_for(wanted, self._state.objection(settings))
        if wanted is None:
            self.checkpoint.unlink(missing_ok=True)  # an empty one
            self._state.write_record(settings)
        for leftover in self.partial.glob(".*.tmp"):
            leftover.unlink()
        shutil.rmtree(self.staged, ignore_errors=True)

    def publish(self) -> None:
        """Move the staged model into place. Files that were added to an earlier one are kept."""
        self.check()
        if self.out.exists() and _own_files(self.out) is None:
            # An empty folder may be a mount or someone's cwd. The summary marks it as ours.
            for path in sorted(self.staged.iterdir(), key=lambda path: path.name != SUMMARY):
                shutil.move(path, self.out / path.name)
        else:
            if self.out.exists():
                shutil.copymode(self.out, self.staged)
                self.out.rename(self._replaced)
            self.staged.rename(self.out)
            self._finish_replacing()
        self.checkpoint.unlink(missing_ok=True)

    def _finish_replacing(self) -> None:
        """Remove the earlier model, or put it back if a kill came before the new one was there."""
        if not self._replaced.exists():
            return
        if not self.out.exists():
            self._replaced.rename(self.out)
            return
        if own := _own_files(self._replaced):
            for path in list(self._replaced.iterdir()):
                if path.name not in own and not (self.out / path.name).exists():
                    path.rename(self.out / path.name)
        shutil.rmtree(self._replaced)

    def release(self) -> None:
        """Unlock `DIR.partial`, and remove whatever cannot be resumed."""
        if self._lock is not None:
            self._lock.close()
            self._lock = None
            is_wanted = self.checkpoint.exists() or self._replaced.exists()
            shutil.rmtree(self.staged if is_wanted else self.partial, ignore_errors=True)


def _own_files(folder: Path) -> list[str] | None:
    try:
        return [*map(str, json.loads((folder / SUMMARY).read_bytes())["files"]), SUMMARY]
    except (OSError, ValueError, TypeError, KeyError):
        return None


_OBJECTIVES = {
    "hard": "cross-entropy on hard step labels",
    "soft": "cross-entropy on soft step labels",
    "regression": "squared error on step labels",
    "step-pairs": "the Bradley-Terry loss on pairs of steps",
    "trace-pairs": "the Bradley-Terry loss on pairs of traces",
    "outcome": "cross-entropy on outcomes",
    "implicit": "cross-entropy on outcomes, as an implicit process reward model",
}
_SCOPES = {
    "step": "It scores every step in one pass, and a step's score depends on no later step.",
    "prefix": "It scores each prefix alone, so a step's score depends on no later step.",
    "trace": "It gives one score for a whole trace.",
}
_METRICS = {
    "loss": "Loss",
    "accuracy": "Accuracy",
    "auroc": "AUROC",
    "f1": "First-error F1 at a threshold of 0.5",
    "best_threshold": "Threshold with the best F1",
    "best_f1": "F1 at that threshold",
}
_COUNTS = {
    "problems": "Problems",
    "samples": "Traces or pairs",
    "labels": "Labels",
    "wrong_labels": "Labels below 0.5",
    "tokens": "Tokens",
}


def write_card(
    folder: Path, summary: Mapping[str, Any], declaration: Declaration, architecture: str
) -> None:
    """Write the model card: what the model is, and its use, scores, data and settings."""
    settings = summary["settings"]
    is_local = Path(settings["base"]).expanduser().exists()
    base = Path(settings["base"]).name if is_local else settings["base"]
    used = {stored_key(k): v for k, v in (settings | {"base": base}).items() if v is not None}
    objective = _OBJECTIVES[settings["objective"]]
    lines = [
        "---",
        "library_name: transformers",
        *([] if is_local else [f"base_model: {json.dumps(base)}"]),
        "tags: [misstep, reward-model]",
        "---",
        "",
        f"# A reward model trained from {_code(base)}",
        "",
        f"Trained by Misstep {summary['misstep_version']} with {objective}. "
        f"{_SCOPES[declaration.scope]} {_caution(settings)}".strip(),
        "",
        "```sh",
        "misstep score solutions.jsonl --scorer prm:THIS_FOLDER",
        "```",
        "",
        f"Stock transformers loads it as `{architecture}`. `misstep.json` declares its input "
        f"layout ({declaration.layout}), readout ({declaration.readout}) "
        f"and meaning ({declaration.meaning}).",
        *_scores(summary),
        *_data(summary["data"]),
        "",
        "## Settings",
        "",
        *_table(("Flag", "Value"), ((f"`{k}`", _code(json.dumps(v))) for k, v in used.items())),
        "",
        f"{summary['trained_weights']:,} weights were trained. Processes: {summary['processes']}. "
        f"`{SUMMARY}` holds these facts as JSON, and `{LOG}` has a line for each update.",
    ]
    (folder / CARD).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _caution(settings: Mapping[str, Any]) -> str:
    if settings["objective"] in PAIRED:
        return "Pairs teach only an order, so a score is not a probability."
    if settings["objective"] == "implicit":
        return "Scores are log-ratios against the base model, which must stay available."
    if settings["balance"] != "none":
        return "The classes were balanced, so scores overstate the probability of the rarer one."
    return ""


def _scores(summary: Mapping[str, Any]) -> list[str]:
    lines = ["", "## Scores", ""]
    if scores := summary["scores"]:
        metrics = [
            (name, f"{scores[k]:.4f}") for k, name in _METRICS.items() if scores[k] is not None
        ]
        lines += [
            f"These are the weights of update {summary['kept_update']:,} of "
            f"{summary['updates']:,}, which had the lowest validation loss. As the validation "
            "problems made that choice, the scores on them are a little optimistic.",
            "",
            *_table(("On the validation problems", "Value"), metrics),
        ]
    else:
        lines.append(f"No problem was held out for validation. Updates: {summary['updates']:,}.")
    return [*lines, "", f"![Loss by update]({CURVE})"]


def _data(data: Mapping[str, Any]) -> list[str]:
    long = data["too_long"]
    counts = [
        (name, f"{data['training'][key]:,}", f"{data['validation'][key]:,}")
        for key, name in _COUNTS.items()
    ]
    left_out = {
        "Bad rows": data["bad_rows"],
        **{f"Traces {reason}": count for reason, count in data["left_out"].items()},
        "Too long: traces or pairs left out whole": long["left_out"],
        "Too long: traces kept up to the last step that fits": long["shortened"],
        "Too long: labels lost": long["labels_lost"],
    }
    return [
        "",
        "## Data",
        "",
        f"{data['traces_read']:,} traces were read from {', '.join(map(_code, data['files']))}, "
        f"and split by problem. Neutral steps: {data['neutral_steps']:,}. "
        f"The longest input allowed was {long['limit']:,} tokens.",
        "",
        *_table(("", "Training", "Validation"), counts),
        "",
        *_table(("Left out", "Count"), ((k, f"{v:,}") for k, v in left_out.items())),
    ]


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[str]:
    lines = [head, ("---",) * len(head), *rows]
    return ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines]


def _code(text: str) -> str:
    """A code span that nothing in `text` can end."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if "`" in text else ""
    return f"{fence}{space}{printable(text)}{space}{fence}"


def draw_curve(entries: Sequence[Mapping[str, Any]]) -> str:
    """The training and validation loss as SVG."""
    training = [(entry["update"], entry["loss"]) for entry in entries]
    validation = [(e["update"], e["validation"]["loss"]) for e in entries if "validation" in e]
    lines = [Line("training", training), Line("validation", validation)]
    return draw_charts([Chart("Loss", "update", lines)])
