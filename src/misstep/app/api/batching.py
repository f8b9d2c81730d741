"""Calls of `ascore` that overlap in time: they share a scorer, and are scored in batches."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import MethodType
from typing import TYPE_CHECKING

from misstep.app.api.results import Result
from misstep.core import Caller, Example, MisstepError, current_caller

if TYPE_CHECKING:
    from misstep.app.server.queue import Dispatcher
    from misstep.scorers import LoadedScorer

Scoring = Callable[["LoadedScorer", Sequence[Example]], list[Result]]

_ASYNC_CALLS = 256
"""The most calls of an `async def` function that are under way at once."""
_BATCHES = 8
_PATIENCE_SECONDS = 1.0
"""Batches share one scorer, so a second gains only if the first is stuck."""


@dataclass(slots=True)
class _Shared:
    dispatcher: asyncio.Future[Dispatcher]
    calls: int = 0


@dataclass(slots=True)
class _Call:
    example: Callable[[], Example]
    is_waiting: bool = True


_shared: dict[Hashable, _Shared] = {}


async def score_in_batch(
    settings: Sequence[object],
    load: Callable[[], LoadedScorer],
    example: Callable[[], Example],
    score: Scoring,
) -> Result:
    """Calls with equal `settings` share what `load` gives. All three functions run in threads."""
    loop = asyncio.get_running_loop()
    key = (loop, _identity(settings))
    if (shared := _shared.get(key)) is None:
        opening = loop.run_in_executor(None, _dispatcher, loop, load, score)
        shared = _shared[key] = _Shared(opening)
    shared.calls += 1
    # Cached, since a batch that fails is tried again and the steps may be a generator.
    call = _Call(cache(example))
    try:
        dispatcher = await asyncio.shield(shared.dispatcher)
        [result] = await dispatcher.score([call])
    finally:
        call.is_waiting = False
        shared.calls -= 1
        if not shared.calls:
            del _shared[key]
    if isinstance(result, Exception):
        raise result
    assert isinstance(result, Result)
    return result


def _identity(setting: object) -> Hashable:
    if isinstance(setting, list | tuple):
        return tuple(map(_identity, setting))
    if isinstance(setting, os.PathLike):
        return os.PathLike, os.fspath(setting)
    if isinstance(setting, str | int | float | MethodType):
        return setting
    return object, id(setting)


def _dispatcher(
    loop: asyncio.AbstractEventLoop, load: Callable[[], LoadedScorer], score: Scoring
) -> Dispatcher:
    from misstep.app.server.queue import Batching, Dispatcher
    from misstep.data.runner import BATCH_ROWS
    from misstep.scorers import AsyncScorer, FunctionScorer

    loaded = load()
    scorer, lane = loaded.scorer, partial(_score_batch, loop, partial(score, loaded))
    if isinstance(scorer, FunctionScorer) and scorer.takes_batches:
        return Dispatcher([lane] * _ASYNC_CALLS, Batching(1))  # no call need wait for another
    # A user's synchronous code may not be safe in two threads at once.
    may_overlap = not loaded.holds_objects or isinstance(scorer, AsyncScorer)
    lanes = [lane] * (_BATCHES if may_overlap else 1)
    if not scorer.takes_batches:
        return Dispatcher(lanes, Batching(1))
    return Dispatcher(lanes, Batching(BATCH_ROWS, merges=True, patience=_PATIENCE_SECONDS))


def _score_batch(
    loop: asyncio.AbstractEventLoop,
    score: Callable[[Sequence[Example]], list[Result]],
    calls: Sequence[_Call],
) -> list[Result | MisstepError]:
    """A call with bad input gets its error, and the scorer gets the others."""
    current_caller.set(Caller(loop, lambda: any(call.is_waiting for call in calls)))
    read = list(map(_read, calls))
    results = iter(score([one for one in read if isinstance(one, Example)]))
    return [next(results) if isinstance(one, Example) else one for one in read]


def _read(call: _Call) -> Example | MisstepError:
    try:
        return call.example()
    except MisstepError as error:
        return error
