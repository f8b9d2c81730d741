"""A vLLM server in place of a local model: token ids go to `/pooling`, and the head runs there."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from misstep.core import ScorerError, unit_score
from misstep.models.prm.declaration import Declaration
from misstep.models.prm.layouts import Encoded
from misstep.models.remote.transport import Transport, fan_out, server_url

KEY_VARIABLE = "VLLM_API_KEY"
_BATCH_TOKENS = 16_384
_BATCH_INPUTS = 16


def pooling_url(text: str) -> httpx.URL:
    """The endpoint, from a server's address with or without `/v1` or `/pooling`."""
    url = server_url(text, KEY_VARIABLE)
    root = url.path.rstrip("/").removesuffix("/pooling").removesuffix("/v1")
    return url.copy_with(path=f"{root}/pooling")


class ServedModel:
    """A reward model that a vLLM server runs."""

    def __init__(
        self,
        url: str,
        model: str,
        declaration: Declaration,
        *,
        outputs: int,
        pooled: bool,
        batch_tokens: int | None,
        concurrency: int,
        retries: int,
        timeout: float,
    ) -> None:
        self._url, self._declaration = pooling_url(url), declaration
        self._outputs, self._pooled = outputs, pooled
        self._body: dict[str, object] = {
            "model": model,
            "task": "classify" if pooled else "token_classify",
        }
        if declaration.readout in ("sigmoid", "raw"):
            # Servers differ on whether one output gets a sigmoid, so ask for the logit.
            self._body["use_activation"] = False
        self._batch_tokens = batch_tokens or _BATCH_TOKENS
        self._concurrency = concurrency
        self._transport = Transport(
            self._url,
            subject="the prm server",
            error=ScorerError,
            key_variable=KEY_VARIABLE,
            concurrency=concurrency,
            retries=retries,
            timeout=timeout,
        )
        self._error = self._transport.error

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        distinct = list(dict.fromkeys(inputs))
        batches = list(self._batches(distinct))
        responses = [
            response for _, response in sorted(fan_out(self._ask, batches, self._concurrency))
        ]
        found = dict(
            zip(distinct, (scores for response in responses for scores in response), strict=True)
        )
        return [found[one] for one in inputs]

    def _batches(self, inputs: Sequence[Encoded]) -> Iterator[list[Encoded]]:
        batch: list[Encoded] = []
        for one in inputs:
            tokens = sum(len(other.ids) for other in [*batch, one])
            if batch and (tokens > self._batch_tokens or len(batch) == _BATCH_INPUTS):
                yield batch
                batch = []
            batch.append(one)
        if batch:
            yield batch

    def _ask(self, batch: Sequence[Encoded]) -> list[list[float]]:
        body = self._body | {"input": [one.ids for one in batch]}
        response = self._transport.send(self._url.path, body)
        if not response.ok:
            raise self._error(self._transport.complaint(response))
        try:
            items = response.data["data"]
            by_index = {item["index"]: item["data"] for item in items}
        except (KeyError, TypeError):
            raise self._error("gave a reply that is not a pooling result") from None
        if len(items) != len(batch) or by_index.keys() != set(range(len(batch))):
            raise self._error(f"gave {len(by_index)} results for {len(batch)} inputs")
        return [
            [self._score(row) for row in self._step_rows(one, self._rows(by_index[index]))]
            for index, one in enumerate(batch)
        ]

    def _rows(self, data: Any) -> list[list[float]]:
        """One row of outputs a position. Very short input can come back flattened."""
        width = self._outputs
        rows = data if isinstance(data, list) else [data]
        if not any(isinstance(row, list) for row in rows):
            rows = [rows[start : start + width] for start in range(0, len(rows), width)]
        for row in rows:
            if not isinstance(row, list) or len(row) != width:
                raise self._error(f"did not give {width} outputs a position; is it this model?")
            if not all(type(value) in (int, float) and abs(value) < 1e308 for value in row):
                raise self._error("gave an output that is not a finite number")
        return rows

    def _step_rows(self, one: Encoded, rows: list[list[float]]) -> list[list[float]]:
        """The row of each step. A server gives one for the input, each token, or each tag."""
        if self._pooled:
            places = list(one.positions)
        elif len(rows) == len(one.ids):
            places = list(range(len(rows)))
        else:
            # A step's text can hold an ordinary token that serves as the tag; its row is skipped.
            tags = {one.ids[position] for position in one.positions}
            places = [i for i, token in enumerate(one.ids) if token in tags]
        if len(rows) != len(places):
            raise self._error(
                f"gave {len(rows)} scores for {len(one.positions)} steps in {len(one.ids)} tokens"
            )
        at = dict(zip(places, rows, strict=True))
        return [at[position] for position in one.positions]

    def _score(self, row: list[float]) -> float:
        if self._declaration.readout == "raw":
            return float(row[0])
        if self._declaration.readout == "sigmoid":
            return unit_score(row[0], (-math.inf, math.inf))
        if not (all(0 <= value <= 1 for value in row) and abs(sum(row) - 1) < 0.02):
            raise self._error("gave outputs that are not probabilities; turn its softmax on")
        return float(row[self._declaration.good_class])
