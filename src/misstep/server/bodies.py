"""What requests hold. Nothing in one names a scorer, a file or an address."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from misstep.core.errors import InputError
from misstep.formats.values import TOO_DEEP, to_plain
from misstep.server.guard import Refusal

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
