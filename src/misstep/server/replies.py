"""What replies hold, for the OpenAPI page."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from misstep.core.scored import Status
from misstep.core.scorer import Meaning


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Step(_Open):
    text: str
    score: float | None = Field(description="Null if the scorer abstains.")
    status: Status
    reason: str


class ScoredRow(_Open):
    """The main fields of a row as `misstep score` writes it."""

    id: int | str
    problem: str
    steps: list[Step]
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


class BadRow(_Open):
    """In the place of a row that cannot be scored."""

    id: int | str
    error: str


class ScoreReply(BaseModel):
    results: list[ScoredRow | BadRow]


class AdvantagesReply(BaseModel):
    results: list[CreditedRow | BadRow]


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
