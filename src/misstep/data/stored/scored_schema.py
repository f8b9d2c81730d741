"""What a scored row of format version 1 must look like. Unknown fields pass through."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from misstep.core.errors import InputError
from misstep.core.scored import Status

_Validated = TypeVar("_Validated", bound=BaseModel)


def validate_mended(
    model: type[_Validated], row: Mapping[str, Any]
) -> tuple[_Validated, Mapping[str, Any]]:
    """Also the row, with 2 for 2.0 and true for 1.0 wherever the model wants those."""
    try:
        return model.model_validate(row), row
    except ValidationError as error:
        faults = error.errors()
    mended = copy.deepcopy(dict(row))
    for fault in faults:
        value, wanted = fault["input"], fault["type"]
        if wanted == "int_type" and isinstance(value, float) and _is_exactly_whole(value):
            _put(mended, fault["loc"], int(value))
        elif wanted == "bool_type" and isinstance(value, float) and value in (0, 1):
            _put(mended, fault["loc"], bool(value))
    return model.model_validate(mended), mended


def _is_exactly_whole(value: float) -> bool:
    return value.is_integer() and abs(value) < 2**53


def _put(holder: Any, path: tuple[int | str, ...], value: object) -> None:
    """The path may go on past the value, to name a member of a union."""
    for key in path:
        if not isinstance(holder[key], dict | list):
            holder[key] = value
            return
        holder = holder[key]


_ONLY_IF_SET = {
    "failure",
    "critique",
    "suggestion",
    "speaker",
    "message",
    "calls",
    "replies",
    "is_thinking",
}


class _Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")


class _Evidence(_Model):
    kind: str
    span: list[int] = Field(min_length=2, max_length=2)
    expected: str
    found: str
    tool: str = ""
    rule: str = ""


class _Turn(_Model):
    role: str
    text: str


class _Result(_Model):
    text: str
    is_error: bool | None = None


class _Call(_Model):
    name: str
    arguments: str
    span: list[int] = Field(min_length=2, max_length=2)
    id: str = ""
    takes_json: bool = True
    result: _Result | None = None


class _Tool(_Model):
    name: str
    description: str = ""
    json_schema: str | None = Field(default=None, alias="schema")


class _Step(_Model):
    text: str
    start: int | None = None
    end: int | None = None
    score: float | None
    status: Status = Field(strict=False)
    reason: str = ""
    abstention: str | None = None
    evidence: list[_Evidence] = []
    depends_on: list[int] = []
    corrected_in: int | None = None
    parts: dict[str, float | None] = {}
    failure: str = ""
    critique: str = ""
    suggestion: str = ""
    speaker: str = ""
    message: int | None = None
    calls: list[_Call] = []
    replies: list[_Turn] = []
    is_thinking: bool = False


class _Cut(_Model):
    path: list[str | int] = Field(min_length=1)
    at: int
    result: int


class _Pool(_Model):
    index: int
    lists: list[str]
    paths: list[Annotated[list[str | int], Field(min_length=1)]] = []


class _Source(_Model):
    row: int
    columns: list[str]
    copies: dict[str, Literal["id", "problem", "steps"]]
    kept: dict[str, Any]
    pool: _Pool | None = None
    context: list[_Turn] = []
    answer: str | None = None
    labels: list[float | None] | None = None
    neutral: list[int] = []
    gold: list[str] | None = None
    cuts: list[_Cut] = []


class _ScoredRow(_Model):
    id: int | str
    problem: str
    is_agent_run: bool = False
    tools: list[_Tool] | None = None
    passages: list[str] = []
    steps: list[_Step]
    first_error: int | None
    first_uncorrected_error: int | None
    score: float | None
    coverage: float
    correct: bool | None = None
    scored_by: dict[str, Any] = {}
    input: dict[str, Any] = {}
    source: _Source | None = None


class _BlankSource(_Model):
    context: list[_Turn] = []
    answer: str | None = None


class _Blank(_Model):
    problem: str
    is_agent_run: bool = False
    tools: list[_Tool] | None = None
    passages: list[str] = []
    source: _BlankSource


class _ErrorRow(_Model):
    id: int | str
    error: str
    blank: _Blank | None = None
    input: dict[str, Any] = {}


class _OriginalStep(_Model):
    text: str
    start: int | None = None
    end: int | None = None
    speaker: str = ""
    message: int | None = None
    calls: list[_Call] = []
    replies: list[_Turn] = []
    is_thinking: bool = False


class _Original(_Model):
    problem: str
    is_agent_run: bool = False
    tools: list[_Tool] | None = None
    passages: list[str] = []
    context: list[_Turn] = []
    steps: list[_OriginalStep]
    labelled: list[int]


def check_original(whole: object) -> None:
    """The trace in a label file must be one that a scored row could hold. Raises ValueError."""
    if not all(map(_holds_its_calls, _Original.model_validate(whole).steps)):
        raise ValueError("a call is outside its step")


def _holds_its_calls(step: _Step | _OriginalStep) -> bool:
    return all(0 <= call.span[0] <= call.span[1] <= len(step.text) for call in step.calls)


def _step_to_json(step: _Step) -> dict[str, Any]:
    fields = step.model_dump(mode="json", exclude=_ONLY_IF_SET - step.model_fields_set)
    return fields | {"evidence": [item.model_dump(exclude_unset=True) for item in step.evidence]}


def validated(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row, with the fields that may be left out filled in."""
    try:
        if "error" in row:
            failed, row = validate_mended(_ErrorRow, row)
            return {**row, "input": failed.input}
        model, row = validate_mended(_ScoredRow, row)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"not a valid scored row: {where}: {first['msg'].lower()}") from None
    _check_positions(model)
    steps = list(map(_step_to_json, model.steps))
    return {**row, "steps": steps, "scored_by": model.scored_by, "input": model.input}


def _check_positions(row: _ScoredRow) -> None:
    positions = [row.first_error, row.first_uncorrected_error]
    for step in row.steps:
        positions += [step.corrected_in, *step.depends_on]
    for position in positions:
        if position is not None and not 0 <= position < len(row.steps):
            raise InputError(f"not a valid scored row: it has no step with the index {position}")
    for number, step in enumerate(row.steps):
        if not _holds_its_calls(step):
            raise InputError(f"not a valid scored row: steps.{number} has a call outside its text")
    if row.source and row.source.labels is not None and len(row.source.labels) != len(row.steps):
        raise InputError("not a valid scored row: source.labels must have one label per step")
