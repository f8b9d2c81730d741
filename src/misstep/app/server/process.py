"""From a service to a process that answers until it is told to stop."""

import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import uvicorn
from fastapi import FastAPI

from misstep.app.server.app import Service, make_app, read_traces
from misstep.app.server.guard import is_loopback
from misstep.app.server.queue import Batching, Lane
from misstep.core.contract import takes_batches
from misstep.core.errors import UsageError
from misstep.core.processes.pool import WorkerProcess, usable_cores
from misstep.data.records import ReadOptions
from misstep.scorers.http import KEY_VARIABLE
from misstep.scorers.jobs.score import ScoringJob
from misstep.scorers.portable import Portable, is_plain_program

_SPARE_WORKERS = 1
"""So that every core has work left while one worker is stuck on a slow trace."""
_THREADS, _OPEN_FILES = 8, 65_536
_FOR_A_PROGRAM, _FOR_A_MODEL, _FOR_A_FUNCTION = Batching(4), Batching(32, merges=True), Batching(1)
_PATIENCE_SECONDS = 1.0
"""Threads share one model, so a second batch gains only if the first is stuck."""
_STOPS = (signal.SIGTERM, signal.SIGINT)
_WARM_UP = [{"problem": "Solve x + 1 = 2.", "steps": ["x = 1"]}]
_IDLE_SECONDS = 120
"""Longer than clients keep a connection, or one would post on it just as it closes."""


def check_address(host: str, key: str) -> None:
    if not key and not is_loopback(host):
        raise UsageError(
            f"--host {host} is open to other machines, so it needs an API key: set {KEY_VARIABLE}"
        )


@contextmanager
def opened(service: Service, workers: int | None) -> Iterator[FastAPI]:
    recipe, is_program = service.recipe, is_plain_program(service.recipe)
    batching = _FOR_A_MODEL if takes_batches(recipe.scorer) else _FOR_A_FUNCTION
    batching = _FOR_A_PROGRAM if is_program else batching
    if workers == 1 or (workers is None and not is_program):
        lanes = [ScoringJob(recipe).process] * (workers or _THREADS)
        yield make_app(
            service, lanes, replace(batching, patience=_PATIENCE_SECONDS * batching.merges)
        )
        return
    build = partial(_lane, Portable.of(recipe))
    with ExitStack() as stack:
        count = workers or usable_cores() + _SPARE_WORKERS
        hands = [
            stack.enter_context(closing(WorkerProcess(build, among=count))) for _ in range(count)
        ]
        for hand in hands:
            hand(read_traces(_WARM_UP, ReadOptions()) if is_program else [])
        yield make_app(service, hands, batching)


def _lane(recipe: Portable) -> Lane:
    return ScoringJob(recipe.build()).process


def serve(app: FastAPI, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """SIGTERM and Ctrl-C close the port, and end the run once what was accepted is answered."""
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
    server.run([listener])
    for number in _STOPS:  # a thread may be stuck on an abandoned trace; another signal ends it
        signal.signal(number, signal.SIG_DFL)


def _allow_many_connections() -> None:
    """A trainer opens one for each response, and the usual limit of open files is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
