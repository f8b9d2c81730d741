"""The reward server: its routes, its workers, and the process that runs until it is stopped."""

import asyncio
import json
import math
import os
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import uvicorn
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

from misstep.app.server import openrlhf, requests
from misstep.app.server.config import ServeConfig
from misstep.app.server.queue import Batching, Dispatcher, Lane
from misstep.app.server.requests import (
    GONE,
    AdvantagesRequest,
    Capacity,
    Refusal,
    Reservation,
    RewardRequest,
    ScoreRequest,
    check_caller,
    is_loopback,
    parsed,
)
from misstep.app.sockets import listen
from misstep.core import InputError, Listener, MisstepError, UsageError, __version__, setting
from misstep.core.processes import WorkerProcess, usable_cores
from misstep.credit import credit_rows
from misstep.data import ReadOptions, Record, SourcedExample, by_trace, read_record
from misstep.data.runner import Item, Row
from misstep.data.stored import is_unscored
from misstep.scorers import KEY_VARIABLE, LoadedScorer
from misstep.scorers.jobs import Finding, ScoringJob, finding_of

_Body = TypeVar("_Body", bound=BaseModel)
_Result = TypeVar("_Result")
_SMALL_BODY = 20_000

_SPARE_WORKERS = 1
"""Extra workers, so that every core has work left while one worker is stuck on a slow trace."""
_THREADS, _OPEN_FILES = 8, 65_536
_FOR_A_PROGRAM, _FOR_A_MODEL, _FOR_A_FUNCTION = Batching(4), Batching(32, merges=True), Batching(1)
_PATIENCE_SECONDS = 1.0
"""Threads share one model, so a second batch starts only when the first seems stuck."""
_STOPS = (signal.SIGTERM, signal.SIGINT)
_WARM_UP = [{"problem": "Solve x + 1 = 2.", "steps": ["x = 1"]}]
_IDLE_SECONDS = 120
"""Longer than clients keep a connection, or one would post on it just as it closes."""


class ServerMetrics:
    """The counters that `/metrics` gives to Prometheus."""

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


def read_traces(
    rows: Sequence[dict[str, Any]], options: ReadOptions, limit: int = sys.maxsize
) -> list[Item]:
    """The traces in a request's rows. As in a file, a pool gives several and a run's spans one."""
    records = by_trace(Record(f"traces[{number}]", cells) for number, cells in enumerate(rows))
    items: list[Item] = []
    for number, record in enumerate(records):
        if _is_pool_of_over(limit, record, options):
            raise Refusal(413, f"{record.place}: its solutions are over the limit of {limit:,}")
        items += _read(record, number, options)
        if len(items) > limit:
            raise Refusal(413, f"traces: their solutions are over the limit of {limit:,}")
    return items


def _is_pool_of_over(limit: int, record: Record, options: ReadOptions) -> bool:
    """Whether a row is a pool of more than `limit` solutions.

    Only the start of its long lists is read, since reading a million solutions takes minutes.
    """
    long = {k: v for k, v in record.cells.items() if isinstance(v, list) and len(v) > limit}

    def count(kept: int) -> int:
        cells = record.cells | {name: whole[:kept] for name, whole in long.items()}
        return len(_read(replace(record, cells=cells), 0, options))

    return bool(long) and count(3) > count(2)


def _read(record: Record, number: int, options: ReadOptions) -> list[Item]:
    # A client's scorer sends traces that are read already, and have none of the named columns.
    items = read_record(record, number, ReadOptions() if is_unscored(record.cells) else options)
    return list(map(_as_open, items)) if record.cells.get("is_open") is True else items


def _as_open(item: Item) -> Item:
    if not isinstance(item, SourcedExample):
        return item
    trace = replace(item.example.trace, is_open=True)
    return replace(item, example=replace(item.example, trace=trace))


class Service:
    """What a server answers with. Making one checks the settings and loads the scorer."""

    def __init__(self, config: ServeConfig, listener: Listener) -> None:
        self.config, self.listener = config, listener
        self.key = os.environ.get(KEY_VARIABLE, "").strip()
        if not self.key and not is_loopback(config.host):
            raise UsageError(
                f"{setting('host', config.host)} is open to other machines, so it needs an API "
                f"key: set {KEY_VARIABLE}"
            )
        self.method = config.load_method()
        if self.method.needs_policy:
            raise UsageError(
                f"this {setting('method')} asks the policy, which a server cannot reach"
            )
        self.scorer, self.options = config.load_scorer(), config.read_options()


class _Routes:
    """What each POST does. The docstrings are those of the OpenAPI page."""

    def __init__(self, service: Service, lanes: Sequence[Lane], batching: Batching) -> None:
        self._service, config = service, service.config
        self._capacity = capacity = Capacity(config.queue, config.max_body_mb * 1_000_000)
        self.metrics = ServerMetrics(lambda: capacity.traces)
        self._dispatcher = Dispatcher(lanes, batching, self.metrics.batches.observe)

    async def score(self, body: ScoreRequest, reservation: Reservation) -> object:
        """Give every step a score and a reason."""
        return {"results": await self._results(body, reservation)}

    async def advantages(self, body: AdvantagesRequest, reservation: Reservation) -> object:
        """Score, and add an advantage for every step. Send a problem's traces together."""
        service, rows = self._service, await self._results(body, reservation)
        credit = partial(
            credit_rows, update=body.update, outcome_column=service.config.outcome_column
        )
        return {"results": await asyncio.to_thread(credit, rows, service.method)}

    async def get_reward(self, body: RewardRequest, reservation: Reservation) -> object:
        """One reward for each response, for OpenRLHF."""
        self._capacity.check_count(len(body.query))
        options, method = self._service.options, self._service.method
        responses = await _in_thread_if_large(
            reservation, partial(openrlhf.read_responses, body, options, method)
        )
        rows = await self._scored(
            [one for one in responses if one.example.trace.steps], reservation
        )
        return await _in_thread_if_large(
            reservation, partial(openrlhf.reply_of, responses, rows, method)
        )

    async def _results(self, body: ScoreRequest, reservation: Reservation) -> list[Row]:
        self._capacity.check_count(len(body.traces))
        options, limit = self._service.options, self._service.config.queue
        items = await _in_thread_if_large(
            reservation, partial(read_traces, body.traces, options, limit)
        )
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
                body = await _in_thread_if_large(reservation, partial(parsed, raw, kind))
                response = _reply(await _unless_client_leaves(request, work(body, reservation)))
        except Exception as error:
            refusal = _as_refusal(error)
            if refusal.status == 500:
                self._service.listener.warn(f"{path}: {refusal.cause}")
            response = _refused(refusal)
        self.metrics.requests.labels(path, response.status_code).inc()
        self.metrics.seconds.labels(path).observe(time.monotonic() - started)
        return response


def make_app(service: Service, lanes: Sequence[Lane], batching: Batching) -> FastAPI:
    """The web application, whose traces are scored on `lanes`."""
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
            responses=requests.REFUSALS,
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )(route)

    post("/v1/score", ScoreRequest, routes.score, requests.ScoreReply)
    post("/v1/advantages", AdvantagesRequest, routes.advantages, requests.AdvantagesReply)
    post("/get_reward", RewardRequest, routes.get_reward, requests.RewardReply)

    @app.get(
        "/v1/scorer",
        dependencies=keyed,
        response_model=requests.ScorerReply,
        responses=requests.FORBIDDEN,
    )
    async def scorer(request: Request) -> Response:
        """What the scores mean."""
        check_caller(request, service.key)
        return _reply(about(service.scorer))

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


async def _in_thread_if_large(reservation: Reservation, work: Callable[[], _Result]) -> _Result:
    """The result of `work`, from a thread for a large body so that other requests go on."""
    return work() if reservation.bytes < _SMALL_BODY else await asyncio.to_thread(work)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MisstepError):
        return Refusal(422 if isinstance(error, InputError | UsageError) else 500, str(error))
    return Refusal(500, f"the server failed: {type(error).__name__}: {error}")


async def _unless_client_leaves(request: Request, work: Awaitable[_Result]) -> _Result:
    """The result of `work`, which is cancelled if the client leaves first.

    Once the body is read, the next message can only say that the client left.
    """
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Refusal(GONE, "the client left")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def about(scorer: LoadedScorer) -> dict[str, Any]:
    """The body of `/v1/scorer`."""
    info = scorer.info
    return {
        "scorer": info.name,
        "meaning": str(info.meaning),
        "range": [end if math.isfinite(end) else None for end in info.range],
        "sees_later_steps": info.sees_later_steps,
        "reads_references": info.reads_references,
        "aggregate": scorer.aggregation.name,
        "weights": scorer.aggregation.weights,
        "threshold": scorer.threshold,
        "misstep": __version__,
    }


def _reply(content: object) -> Response:
    """A JSON response in ASCII, since a reason may hold half of a surrogate pair."""
    return Response(json.dumps(content), media_type="application/json")


def _refused(refusal: Refusal) -> Response:
    body = json.dumps({"error": refusal.cause})
    return Response(body, refusal.status, refusal.headers, "application/json")


@contextmanager
def open_app(service: Service) -> Iterator[FastAPI]:
    """The web application, with its threads or worker processes started."""
    scorer, workers = service.scorer, service.config.workers
    is_program = scorer.is_plain_program
    batching = _FOR_A_MODEL if scorer.takes_batches else _FOR_A_FUNCTION
    batching = _FOR_A_PROGRAM if is_program else batching
    if workers == 1 or (workers is None and not is_program):
        lanes = [_lane(scorer)] * (workers or _THREADS)
        yield make_app(
            service, lanes, replace(batching, patience=_PATIENCE_SECONDS * batching.merges)
        )
        return
    build, count = partial(_lane, scorer), workers or usable_cores() + _SPARE_WORKERS
    with ExitStack() as stack:
        processes = [
            stack.enter_context(closing(WorkerProcess(build, among=count))) for _ in range(count)
        ]
        for process in processes:
            process(read_traces(_WARM_UP, ReadOptions()) if is_program else [])
        yield make_app(service, processes, batching)


def _lane(scorer: LoadedScorer) -> Lane:
    return ScoringJob(scorer).process


def serve(config: ServeConfig, listener: Listener) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those that were accepted."""
    service, host = Service(config, listener), config.host
    with listen(config.port, host) as port, open_app(service) as app:
        url = f"http://{f'[{host}]' if ':' in host else host}:{port.getsockname()[1]}"
        ready = f"Serving {service.scorer.info.name} at {url} (routes: {url}/docs)"
        _run(app, port, lambda: listener.note(ready))


def _run(app: FastAPI, port: socket.socket, on_ready: Callable[[], None]) -> None:
    _allow_many_connections()
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_keep_alive=_IDLE_SECONDS
    )
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises the signal again when it has finished, which would kill the process.
    for number in _STOPS:
        signal.signal(number, stop)
    on_ready()
    server.run([port])
    for number in _STOPS:  # a thread may be stuck on an abandoned trace; another signal ends it
        signal.signal(number, signal.SIG_DFL)


def _allow_many_connections() -> None:
    """Raise the limit of 1,024 open files, since a trainer opens one for each response."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        limit = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < limit:
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
