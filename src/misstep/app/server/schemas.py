"""What requests and replies hold. Nothing in a request names a scorer, a file or an address."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from misstep.app.server.guard import Refusal
from misstep.core.errors import InputError
from misstep.core.scored import Status
from misstep.core.scorer import Meaning
from misstep.data.values import TOO_DEEP, to_plain

# What requests hold. Nothing in one names a scorer, a file or an address.


_Body = TypeVar("_Body", bound=BaseModel)
_EXAMPLE = {"problem": "14 trays hold 6 muffins each.", "steps": ["14 × 6 = 86"], "answer": "84"}


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    traces: list[dict[str, Any]] = Field(
        description="Rows, as `misstep score` reads them.", examples=[[_EXAMPLE]]
    )


class AdvantagesRequest(ScoreRequest):
    update: int = Field(default=0, ge=0, le=2**53, description="For the rewards' schedules.")


class RewardRequest(BaseModel):
    """OpenRLHF's. Other keys are passed over, since its versions add some."""

    model_config = ConfigDict(strict=True)

    query: list[str] = Field(
        description="Each prompt with its response.", examples=[["14 trays of 6?\n14 × 6 = 86"]]
    )
    prompts: list[str] | None = Field(default=None, examples=[["14 trays of 6?\n"]])
    labels: list[Any] | None = Field(
        default=None, description="Reference answers.", examples=[["84"]]
    )


def parsed(body: bytearray, kind: type[_Body]) -> _Body:
    try:
        value = json.loads(body)
    except RecursionError:
        raise Refusal(400, f"body: {TOO_DEEP}") from None
    except ValueError as error:
        cause = str(error).partition("; use sys.")[0]  # a client cannot set Python's limits
        raise Refusal(400, f"body: not valid JSON: {cause}") from None
    if not isinstance(value, dict):
        raise Refusal(422, f"body: must be an object with `{next(iter(kind.model_fields))}`")
    fields = {to_plain(name): field for name, field in value.items()}
    try:
        return kind.model_validate({name: _plain(name[:100], fields[name]) for name in fields})
    except ValidationError as failure:
        first = failure.errors()[0]
        field = str(first["loc"][0])[:100] + "".join(f"[{part}]" for part in first["loc"][1:])
        raise Refusal(422, f"{field}: {first['msg']}") from None


def _plain(name: str, field: Any) -> Any:
    """Row by row, so that a row may nest as deeply as in a file."""
    if isinstance(field, list):
        return [_plain_row(f"{name}[{number}]", row) for number, row in enumerate(field)]
    return _plain_row(name, field)


def _plain_row(place: str, row: Any) -> Any:
    try:
        return to_plain(row)
    except InputError as error:
        raise Refusal(422, f"{place}: {error}") from None


# What replies hold, for the OpenAPI page.


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class StepRow(_Open):
    text: str
    score: float | None = Field(description="Null if the scorer abstains.")
    status: Status
    reason: str


class ScoredRow(_Open):
    """The main fields of a row as `misstep score` writes it."""

    id: int | str
    problem: str
    steps: list[StepRow]
    first_error: int | None = Field(description="The index of a step, from 0.")
    failed_steps: list[int] = Field(default=[], description="Only if the scorer failed on some.")
    score: float | None
    coverage: float = Field(description="The share of the steps that have a score.")
    correct: bool | None = Field(default=None, description="Only with a reference answer.")


class CreditedRow(ScoredRow):
    """The main fields of a row as `misstep credit` writes it."""

    advantages: list[float]
    trace_reward: float | None
    step_rewards: list[float | None]


class ErrorRow(_Open):
    """In the place of a row that cannot be scored."""

    id: int | str
    error: str


class ScoreReply(BaseModel):
    results: list[ScoredRow | ErrorRow]


class AdvantagesReply(BaseModel):
    results: list[CreditedRow | ErrorRow]


class RewardReply(BaseModel):
    rewards: list[float]
    scores: list[float] = Field(description="1 for a right answer; with no label, for no fault.")
    extra_logs: dict[str, list[float]] = Field(description="`faults`, `steps` and `coverage`.")


class ScorerReply(BaseModel):
    scorer: str
    meaning: Meaning
    range: tuple[float | None, float | None] = Field(description="Null for no bound.")
    sees_later_steps: bool
    reads_references: bool
    aggregate: str
    weights: list[float] | None
    threshold: float = Field(description="A step that scores below this is a fault.")
    misstep: str = Field(description="The version.")


class ErrorReply(BaseModel):
    error: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorReply, "description": cause}
    for status, cause in {
        400: "The body is no JSON.",
        401: "The key is missing or wrong.",
        403: "With no key, the request came from another site's page.",
        408: "The body took too long to arrive.",
        413: "The body, or its number of traces, is over the limit.",
        422: "The body is not what the route takes. The message begins with the field.",
        429: "The queue is full. Ask again after `Retry-After` seconds.",
        500: "The scorer failed, or a worker died.",
    }.items()
}
FORBIDDEN: dict[int | str, dict[str, Any]] = {status: REFUSALS[status] for status in (401, 403)}
