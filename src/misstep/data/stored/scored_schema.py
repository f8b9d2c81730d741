"""The fields of a scored row of format version 1, defined once.

`scored.py` writes plain dicts of these types, which costs no time. Reading validates a row against
them and fills in their defaults, and the server's OpenAPI page describes them. Unknown fields pass
through.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NotRequired

from pydantic import (
    ConfigDict,
    Field,
    GetPydanticSchema,
    SkipValidation,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from misstep.core import InputError, Status
from misstep.data.stored.files import validate_mended

_STATUSES: Any = Literal[tuple(map(str, Status))]
_Span = Annotated[list[int], Field(min_length=2, max_length=2)]
_Path = Annotated[list[str | int], Field(min_length=1)]
_Text = Annotated[str, Field(default="")]
_Index = Annotated[int | None, Field(default=None)]
_Object = Annotated[dict[str, Any], Field(default_factory=dict)]


@with_config(ConfigDict(strict=True, extra="allow"))
class _Open(TypedDict):
    pass


class EvidenceRow(_Open):
    """A claim that was refuted."""

    kind: str
    span: _Span
    expected: str
    found: str
    tool: NotRequired[str]
    rule: NotRequired[str]


class MessageRow(_Open):
    role: str
    text: str


class ResultRow(_Open):
    text: str
    is_error: Annotated[bool | None, Field(default=None)]


class CallRow(_Open):
    name: str
    arguments: str
    span: _Span
    id: _Text
    takes_json: Annotated[bool, Field(default=True)]
    result: Annotated[ResultRow | None, Field(default=None)]


class ToolRow(_Open):
    name: str
    description: NotRequired[str]
    schema: NotRequired[str | None]


class _Written(_Open):
    text: str
    start: _Index
    end: _Index


class _Verdict(_Open):
    score: Annotated[float | None, Field(description="Null if the scorer abstains.")]
    status: Annotated[str, GetPydanticSchema(lambda _, schema_of: schema_of(_STATUSES))]
    reason: _Text
    abstention: Annotated[str | None, Field(default=None)]
    evidence: Annotated[list[EvidenceRow], Field(default_factory=list)]
    depends_on: Annotated[list[int], Field(default_factory=list)]
    corrected_in: _Index
    parts: Annotated[dict[str, float | None], Field(default_factory=dict)]
    failure: NotRequired[str]
    critique: NotRequired[str]
    suggestion: NotRequired[str]


class _Turn(_Open, total=False):
    speaker: str
    message: int | None
    calls: list[CallRow]
    replies: list[MessageRow]
    is_thinking: bool


class StepRow(_Written, _Verdict, _Turn):
    """A step with the verdict on it."""


class CutRow(_Open):
    path: _Path
    at: int
    result: int


class PoolRow(_Open):
    index: int
    lists: list[str]
    paths: NotRequired[list[_Path]]


class _Given(_Open, total=False):
    context: list[MessageRow]
    answer: str | None


class SourceRow(_Given):
    """How to rebuild the input row, and what was read from it."""

    row: int
    columns: list[str]
    copies: dict[str, Literal["id", "problem", "steps"]]
    kept: dict[str, Any]
    pool: NotRequired[PoolRow | None]
    labels: NotRequired[list[float | None] | None]
    neutral: NotRequired[list[int]]
    gold: NotRequired[list[str] | None]
    cuts: NotRequired[list[CutRow]]


class _Id(_Open):
    format_version: NotRequired[SkipValidation[int]]
    id: int | str


class _Problem(_Open):
    problem: str
    is_agent_run: NotRequired[bool]
    tools: NotRequired[list[ToolRow] | None]
    passages: NotRequired[list[str]]


class ScoredRow(_Id, _Problem):
    """A row as `misstep score` writes it. Steps are counted from 0."""

    steps: list[StepRow]
    first_error: Annotated[int | None, Field(description="The first step with a fault.")]
    first_uncorrected_error: int | None
    failed_steps: NotRequired[
        Annotated[list[int], SkipValidation, Field(description="Only if the scorer failed on any.")]
    ]
    score: float | None
    coverage: Annotated[float, Field(description="The share of the steps that have a score.")]
    correct: NotRequired[Annotated[bool | None, Field(description="Only with a reference answer.")]]
    trace_sha256: NotRequired[SkipValidation[str]]
    scored_by: _Object
    input: _Object
    source: NotRequired[SourceRow | None]


class BlankRow(_Problem):
    """What the model was given, for a row whose solution is empty."""

    source: _Given


class ErrorRow(_Id):
    """What stands in the place of a row that cannot be scored."""

    error: str
    blank: NotRequired[BlankRow | None]
    input: _Object


class _OriginalStep(_Written, _Turn):
    pass


class _Original(_Problem):
    context: NotRequired[list[MessageRow]]
    steps: list[_OriginalStep]
    labelled: list[int]


def validated(row: Mapping[str, Any]) -> dict[str, Any]:
    """A scored row or an error row, with the fields that may be left out filled in.

    Raises:
        InputError: If it is neither.
    """
    try:
        if "error" in row:
            failed, row = validate_mended(_adapter(ErrorRow).validate_python, row)
            return {**row, "input": failed["input"]}
        valid, row = validate_mended(_adapter(ScoredRow).validate_python, row)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"not a valid scored row: {where}: {first['msg'].lower()}") from None
    _check_positions(valid)
    return {**row, **{name: valid[name] for name in ("steps", "scored_by", "input")}}


def check_original(whole: object) -> None:
    """Raise ValueError unless the trace in a label file is one that a scored row could hold."""
    if not all(map(_holds_its_calls, _adapter(_Original).validate_python(whole)["steps"])):
        raise ValueError("a call is outside its step")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _holds_its_calls(step: StepRow | _OriginalStep) -> bool:
    spans = (call["span"] for call in step.get("calls", ()))
    return all(0 <= start <= end <= len(step["text"]) for start, end in spans)


def _check_positions(row: ScoredRow) -> None:
    steps, positions = row["steps"], [row["first_error"], row["first_uncorrected_error"]]
    for step in steps:
        positions += [step["corrected_in"], *step["depends_on"]]
    for position in positions:
        if position is not None and not 0 <= position < len(steps):
            raise InputError(f"not a valid scored row: it has no step with the index {position}")
    for number, step in enumerate(steps):
        if "calls" in step and not _holds_its_calls(step):
            raise InputError(f"not a valid scored row: steps.{number} has a call outside its text")
    labels = source.get("labels") if (source := row.get("source")) else None
    if labels is not None and len(labels) != len(steps):
        raise InputError("not a valid scored row: source.labels must have one label per step")
