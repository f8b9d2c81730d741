"""Recognising a checkpoint from its architecture, weight names, tokenizer and name.

A PRM that is a plain language model has nothing in its weights to tell it from any other, so it is
known only by its name or its tag. A wrong guess would give plausible numbers, so none is made.
"""

import re
from collections.abc import Mapping
from typing import Any

from misstep.core.errors import UsageError
from misstep.models.checkpoint import Checkpoint
from misstep.models.prm.declaration import FILE_NAME, Declaration, declare, read_declared
from misstep.models.prm.layouts import LAYOUTS, QWEN_SYSTEM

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


def declaration_of(checkpoint: Checkpoint, options: Mapping[str, Any]) -> Declaration:
    """What `options` say, then what `misstep.json` says, then what can be seen."""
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
    """From the head's last layer; or from the config, where the weights are on a server."""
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
