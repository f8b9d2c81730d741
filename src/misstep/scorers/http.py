"""`http://HOST:PORT`: the scorer of a `misstep serve`."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from pydantic import Field

from misstep.core import (
    BaseScorer,
    Meaning,
    ScorerError,
    ScorerInfo,
    Trace,
    Verdict,
    on_trace,
    score_traces,
)
from misstep.data.stored import row_of_trace, step_from_json
from misstep.models import HttpResponse, Transport, fan_out, is_settled, server_url
from misstep.scorers.config import BuildContext, ScorerConfig
from misstep.scorers.loaded import LoadedScorer

KEY_VARIABLE = "MISSTEP_API_KEY"
_MAX_TRACES, _MAX_CHARS = 32, 500_000
_TOO_LARGE, _BUSY = 413, 429
_MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError)


class Served(BaseScorer):
    """A client that sends traces to a Misstep server, and gives that server's verdicts."""

    def __init__(self, config: "HttpConfig") -> None:
        url = server_url(config.url, KEY_VARIABLE)
        self._root = url.path.rstrip("/").removesuffix("/v1/score").removesuffix("/v1")
        self._width, self._timeout, self._max_traces = (
            config.concurrency,
            config.timeout,
            _MAX_TRACES,
        )
        self._server = Transport(
            url,
            subject="the scorer",
            error=ScorerError,
            key_variable=KEY_VARIABLE,
            concurrency=config.concurrency,
            retries=config.retries,
            timeout=config.timeout,
        )
        about = self._data(self._ask("/v1/scorer"))
        try:
            self._name, (low, high) = about["scorer"], about["range"]
            self.info = ScorerInfo(
                f"{self._name} at {url}",
                meaning=Meaning(about["meaning"]),
                range=(-math.inf if low is None else low, math.inf if high is None else high),
                sees_later_steps=about["sees_later_steps"],
                reads_references=about["reads_references"],
            )
            self.settings = {key: about[key] for key in ("aggregate", "weights", "threshold")}
            """The server's settings, which hold here too unless others are given."""
        except _MALFORMED:
            raise self._server.error("is no `misstep serve`") from None

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        requests = list(_requests([trace for trace in traces if trace.steps], self._max_traces))
        parts = dict(fan_out(self._score, requests, self._width))
        given = (verdicts for number in sorted(parts) for verdicts in parts[number])
        return [next(given) if trace.steps else [] for trace in traces]

    def _score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        response = self._ask("/v1/score", {"traces": list(map(row_of_trace, traces))})
        if response.status == _TOO_LARGE and (half := len(traces) // 2):
            self._max_traces = min(self._max_traces, half)
            return self._score(traces[:half]) + self._score(traces[half:])
        try:
            rows = self._data(response, on_trace(traces[0]) if len(traces) == 1 else "")["results"]
            return [self._verdicts(*pair) for pair in zip(traces, rows, strict=True)]
        except _MALFORMED:
            raise self._server.error("gave a reply that holds no scored rows") from None

    def _verdicts(self, trace: Trace, row: Any) -> list[Verdict]:
        if "error" in row:
            raise self._server.error(f"failed{on_trace(trace)}: {row['error'].partition(': ')[2]}")
        if (name := row["scored_by"]["scorer"]) != self._name:
            raise self._server.error(f"now serves {name}, and no longer {self._name}")
        verdicts = list(map(_verdict, row["steps"]))
        # A reason that only restates the server's threshold would be false under another.
        bare = [replace(verdict, reason="") for verdict in verdicts]
        cut = row["scored_by"]["threshold"]
        [stock] = score_traces([trace], _Given(self.info, bare), threshold=cut)
        return [
            without if verdict.reason == step.reason else verdict
            for verdict, without, step in zip(verdicts, bare, stock.steps, strict=True)
        ]

    def _ask(self, path: str, body: object = None) -> HttpResponse:
        """The server's response. A full queue is waited out, and costs no retry."""
        deadline = time.monotonic() + self._timeout
        while True:
            response = self._server.send(self._root + path, body, _is_answer)
            if response.status != _BUSY:
                return response
            wait = max(response.asked_wait or 0.0, 0.1) * random.uniform(1, 1.5)
            if time.monotonic() + wait > deadline:
                raise self._server.error(
                    f"had no room in its queue for {self._timeout:g} s; raise timeout"
                )
            time.sleep(wait)

    def _data(self, response: HttpResponse, where: str = "") -> Any:
        if not response.ok or response.data is None:
            raise self._server.error(self._server.complaint(response), where and f",{where}")
        return response.data


@dataclass(frozen=True, slots=True)
class _Given:
    info: ScorerInfo
    verdicts: list[Verdict]

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        return [self.verdicts]


def _is_answer(response: HttpResponse) -> bool:
    return response.status == _BUSY or is_settled(response)


def _requests(traces: Sequence[Trace], max_traces: int) -> Iterator[list[Trace]]:
    batch, chars = list[Trace](), 0
    for trace in traces:
        own = len(repr(trace))
        if batch and (len(batch) == max_traces or chars + own > _MAX_CHARS):
            yield batch
            batch, chars = [], 0
        batch.append(trace)
        chars += own
    if batch:
        yield batch


def _verdict(written: Any) -> Verdict:
    step = step_from_json(written)
    return Verdict(**{field.name: getattr(step, field.name) for field in fields(Verdict)})


class HttpConfig(ScorerConfig):
    """`http://HOST:PORT`."""

    url: str = Field(min_length=1)
    """The server's address. Its key, if it has one, is read from `MISSTEP_API_KEY`."""
    concurrency: int = Field(default=8, gt=0, le=256)
    """The most requests that are under way at once."""
    retries: int = Field(default=5, ge=0, le=20)
    """How often a request that failed is sent again."""
    timeout: float = Field(default=600, gt=0, le=86_400)
    """The seconds to wait for a response, or for room in the server's queue."""

    def build(self, context: BuildContext) -> LoadedScorer:
        served = Served(self)
        return LoadedScorer.of(served).with_settings(**served.settings)
