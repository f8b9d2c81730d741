"""Waiting for a user's coroutine from synchronous code, on whichever thread it is called."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.2
_starting = threading.Lock()


@dataclass(frozen=True, slots=True)
class Caller:
    """The asynchronous code that waits for a thread's work."""

    loop: asyncio.AbstractEventLoop
    """The loop to which the caller's clients and locks belong."""
    is_waiting: Callable[[], bool]


current_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def run_coroutine(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """The coroutine's result, from the caller's loop or one that lasts as long as the process.

    A new loop for each call would break any client that keeps its connections.
    """
    caller = current_caller.get()
    with _starting:
        loop = caller.loop if caller else _background_loop(os.getpid())
    if loop is asyncio._get_running_loop():  # a scorer that scores: its loop waits for this call
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, coroutine).result()
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        while not wait([future], _POLL_SECONDS).done and not future.done():
            if caller and not (loop.is_running() and caller.is_waiting()):
                raise RuntimeError("the call was cancelled, or its event loop has stopped")
        return future.result()
    finally:
        future.cancel()


async def all_of(awaitables: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """The results, in order. They run at the same time, and the first failure ends the rest."""
    tasks = [asyncio.ensure_future(one) for one in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """A loop in a thread. Each process has its own, since a fork does not copy the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="misstep-async", daemon=True).start()
    return loop
