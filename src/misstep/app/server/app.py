"""The routes."""

import asyncio
import json
import math
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from misstep.app.server import openrlhf, schemas
from misstep.app.server.guard import GONE, Capacity, Refusal, Reservation, check_caller
from misstep.app.server.queue import Batching, Dispatcher, Lane
from misstep.app.server.schemas import AdvantagesRequest, RewardRequest, ScoreRequest, parsed
from misstep.core.errors import InputError, MisstepError, UsageError
from misstep.core.version import __version__
from misstep.credit import Method
from misstep.credit.job import CreditJob
from misstep.data.reader import by_trace, read_record
from misstep.data.records import ReadOptions, Record, SourcedExample
from misstep.data.runner.inputs import Item
from misstep.data.runner.sinks import Row
from misstep.data.stored.scored import is_unscored
from misstep.scorers.jobs.summary import Finding, finding_of
from misstep.scorers.loaded import LoadedScorer

# What Prometheus reads.


class ServerMetrics:
    def __init__(self, queued: Callable[[], float]) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("misstep_requests", "Requests", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "misstep_request_seconds",
            "Time to answer, waiting included",
            ["route"],
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
            registry=own,
        )
        self.traces = Counter("misstep_traces", "Traces, by result", ["result"], registry=own)
        self.batches = Histogram(
            "misstep_batch_traces", "Scored together", buckets=(1, 2, 4, 8, 16, 32), registry=own
        )
        Gauge("misstep_queued_traces", "Accepted, unanswered", registry=own).set_function(queued)


# The traces in a request's rows.


def read_traces(
    rows: Sequence[dict[str, Any]], options: ReadOptions, most: int = sys.maxsize
) -> list[Item]:
    """As from a file: a pool gives several, and the spans of a run give one."""
    records = by_trace(Record(f"traces[{number}]", cells) for number, cells in enumerate(rows))
    items: list[Item] = []
    for number, record in enumerate(records):
        if _is_pool_of_over(most, record, options):
            raise Refusal(413, f"{record.place}: its solutions are over the limit of {most:,}")
        items += _read(record, number, options)
        if len(items) > most:
            raise Refusal(413, f"traces: their solutions are over the limit of {most:,}")
    return items


def _is_pool_of_over(most: int, record: Record, options: ReadOptions) -> bool:
    """Told from the start of its long lists, since reading a million solutions takes minutes."""
    long = {k: v for k, v in record.cells.items() if isinstance(v, list) and len(v) > most}

    def count(kept: int) -> int:
        cells = record.cells | {name: whole[:kept] for name, whole in long.items()}
        return len(_read(replace(record, cells=cells), 0, options))

    return bool(long) and count(3) > count(2)


def _read(record: Record, number: int, options: ReadOptions) -> list[Item]:
    # A client's scorer sends traces that are read already, and have none of the flags' columns.
    items = read_record(record, number, ReadOptions() if is_unscored(record.cells) else options)
    return list(map(_opened, items)) if record.cells.get("is_open") is True else items


def _opened(item: Item) -> Item:
    if not isinstance(item, SourcedExample):
        return item
    trace = replace(item.example.trace, is_open=True)
    return replace(item, example=replace(item.example, trace=trace))


# The routes.


_Body = TypeVar("_Body", bound=BaseModel)
_Result = TypeVar("_Result")
_SMALL_BODY = 20_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    recipe: LoadedScorer
    options: ReadOptions
    method: Method
    outcome_column: str | None
    key: str
    max_traces: int
    max_body_bytes: int
    on_failure: Callable[[str], None]


class _Routes:
    """What each POST does. The docstrings are those of the OpenAPI page."""

    def __init__(self, service: Service, lanes: Sequence[Lane], batching: Batching) -> None:
        self._service = service
        self._capacity = capacity = Capacity(service.max_traces, service.max_body_bytes)
        self.metrics = ServerMetrics(lambda: capacity.traces)
        self._dispatcher = Dispatcher(lanes, batching, self.metrics.batches.observe)

    async def score(self, body: ScoreRequest, reservation: Reservation) -> object:
        """Give every step a score and a reason."""
        return {"results": await self._results(body, reservation)}

    async def advantages(self, body: AdvantagesRequest, reservation: Reservation) -> object:
        """Score, and add an advantage for every step. Send a problem's traces together."""
        service, rows = self._service, await self._results(body, reservation)
        job = CreditJob(service.method, update=body.update, outcome_column=service.outcome_column)
        return {"results": await asyncio.to_thread(lambda: list(job.run(rows, lambda row: None)))}

    async def get_reward(self, body: RewardRequest, reservation: Reservation) -> object:
        """One reward for each response, for OpenRLHF."""
        self._capacity.check_count(len(body.query))
        options, method = self._service.options, self._service.method
        responses = await _aside(
            reservation, partial(openrlhf.read_responses, body, options, method)
        )
        rows = await self._scored(
            [one for one in responses if one.example.trace.steps], reservation
        )
        return await _aside(reservation, partial(openrlhf.reply_of, responses, rows, method))

    async def _results(self, body: ScoreRequest, reservation: Reservation) -> list[Row]:
        self._capacity.check_count(len(body.traces))
        options, most = self._service.options, self._service.max_traces
        items = await _aside(reservation, partial(read_traces, body.traces, options, most))
        rows = await self._scored(items, reservation)
        if rows and all("error" in row for row in rows):
            raise Refusal(422, rows[0]["error"])
        return rows

    async def _scored(self, items: Sequence[Item], reservation: Reservation) -> list[Row]:
        self._capacity.take_traces(reservation, len(items))
        try:
            rows = await self._dispatcher.score(items)
        except MisstepError as error:  # of whatever kind, since the request was read well
            raise Refusal(500, str(error)) from None
        for row in rows:
            self.metrics.traces.labels(_result_of(row)).inc()
        return rows

    async def answer(
        self,
        request: Request,
        kind: type[_Body],
        work: Callable[[_Body, Reservation], Awaitable[object]],
    ) -> Response:
        started, path = time.monotonic(), request.scope["path"]
        try:
            check_caller(request, self._service.key)
            with self._capacity.reservation() as reservation:
                raw = await reservation.read(request)
                body = await _aside(reservation, partial(parsed, raw, kind))
                response = _reply(await _unless_gone(request, work(body, reservation)))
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
        work: Callable[[_Body, Reservation], Awaitable[object]],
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
            responses=schemas.REFUSALS,
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )(route)

    post("/v1/score", ScoreRequest, routes.score, schemas.ScoreReply)
    post("/v1/advantages", AdvantagesRequest, routes.advantages, schemas.AdvantagesReply)
    post("/get_reward", RewardRequest, routes.get_reward, schemas.RewardReply)

    @app.get(
        "/v1/scorer",
        dependencies=keyed,
        response_model=schemas.ScorerReply,
        responses=schemas.FORBIDDEN,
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


async def _aside(reservation: Reservation, work: Callable[[], _Result]) -> _Result:
    """In a thread for a large body, so that the others' requests go on."""
    return work() if reservation.bytes < _SMALL_BODY else await asyncio.to_thread(work)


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


def about(recipe: LoadedScorer) -> dict[str, Any]:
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
