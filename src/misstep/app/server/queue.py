"""The queue of a scorer's requests, which take turns so that none holds up the rest.

A lane is a thread or a worker process that scores one batch at a time.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

Lane = Callable[[Sequence[Any]], list[Any]]
"""A function that gives one result for each trace of a batch."""
_Numbered = tuple[int, Any]
"""A trace, and its place in its request."""

_GATHERING_SECONDS = 0.005


@dataclass(frozen=True, slots=True)
class Batching:
    traces: int
    """The largest number of traces in a batch."""
    merges: bool = False
    """Whether requests share batches."""
    patience: float = 0.0
    """The seconds that a batch may run before another starts beside it."""


@dataclass(eq=False, slots=True)
class _Request:
    waiting: deque[_Numbered]
    done: asyncio.Future[list[Any]]
    size: int
    results: dict[int, Any] = field(default_factory=dict)
    goes_alone: bool = False


_Share = tuple[_Request, list[_Numbered]]


class Dispatcher:
    """Cuts requests into batches, and gives each to an idle lane.

    All its methods run in the event loop's thread.
    """

    def __init__(
        self,
        lanes: Sequence[Lane],
        batching: Batching,
        on_batch: Callable[[int], None] = lambda traces: None,
    ) -> None:
        self._idle, self._batching = list(lanes), batching
        self._threads, self._on_batch = ThreadPoolExecutor(len(lanes)), on_batch
        self._turns: deque[_Request] = deque()
        self._running: dict[asyncio.Future[list[Any]], float] = {}
        self._alarm: asyncio.TimerHandle | None = None

    async def score(self, items: Sequence[Any]) -> list[Any]:
        """A result for each item. If it is cancelled, items that have not begun are dropped."""
        if not items:
            return []
        done = asyncio.get_running_loop().create_future()
        request = _Request(deque(enumerate(items)), done, len(items))
        self._turns.append(request)
        if self._batching.merges:
            self._wake_in(_GATHERING_SECONDS)
        else:
            self._dispatch()
        try:
            return await request.done
        finally:
            request.waiting.clear()

    def _wake_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._alarm is not None and self._alarm.when() <= loop.time() + seconds:
            return
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm = loop.call_later(seconds, self._wake)

    def _wake(self) -> None:
        self._alarm = None
        self._dispatch()

    def _dispatch(self) -> None:
        while self._idle and self._turns:
            latest = max(self._running.values(), default=-math.inf)
            if (wait := latest + self._batching.patience - time.monotonic()) > 0:
                self._wake_in(wait)
                return
            if shares := self._next_batch():
                self._start(self._idle.pop(), shares)

    def _next_batch(self) -> list[_Share]:
        shares, space, served = list[_Share](), self._batching.traces, list[_Request]()
        while self._turns and space and not (shares and self._turns[0].goes_alone):
            request = self._turns.popleft()
            if own := [request.waiting.popleft() for _ in range(min(space, len(request.waiting)))]:
                shares.append((request, own))
                served.append(request)
                space = space - len(own) if self._batching.merges and not request.goes_alone else 0
        self._turns.extend(request for request in served if request.waiting)
        return shares

    def _start(self, lane: Lane, shares: list[_Share]) -> None:
        items = [item for _, own in shares for _, item in own]
        running = asyncio.get_running_loop().run_in_executor(self._threads, lane, items)
        self._running[running] = time.monotonic()
        self._on_batch(len(items))

        def finish(_: object) -> None:
            del self._running[running]
            self._idle.append(lane)
            if (failure := running.exception()) is None:
                self._deliver(shares, running.result())
            else:
                self._fail(shares, failure)
            self._dispatch()

        running.add_done_callback(finish)

    def _deliver(self, shares: list[_Share], results: list[Any]) -> None:
        given = iter(results)
        for request, own in shares:
            request.results.update((number, next(given)) for number, _ in own)
            if len(request.results) == request.size and not request.done.done():
                request.done.set_result([request.results[n] for n in range(request.size)])

    def _fail(self, shares: list[_Share], failure: BaseException) -> None:
        """Fail a lone request. Those that shared the batch retry alone, so that only one fails."""
        for request, own in shares:
            if request.done.done():
                continue
            if len(shares) == 1:
                request.waiting.clear()
                request.done.set_exception(failure)
                continue
            request.goes_alone = True
            request.waiting.extendleft(reversed(own))
            if request not in self._turns:
                self._turns.appendleft(request)
