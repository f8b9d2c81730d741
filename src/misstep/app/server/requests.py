"""The server's requests and replies: who may ask, how much, and what each body holds.

The caller and the size are checked before a body is read. Nothing in a request names a scorer, a
file or an address. The models of replies serve only the OpenAPI page.
"""

import asyncio
import base64
import hmac
import ipaddress
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from misstep.core import InputError, Meaning
from misstep.data import TOO_DEEP, to_plain
from misstep.data.stored import ErrorRow, ScoredRow

GONE = 499
"""The client left. Only the metrics see this status."""
_BODIES_AT_ONCE = 16
_SECONDS_FOR_A_BODY = 60

_Body = TypeVar("_Body", bound=BaseModel)
_EXAMPLE = {"problem": "14 trays hold 6 muffins each.", "steps": ["14 × 6 = 86"], "answer": "84"}


@dataclass
class Refusal(Exception):
    """An error response, with its HTTP status."""

    status: int
    cause: str

    @property
    def headers(self) -> dict[str, str]:
        return {
            401: {"WWW-Authenticate": "Bearer"},
            413: {"Connection": "close"},
            429: {"Retry-After": "1"},
        }.get(self.status, {})


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_caller(request: Request, key: str) -> None:
    """Refuse a request without the key or, if there is no key, one from another site's page."""
    headers = request.headers
    if key:
        if not hmac.compare_digest(_given_key(headers.get("authorization", "")), key.encode()):
            raise Refusal(401, "Authorization: send the server's key, as `Bearer KEY`")
        return
    # With no key, any page in the user's browser could reach loopback too.
    host = headers.get("host", "localhost")
    name, _, port = host.rpartition(":")
    if not is_loopback(name if port.isdecimal() else host):
        raise Refusal(403, "Host: without a key, this server answers only to loopback names")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Refusal(403, "Origin: another site's page may not call this server")


def _given_key(header: str) -> bytes:
    """The key as a bearer token, or as a URL's password, which is all that some trainers send."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


class Capacity:
    """The traces and bytes that have been accepted and not yet answered."""

    def __init__(self, max_traces: int, max_body_bytes: int) -> None:
        self._max_traces, self._max_body_bytes = max_traces, max_body_bytes
        self.traces = self._bytes = 0

    @contextmanager
    def reservation(self) -> Iterator["Reservation"]:
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            self.traces -= reservation.traces
            self._bytes -= reservation.bytes

    def take_bytes(self, reservation: "Reservation", count: int) -> None:
        self.check_size(reservation.bytes + count)
        if self._bytes + count > _BODIES_AT_ONCE * self._max_body_bytes:
            raise Refusal(429, "the queue is full; try again")
        reservation.bytes, self._bytes = reservation.bytes + count, self._bytes + count

    def check_size(self, count: int) -> None:
        if count > self._max_body_bytes:
            raise Refusal(413, f"the body is over the limit of {self._max_body_bytes:,} bytes")

    def check_count(self, count: int) -> None:
        if count > self._max_traces:
            raise Refusal(413, f"{count:,} traces are over the limit of {self._max_traces:,}")

    def take_traces(self, reservation: "Reservation", count: int) -> None:
        self.check_count(count)
        if self.traces + count > self._max_traces:
            raise Refusal(429, "the queue is full; try again")
        reservation.traces, self.traces = count, self.traces + count


@dataclass(slots=True)
class Reservation:
    """One request's share of the capacity, which is released when the request is answered."""

    capacity: Capacity
    traces: int = 0
    bytes: int = 0

    async def read(self, request: Request) -> bytearray:
        if (stated := request.headers.get("content-length", "")).isdecimal():
            self.capacity.check_size(int(stated[:19]))
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                async for chunk in request.stream():
                    self.capacity.take_bytes(self, len(chunk))
                    body += chunk
        except TimeoutError:
            raise Refusal(408, f"the body took over {_SECONDS_FOR_A_BODY} s to arrive") from None
        except ClientDisconnect:
            raise Refusal(GONE, "the client left") from None
        return body


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    traces: list[dict[str, Any]] = Field(
        description="Rows, as `misstep score` reads them.", examples=[[_EXAMPLE]]
    )


class AdvantagesRequest(ScoreRequest):
    update: int = Field(default=0, ge=0, le=2**53, description="For the rewards' schedules.")


class RewardRequest(BaseModel):
    """OpenRLHF's request. Other keys are ignored, since its versions add some."""

    model_config = ConfigDict(strict=True)

    query: list[str] = Field(
        description="Each prompt with its response.", examples=[["14 trays of 6?\n14 × 6 = 86"]]
    )
    prompts: list[str] | None = Field(default=None, examples=[["14 trays of 6?\n"]])
    labels: list[Any] | None = Field(
        default=None, description="Reference answers.", examples=[["84"]]
    )


def parsed(body: bytearray, kind: type[_Body]) -> _Body:
    """The body as a request of this kind, or else a `Refusal` that names the field."""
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
    """A field as plain JSON, row by row, so that a row may nest as deeply as in a file."""
    if isinstance(field, list):
        return [_plain_row(f"{name}[{number}]", row) for number, row in enumerate(field)]
    return _plain_row(name, field)


def _plain_row(place: str, row: Any) -> Any:
    try:
        return to_plain(row)
    except InputError as error:
        raise Refusal(422, f"{place}: {error}") from None


class CreditedRow(ScoredRow):
    """A scored row with the main fields that `misstep credit` adds."""

    advantages: list[float]
    trace_reward: float | None
    step_rewards: list[float | None]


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
