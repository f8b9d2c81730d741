"""HTTP for every model behind a server: addresses, keys, retries and concurrent requests."""

import json
import os
import queue
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import httpx

from misstep.core import MisstepError, UsageError, printable

_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 30.0
_MAX_ASKED_SECONDS = 300.0
_MAX_BYTES = 2**28
_MIN_SECRET_CHARS = 8
"""Shorter keys are placeholders such as `EMPTY`, which can be ordinary words in a response."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NAMED_BY_KEY_ENV = "a variable, and name that with key_env=NAME"
_TRANSIENT = frozenset({408, 429, 500, 502, 503, 504, 520, 522, 524, 529})

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_ended: ContextVar[threading.Event] = ContextVar("ended")


class _AbandonedError(Exception):
    """Another request of the batch failed, so this one is not sent."""


def server_url(text: str, key_variable: str | None) -> httpx.URL:
    """A server's address, checked: it may hold no password or query."""
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise UsageError("url must be the server's address, such as http://127.0.0.1:8000")
    if url.userinfo or url.query:
        place = key_variable or _NAMED_BY_KEY_ENV
        raise UsageError(f"url must hold no password or query; put a key in {place}")
    return url.copy_with(fragment=None)


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A server's response, read whole and with the key taken out."""

    status: int
    text: str
    data: Any
    """The body as JSON, or None."""
    asked_wait: float | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        """What the server has to say about an error, without the JSON around it."""
        found = self.data
        for name in ("error", "detail", "message"):
            if isinstance(found, dict) and found.get(name):
                found = found[name]
        return found if isinstance(found, str) else self.text


def is_settled(response: HttpResponse) -> bool:
    """Whether asking again would get the same."""
    return response.status not in _TRANSIENT


class Transport:
    """The connection to one server. Threads share it, with `concurrency` requests at most."""

    def __init__(
        self,
        url: httpx.URL,
        *,
        subject: str,
        error: type[MisstepError],
        key_variable: str | None,
        concurrency: int,
        retries: int,
        timeout: float,
    ) -> None:
        """Without a `key_variable`, no key is sent."""
        self._url, self._subject, self._error = url, subject, error
        self._key_variable, self._retries, self._timeout = key_variable, retries, timeout
        self._slots = threading.BoundedSemaphore(concurrency)
        self._quiet_until = 0.0
        self._in_flight: set[object] = set()
        self._answered = 0
        self._jitter = random.Random()
        self._client = httpx.Client(
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            limits=httpx.Limits(max_connections=concurrency, max_keepalive_connections=concurrency),
            trust_env=url.host not in _LOOPBACK,  # no proxy can reach this machine's loopback
        )

    def send(
        self, path: str, body: object = None, settled: Callable[[HttpResponse], bool] = is_settled
    ) -> HttpResponse:
        """POST `body`, or GET without one, until a response is `settled` or the retries run out.

        A rate limit costs no retry while the server is answering or working on other requests.
        """
        wait, max_wait, tries, excused = 0.0, _FIRST_WAIT_SECONDS, 0, 0
        answered, others = self._answered, set[object]()
        while tries - excused <= self._retries:
            self._hold_back(wait)
            wait = self._jitter.uniform(max_wait / 2, max_wait)
            tries, max_wait = tries + 1, min(2 * max_wait, _MAX_WAIT_SECONDS)
            try:
                with self._slot():
                    response = self._once(path, body)
            except httpx.HTTPError as error:
                failure = self._unreachable(error)
                continue
            if settled(response):
                self._answered += response.ok
                return response
            failure = self.complaint(response)
            is_serving = self._answered != answered or not others.isdisjoint(self._in_flight)
            excused += response.status == 429 and is_serving
            answered, others = self._answered, self._in_flight.copy()
            if (asked := response.asked_wait) is not None:
                if asked > _MAX_ASKED_SECONDS:
                    raise self.error(
                        f"asks to wait {asked:,.0f} s, which is too long; it {failure}"
                    )
                # The limit is on the account, so the other requests hold back too.
                self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
        raise self.error(failure, f" (tried {tries} times)" if tries > 1 else "")

    def _hold_back(self, seconds: float) -> None:
        """Wait `seconds`, and for any `Retry-After` that another request gets meanwhile."""
        ended, heeded = _ended.get(None) or threading.Event(), None
        while heeded != self._quiet_until:
            heeded = self._quiet_until
            if ended.wait(max(seconds, heeded - time.monotonic())):
                raise _AbandonedError
            seconds = 0.0

    @contextmanager
    def _slot(self) -> Iterator[None]:
        with self._slots:
            self._in_flight.add(request := object())
            try:
                yield
            finally:
                self._in_flight.remove(request)

    def complaint(self, response: HttpResponse) -> str:
        """What went wrong with a response, for a message."""
        if response.status in (401, 403):
            # The body is left out, since some servers quote part of the key.
            if self._key_variable is None:
                return (
                    f"answered {response.status}; it was sent no key, since OPENAI_API_KEY goes "
                    f"only to OpenAI and to OPENAI_BASE_URL. Put its key in {_NAMED_BY_KEY_ENV}"
                )
            advice = "check the key in" if self._key() else "it needs a key in"
            return f"answered {response.status}; {advice} {self._key_variable}"
        if response.status == 429:
            return f"answered 429, a rate limit, so try a lower concurrency: {response.message}"
        if response.ok:
            form = "JSON" if response.data is None else "what was asked for"
            return f"gave a reply that is not {form}: {response.message or 'it is empty'}"
        return f"answered {response.status}: {response.message}"

    def error(self, failure: str, note: str = "") -> MisstepError:
        return self._error(self.describe(failure) + note)

    def describe(self, event: str) -> str:
        return f"{self._subject} at {self._url} {printable(self._without_key(event), 400)}"

    def _without_key(self, text: str, shortest: int = 1) -> str:
        if len(key := self._key()) < shortest:
            return text
        escaped = json.dumps(key)[1:-1]
        for spelling in (key, escaped, escaped.replace("/", "\\/")):
            text = text.replace(spelling, "[key]")
        return text

    def _once(self, path: str, body: object) -> HttpResponse:
        headers = {"Authorization": f"Bearer {key}"} if (key := self._key()) else {}
        method, content = "GET", None
        if body is not None:
            method, content = "POST", json.dumps(body, ensure_ascii=False).encode(errors="replace")
            headers["Content-Type"] = "application/json"
        deadline, received = time.monotonic() + self._timeout, bytearray()
        url = self._url.copy_with(path=path)
        with self._client.stream(method, url, content=content, headers=headers) as stream:
            for chunk in stream.iter_bytes():
                received += chunk
                # httpx times each read, so a server that trickles would never time out.
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(received) > _MAX_BYTES:
                    raise self.error(f"gave a reply of more than {_MAX_BYTES >> 20} MB")
        text = self._without_key(received.decode("utf-8-sig", errors="replace"), _MIN_SECRET_CHARS)
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            data = None
        asked = _asked_wait(stream.headers.get("Retry-After", ""))
        return HttpResponse(stream.status_code, text, data, asked)

    def _unreachable(self, error: httpx.HTTPError) -> str:
        kind = type(error).__name__
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return (
                f"timed out after {self._timeout:g} s ({kind}); raise timeout, or lower concurrency"
            )
        return f"could not be reached: {kind}: {error}"

    def _key(self) -> str:
        key = os.environ.get(self._key_variable, "").strip() if self._key_variable else ""
        if not (key.isascii() and key.isprintable()):
            raise self._error(
                f"{self._key_variable} holds a character that cannot be sent in a header"
            )
        return key


def _asked_wait(header: str) -> float | None:
    """`Retry-After`, which is a number of seconds or a date."""
    try:
        date = parsedate_tz(header)
        seconds = float(header) if date is None else mktime_tz(date) - time.time()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds >= 0 else None


def fan_out(
    work: Callable[[_Item], _Result], items: Sequence[_Item], width: int
) -> Generator[tuple[int, _Result], None, None]:
    """Each item's index and result, as they arrive from `width` threads.

    After a failure nothing more is sent, but the requests in flight are paid for, so their results
    are given before it is raised. The threads are daemons, unlike an executor's, so that an
    interrupt need not wait for the server.
    """
    waiting, ended = deque(enumerate(items)), threading.Event()
    arrivals: queue.SimpleQueue[tuple[int, _Result] | None] = queue.SimpleQueue()
    failures: list[BaseException] = []

    def serve() -> None:
        _ended.set(ended)
        try:
            while not ended.is_set():
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                arrivals.put((index, work(item)))
        except BaseException as error:
            failures.append(error)
            ended.set()
        finally:
            arrivals.put(None)

    threads = min(width, len(items))
    try:
        for _ in range(threads):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(threads):
            yield from iter(arrivals.get, None)
    finally:
        ended.set()
    if failures:
        raise failures[0]
