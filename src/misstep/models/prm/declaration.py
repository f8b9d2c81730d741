"""`misstep.json`: how a checkpoint's input is laid out, and how its output becomes a score.

Training writes this file and scoring reads it. It is also how a user declares a checkpoint that
cannot be recognised.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from misstep.core.errors import UsageError
from misstep.core.scorer import Meaning
from misstep.models.prm.layouts import LAYOUTS, Layout
from misstep.models.vocabulary import Vocabulary

FILE_NAME = "misstep.json"
FORMAT_VERSION = 1

Readout: TypeAlias = Literal["softmax", "sigmoid", "raw", "tokens", "log-ratio"]
Scope: TypeAlias = Literal["step", "trace", "prefix"]


class Declaration(BaseModel):
    """All that the weights do not say. The defaults describe a two-class token classifier."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    layout: str = "misstep"
    """A key of `LAYOUTS`."""
    separator: str | None = None
    """What follows or joins the steps; None for the layout's own."""
    system: str | None = None
    """The system prompt of a layout with a chat template; None for the layout's own."""
    readout: Readout = "softmax"
    """`softmax` over a head's classes, the `sigmoid` or the `raw` value of its one output, the
    softmax over two `tokens` of a language model, or an implicit PRM's running `log-ratio`."""
    scope: Scope = "step"
    """One pass scores every `step`, or the whole `trace`; or each `prefix` is a whole trace."""
    meaning: Meaning = Meaning.VALIDITY
    """With `log-ratio`, `progress` gives a step's own sum in place of the running sum."""
    head: str | None = Field(default=None, min_length=1)
    """The name of the head among the weights; None to look for the usual ones."""
    good_class: int = Field(default=1, ge=0)
    good_token: str = Field(default="+", min_length=1)
    bad_token: str = Field(default="-", min_length=1)
    beta: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    reference: str | None = Field(default=None, min_length=1)
    """An implicit PRM's reference model: a hub id, or a folder, sought first in the checkpoint."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The longest input; None for the model's context."""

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
