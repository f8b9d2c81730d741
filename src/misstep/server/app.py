"""The routes."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from misstep.core.errors import InputError, MisstepError, UsageError
from misstep.core.version import __version__
from misstep.credit import Method
from misstep.formats.options import ReadOptions
from misstep.runs.crediting import CreditJob
from misstep.runs.preparing import Item
from misstep.runs.sinks import Row
from misstep.runs.summary import Finding, finding_of
from misstep.scorers.recipe import Recipe
from misstep.server import openrlhf, replies
from misstep.server.bodies import AdvantagesRequest, RewardRequest, ScoreRequest, parsed
from misstep.server.guard import GONE, Refusal, Room, Visit, check_caller
from misstep.server.metrics import Metrics
from misstep.server.queueing import Batching, Dispatcher, Lane
from misstep.server.reading import read_traces

_Body = TypeVar("_Body", bound=BaseModel)
_Result = TypeVar("_Result")
_SMALL_BODY = 20_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    recipe: Recipe
    options: ReadOptions
    method: Method
    outcome_column: str | None
    key: str
    most_traces: int
    most_body_bytes: int
    on_failure: Callable[[str], None]


class _Routes:
    """What each POST does. The docstrings are those of the OpenAPI page."""

    def __init__(self, service: Service, lanes: Sequence[Lane], batching: Batching) -> None:
        self._service = service
        self._room = room = Room(service.most_traces, service.most_body_bytes)
        self.metrics = Metrics(lambda: room.traces)
        self._dispatcher = Dispatcher(lanes, batching, self.metrics.batches.observe)

    async def score(self, body: ScoreRequest, visit: Visit) -> object:
        """Give every step a score and a reason."""
        return {"results": await self._results(body, visit)}

    async def advantages(self, body: AdvantagesRequest, visit: Visit) -> object:
        """Score, and add an advantage for every step. Send a problem's traces together."""
        service, rows = self._service, await self._results(body, visit)
        job = CreditJob(service.method, update=body.update, outcome_column=service.outcome_column)
        return {"results": await asyncio.to_thread(lambda: list(job.run(rows, lambda row: None)))}

    async def get_reward(self, body: RewardRequest, visit: Visit) -> object:
        """One reward for each response, for OpenRLHF."""
        self._room.check_count(len(body.query))
        options, method = self._service.options, self._service.method
        responses = await _aside(visit, partial(openrlhf.read_responses, body, options, method))
        rows = await self._scored([one for one in responses if one.example.trace.steps], visit)
        return await _aside(visit, partial(openrlhf.reply_of, responses, rows, method))

    async def _results(self, body: ScoreRequest, visit: Visit) -> list[Row]:
        self._room.check_count(len(body.traces))
        options, most = self._service.options, self._service.most_traces
        items = await _aside(visit, partial(read_traces, body.traces, options, most))
        rows = await self._scored(items, visit)
        if rows and all("error" in row for row in rows):
            raise Refusal(422, rows[0]["error"])
        return rows

    async def _scored(self, items: Sequence[Item], visit: Visit) -> list[Row]:
        self._room.take_traces(visit, len(items))
        try:
            rows = await self._dispatcher.score(items)
        except MisstepError as error:  # of whatever kind, since the request was read well
            raise Refusal(500, str(error)) from None
        for row in rows:
            self.metrics.traces.labels(_result_of(row)).inc()
        return rows

    async def answer(
        self, request: Request, kind: type[_Body], work: Callable[[_Body, Visit], Awaitable[object]]
    ) -> Response:
        started, path = time.monotonic(), request.scope["path"]
        try:
            check_caller(request, self._service.key)
            with self._room.visit() as visit:
                raw = await visit.read(request)
                body = await _aside(visit, partial(parsed, raw, kind))
                response = _reply(await _unless_gone(request, work(body, visit)))
        except Exception as error:
            refusal = _as_refusal(error)
            if refusal.status == 500:
                self._service.on_failure(f"{path}: {refusal.cause}")
            response = _refused(refusal)
        self.metrics.requests.labels(path, response.status_code).inc()
        self.metrics.seconds.labels(path).observe(time.monotonic() - started)
        return response


def make_app(service: Service, lanes: Sequence[Lane], batching: Batching) -> FastAPI:
    app = FastAPI(
        title="Misstep",
        summary="A score and a reason for every step of a trace.",
        version=__version__,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    routes = _Routes(service, lanes, batching)
    # It only tells the OpenAPI page to ask for the key, which `check_caller` checks.
    keyed = [Security(HTTPBearer(auto_error=False))] if service.key else []

    def post(
        path: str,
        kind: type[_Body],
        work: Callable[[_Body, Visit], Awaitable[object]],
        gives: type[BaseModel],
    ) -> None:
        async def route(request: Request) -> Response:
            return await routes.answer(request, kind, work)

        content = {"application/json": {"schema": kind.model_json_schema()}}
        app.post(
            path,
            name=work.__name__,
            description=work.__doc__,
            dependencies=keyed,
            response_model=gives,
            responses=replies.REFUSALS,
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )(route)

    post("/v1/score", ScoreRequest, routes.score, replies.ScoreReply)
    post("/v1/advantages", AdvantagesRequest, routes.advantages, replies.AdvantagesReply)
    post("/get_reward", RewardRequest, routes.get_reward, replies.RewardReply)

    @app.get(
        "/v1/scorer",
        dependencies=keyed,
        response_model=replies.ScorerReply,
        responses=replies.FORBIDDEN,
    )
    async def scorer(request: Request) -> Response:
        """What the scores mean."""
        check_caller(request, service.key)
        return _reply(about(service.recipe))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Needs no key."""
        return {"status": "ok"}

    @app.get("/metrics", dependencies=keyed, response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """For Prometheus."""
        check_caller(request, service.key)
        return Response(generate_latest(routes.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        return _refused(refusal)

    @app.exception_handler(HTTPException)
    async def lost(_: Request, error: HTTPException) -> Response:
        response = _refused(Refusal(error.status_code, f"{error.detail}; /docs lists the routes"))
        response.headers.update(error.headers or {})
        return response

    return app


def _result_of(row: Row) -> str:
    if "error" in row:
        return "bad_row"
    finding = finding_of(row)
    return (Finding.FAULT if finding == Finding.CORRECTED else finding).value


async def _aside(visit: Visit, work: Callable[[], _Result]) -> _Result:
    """In a thread for a large body, so that the others' requests go on."""
    return work() if visit.bytes < _SMALL_BODY else await asyncio.to_thread(work)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MisstepError):
        return Refusal(422 if isinstance(error, InputError | UsageError) else 500, str(error))
    return Refusal(500, f"the server failed: {type(error).__name__}: {error}")


async def _unless_gone(request: Request, work: Awaitable[_Result]) -> _Result:
    """Once the body is read, the next message can only say that the client left."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Refusal(GONE, "the client left")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def about(recipe: Recipe) -> dict[str, Any]:
    info = recipe.scorer.info
    return {
        "scorer": info.name,
        "meaning": str(info.meaning),
        "range": [end if math.isfinite(end) else None for end in info.range],
        "sees_later_steps": info.sees_later_steps,
        "reads_references": info.reads_references,
        "aggregate": recipe.aggregation.name,
        "weights": recipe.aggregation.weights,
        "threshold": recipe.threshold,
        "misstep": __version__,
    }


def _reply(content: object) -> Response:
    """In ASCII, since a reason may hold half of a surrogate pair."""
    return Response(json.dumps(content), media_type="application/json")


def _refused(refusal: Refusal) -> Response:
    body = json.dumps({"error": refusal.cause})
    return Response(body, refusal.status, refusal.headers, "application/json")
