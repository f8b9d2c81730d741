"""How a checkpoint's input is laid out and its output becomes a score: declared, or detected.

Training writes this to `misstep.json` and scoring reads it. What the file does not say is
recognised from the architecture, the weights' names, the tokenizer and the checkpoint's name.

A PRM that is a plain language model has nothing in its weights to tell it from any other, so it is
known only by its name or its tag. A wrong guess would give plausible numbers, so none is made.
"""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from misstep.core import Meaning, UsageError
from misstep.models.checkpoint import Checkpoint
from misstep.models.prm.layouts import LAYOUTS, QWEN_SYSTEM, Layout
from misstep.models.tokenizer import Vocabulary

FILE_NAME = "misstep.json"
FORMAT_VERSION = 1

Readout: TypeAlias = Literal["softmax", "sigmoid", "raw", "tokens", "log-ratio"]
Scope: TypeAlias = Literal["step", "trace", "prefix"]
HEADS = ("v_head.summary", "score", "classifier", "value_head")
_EURUS = {"beta": 0.001, "reference": "Qwen/Qwen2.5-Math-7B-Instruct"}
_READOUTS = {"math-shepherd": "tokens", "rlhflow": "tokens", "eurus": "log-ratio"}
_FAMILIES = {
    "math-shepherd": re.compile("shepherd"),
    "rlhflow": re.compile("rlhflow|prm.(deepseek|mistral).data"),
    "eurus": re.compile("eurus"),
}
_SHEPHERD_TAG_ID = 12902
_GOOD_LABELS = {"good", "correct", "right", "valid", "positive", "true", "yes", "+"}
_BAD_LABELS = {"bad", "incorrect", "wrong", "invalid", "negative", "false", "no", "-", "error"}


class Declaration(BaseModel):
    """The keys of `misstep.json`. The defaults describe a two-class token classifier."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    layout: str = "misstep"
    """How a trace is laid out as the model's input."""
    separator: str | None = None
    """The tag after each step, or what joins the steps. By default the layout's own, which is
    mostly a newline."""
    system: str | None = None
    """The system prompt of a chat layout; empty for none. By default Qwen's models get Qwen's, and
    others get none."""
    readout: Readout = "softmax"
    """How the output becomes a score: `softmax` over a head's classes, the `sigmoid` or the `raw`
    value of its one output, the softmax over two `tokens` of a language model, or an implicit
    PRM's running `log-ratio`."""
    scope: Scope = "step"
    """What one pass scores: every `step`, or the whole `trace`. With `prefix`, each prefix is
    scored as a whole trace."""
    meaning: Meaning = Meaning.VALIDITY
    """What a score says: `validity`, `value` or `progress`. With `log-ratio`, `progress` gives a
    step's own sum in place of the running sum."""
    head: str | None = Field(default=None, min_length=1)
    """The name of a causal model's head among the weights: one linear layer, or `.0` and `.2` with
    a ReLU between. By default `v_head.summary`, `score`, `classifier` or `value_head`."""
    good_class: int = Field(default=1, ge=0)
    """With `softmax`: the class whose probability is the score, counted from 0. A label that is
    named like "correct" is found without it, and 0 is taken if class 1 is named like "error"."""
    good_token: str = Field(default="+", min_length=1)
    """With `tokens`: the token that means a good step."""
    bad_token: str = Field(default="-", min_length=1)
    """With `tokens`: the token that means a bad step."""
    beta: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """With `log-ratio`: the factor on the sum."""
    reference: str | None = Field(default=None, min_length=1)
    """With `log-ratio`: the reference model, as a hub id or a folder, which is looked for inside
    the checkpoint first."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The longest input, if that is shorter than the model's context."""

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.layout not in LAYOUTS:
            raise ValueError(f"unknown layout {self.layout!r}; use one of {', '.join(LAYOUTS)}")
        if self.scope == "step" and not LAYOUTS[self.layout].marks_steps:
            raise ValueError(f"layout {self.layout} marks no steps; use the scope trace or prefix")
        if self.readout == "tokens" and self.good_class != 1:
            raise ValueError("with the readout tokens, name good_token and not good_class")
        if self.readout == "log-ratio" and (self.beta is None or self.reference is None):
            raise ValueError("the readout log-ratio needs a beta and a reference model")
        if self.readout == "log-ratio" and self.meaning == Meaning.VALIDITY:
            raise ValueError("a log-ratio is no probability; use the meaning value or progress")
        if self.readout != "log-ratio" and (self.beta is not None or self.reference is not None):
            raise ValueError(f"beta and reference go with log-ratio, not with {self.readout}")
        return self

    @property
    def range(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self.readout in ("raw", "log-ratio") else (0.0, 1.0)


def layout_for(declaration: Declaration, tokenizer: Any) -> Layout:
    """The declared layout over a transformers tokenizer, which is left as it is."""
    kind = LAYOUTS[declaration.layout]
    separator = kind.default_separator if declaration.separator is None else declaration.separator
    return kind(Vocabulary(tokenizer, tag=separator), separator, declaration.system)


def write_declaration(folder: Path, declaration: Declaration) -> None:
    fields = declaration.model_dump(mode="json", exclude_none=True)
    if declaration.readout != "tokens":
        del fields["good_token"], fields["bad_token"]
    if declaration.readout != "softmax":
        del fields["good_class"]
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2, ensure_ascii=False)
    (Path(folder) / FILE_NAME).write_text(text + "\n", encoding="utf-8")


def read_declared(folder: Path) -> dict[str, Any]:
    """The keys that a checkpoint's file sets; none if it has no such file."""
    path = Path(folder) / FILE_NAME
    try:
        fields = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: cannot be read as JSON: {error}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{path}: must hold a JSON object")
    if (version := fields.pop("format_version", None)) != FORMAT_VERSION:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UsageError(
                f"{path}: format_version {version} is not known to this Misstep; upgrade it"
            )
        problem = "is missing" if version is None else f"{version!r} is not known to this Misstep"
        raise UsageError(
            f'{path}: format_version {problem}; use "format_version": {FORMAT_VERSION}'
        )
    if unknown := fields.keys() - Declaration.model_fields.keys():
        keys = ", ".join(Declaration.model_fields)
        raise UsageError(f"{path}: unknown key {min(unknown)!r}; the keys are {keys}")
    return {key: value for key, value in fields.items() if value is not None}


def declare(fields: Mapping[str, Any], source: str) -> Declaration:
    """`fields` as a declaration, or an error that names `source` and the first wrong key."""
    try:
        return Declaration.model_validate(fields)
    except ValidationError as failure:
        first = failure.errors()[0]
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise UsageError(": ".join([source, *map(str, first["loc"]), message])) from None


def declaration_of(checkpoint: Checkpoint, options: Mapping[str, Any]) -> Declaration:
    """The declaration from `options`, then from `misstep.json`, then from what is detected."""
    given = read_declared(checkpoint.folder) | dict(options)
    layout = given.get("layout") or _layout(checkpoint, implicit="reference" in given)
    if not isinstance(layout, str) or layout not in LAYOUTS:
        return declare(given, checkpoint.name)  # which refuses it, and lists the layouts
    head = given.get("head") or find_head(checkpoint)
    outputs = count_outputs(checkpoint, head)
    readout = given.get("readout") or _readout(checkpoint, layout, head, outputs, given)
    pooled = is_pooled(checkpoint) and layout not in ("qwen", "skywork", "trl")
    whole = pooled or not LAYOUTS[layout].marks_steps
    scope = "prefix" if layout == "eurus" else "trace" if whole else "step"
    seen: dict[str, Any] = {"layout": layout, "readout": readout, "scope": scope}
    if whole or readout == "log-ratio":
        seen["meaning"] = "value"
    if readout == "log-ratio" and layout == "eurus":
        seen |= _EURUS
    if readout == "softmax" and "good_class" not in given:
        seen["good_class"] = _good_class(checkpoint, outputs)
    if layout == "chat" and checkpoint.architecture == "Qwen2ForRewardModel":
        seen["system"] = QWEN_SYSTEM
    return declare(seen | given, checkpoint.name)


def is_pooled(checkpoint: Checkpoint) -> bool:
    """Whether the model was made to give one output for its whole input."""
    return checkpoint.architecture.endswith(("ForSequenceClassification", "ForRewardModel"))


def find_head(checkpoint: Checkpoint) -> str | None:
    prefixes = (head for head in HEADS for name in checkpoint.shapes if name.startswith(f"{head}."))
    return next(prefixes, None)


def count_outputs(checkpoint: Checkpoint, head: str | None) -> int:
    """How many outputs the head has, by its last layer, or for a served model by its config."""
    for name in (f"{head}.weight", f"{head}.2.weight", f"{head}.out_proj.weight"):
        if shape := checkpoint.shapes.get(name):
            return shape[0]
    fixed = {"Qwen2ForProcessRewardModel": 2, "Qwen2ForPrmModel": 1, "Qwen2ForRewardModel": 1}
    return fixed.get(checkpoint.architecture) or int(checkpoint.config.num_labels)


def _layout(checkpoint: Checkpoint, *, implicit: bool) -> str:
    architecture, head = checkpoint.architecture, find_head(checkpoint)
    names = [name.lower() for name in checkpoint.names]
    named_skywork = any("skywork" in name and "prm" in name for name in names)
    if architecture == "Qwen2ForProcessRewardModel":
        return "qwen"
    two_layers = checkpoint.shapes.get("score.2.weight", ())[:1] == (2,)
    if two_layers and "<extra_0>" in checkpoint.tokenizer.get_added_vocab():
        return "qwen"
    if architecture == "Qwen2ForPrmModel" or named_skywork:
        return "skywork"
    if head == "v_head.summary" and checkpoint.config.model_type == "qwen2":
        return "skywork"
    if architecture.endswith("ForTokenClassification"):
        return "trl"
    if is_pooled(checkpoint):
        if not checkpoint.is_causal:
            return "pair"
        return "chat" if checkpoint.tokenizer.chat_template else "text"
    if architecture.endswith(("ForCausalLM", "LMHeadModel")) and head is None:
        for layout, family in _FAMILIES.items():
            # The same groups publish policies too, named with a size and without "PRM".
            if any(family.search(n) and ("prm" in n or not re.search(r"\db", n)) for n in names):
                return layout
        if implicit:
            return "eurus"
        tokenizer = checkpoint.tokenizer
        mistral_tag = tokenizer.encode("a ки", add_special_tokens=False)[-1:] == [_SHEPHERD_TAG_ID]
        if "ки" in tokenizer.get_added_vocab() or (mistral_tag and any("prm" in n for n in names)):
            return "math-shepherd"
    raise UsageError(
        f"{checkpoint.name}: unknown layout: cannot tell how this {architecture or 'model'} marks "
        f"and scores steps. If it is a reward model, declare its layout with an option, as in "
        f"prm:{checkpoint.name},layout=NAME, or in a file {FILE_NAME} in its folder, as in "
        f'{{"format_version": 1, "layout": "NAME"}}. The layouts are {", ".join(LAYOUTS)}'
    )


def _readout(
    checkpoint: Checkpoint, layout: str, head: str | None, outputs: int, given: Mapping[str, Any]
) -> str:
    if "reference" in given:
        return "log-ratio"
    if head is None and layout in _READOUTS:
        return _READOUTS[layout]
    if layout == "skywork" and head is None:
        return "sigmoid"
    if outputs > 1:
        return "softmax"
    return "raw" if checkpoint.config.problem_type == "regression" else "sigmoid"


def _good_class(checkpoint: Checkpoint, outputs: int) -> int:
    labels = checkpoint.config.id2label or {}
    good = [int(index) for index, label in labels.items() if str(label).lower() in _GOOD_LABELS]
    if len(good) == 1:
        return good[0]
    if outputs > 2:
        raise UsageError(
            f"{checkpoint.name}: its head has {outputs} classes; say which of them means a good "
            "step, counted from 0, with the option good_class"
        )
    return 0 if str(labels.get(1)).lower() in _BAD_LABELS else 1
