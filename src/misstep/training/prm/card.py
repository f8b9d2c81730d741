"""The model card: what the model is, how to use it, and its data, settings and scores."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from misstep.core.printable import printable
from misstep.data.charts import Chart, Line, draw_charts
from misstep.models.prm.declaration import Declaration
from misstep.training.prm.examples import PAIRED
from misstep.training.prm.settings import flag
from misstep.training.prm.workspace import CARD, CURVE, LOG, SUMMARY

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
_SCORES = {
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
    settings = summary["settings"]
    is_local = Path(settings["base"]).expanduser().exists()
    base = Path(settings["base"]).name if is_local else settings["base"]
    used = {flag(k): v for k, v in (settings | {"base": base}).items() if v is not None}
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
        return "The classes were balanced, so scores overstate the chance of the rarer one."
    return ""


def _scores(summary: Mapping[str, Any]) -> list[str]:
    lines = ["", "## Scores", ""]
    if scores := summary["scores"]:
        figures = [
            (name, f"{scores[k]:.4f}") for k, name in _SCORES.items() if scores[k] is not None
        ]
        lines += [
            f"These are the weights of update {summary['kept_update']:,} of "
            f"{summary['updates']:,}, which had the lowest validation loss. As the validation "
            "problems made that choice, the scores on them are a little optimistic.",
            "",
            *_table(("On the validation problems", "Value"), figures),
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


# The loss curve.


def draw_curve(entries: Sequence[Mapping[str, Any]]) -> str:
    training = [(entry["update"], entry["loss"]) for entry in entries]
    validation = [(e["update"], e["validation"]["loss"]) for e in entries if "validation" in e]
    lines = [Line("training", training), Line("validation", validation)]
    return draw_charts([Chart("Loss", "update", lines)])
