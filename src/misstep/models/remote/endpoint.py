"""Requests to one language-model server, in its dialect and without what it has refused."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, TypeVar

import httpx

from misstep.core import MisstepError, ModelError, Prompt, printable
from misstep.core.text import around_markers, marker_tokens
from misstep.models.language import ModelOptions
from misstep.models.remote.transport import HttpResponse, Transport, is_settled, server_url

Body = dict[str, Any]
_Read = TypeVar("_Read")

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum (model|input|prompt) length"
    r"|(prompt|input) is too long|model takes at most|max_model_len|input token count"
    r"|`inputs` tokens \+|longer than the model",
    re.IGNORECASE,
)
_NO_CHAT = re.compile(r"chat[ _]template|not a chat model|is a chat model", re.IGNORECASE)
_NO_SYSTEM = re.compile(r"system\W{1,2}(role|message|with this model)|developer instr", re.I)
_OPTIONAL = (
    *("generation_config", "add_special_tokens", "top_k", "min_p"),
    *("top_logprobs", "logprobs", "seed", "stop", "top_p", "temperature"),
)
_CHANGES_COMPLETIONS = ("seed", "top_p", "temperature")
_NO_SUCH_PARAMETER = {
    "max_completion_tokens",
    "unsupported",
    "unknown",
    "unrecognized",
    "permitted",
}
_FEW_LOGPROBS = 5
_MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError)
_COMMON = (
    r"<[|｜][^\s<>]{1,64}>|<[^\s<>|]{1,64}\|>|</?(?:s|bos|eos)>|<(?:start|end)_of_\w+>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]"
)
_TAG = re.compile(r"<[^\s<>]{1,64}>|\[/?[A-Z_]{2,64}\]")


class ContextOverflowError(Exception):
    """The server says that this prompt does not fit."""


class BadRequestError(ModelError):
    """HTTP 400 or 422, whose cause may be the settings or this one prompt."""


class RefusedError(Exception):
    """The server refuses the request, and leaving out parameters does not help."""

    def __init__(self, response: HttpResponse) -> None:
        self.response = response

    @property
    def route_is_missing(self) -> bool:
        """Whether another route to the same server could work."""
        return self.response.status in (404, 405, 501) or bool(
            _NO_CHAT.search(self.response.message)
        )


def api_url(text: str, key_variable: str | None = None) -> httpx.URL:
    """What `/chat/completions` goes after, from an address with or without that or `/v1`."""
    url = server_url(text, key_variable)
    path = url.path.rstrip("/")
    if path.endswith("/completions"):
        path = path.removesuffix("/completions").removesuffix("/chat")
    elif not re.search(r"/v\d", path):
        path += "/v1"
    return url.copy_with(path=path)


class Endpoint:
    """One model on one server. It learns from refusals what the server does not accept."""

    def __init__(
        self, model: str, url: httpx.URL, key_variable: str | None, options: ModelOptions
    ) -> None:
        self.model = model
        self.api = url.path.rstrip("/")
        self.root = self.api.removesuffix("/v1")
        self.served: list[str] = []
        """The models that the server lists."""
        self._transport = Transport(
            url,
            subject=f"model {model}: the server",
            error=ModelError,
            key_variable=key_variable,
            concurrency=options.concurrency,
            retries=options.retries,
            timeout=options.timeout,
        )
        self._refused: set[str] = set()
        self._learning = threading.Lock()

    def probe(self, path: str, body: Body | None = None) -> HttpResponse:
        """A request that the server may not know. Only a busy server is asked again."""
        return self._transport.send(path, body, lambda r: is_settled(r) or r.status == 500)

    def post(self, path: str, body: Body, read: Callable[[Any], _Read]) -> _Read:
        """What `read` makes of the response. JSON on which it raises is asked for again."""
        results: list[_Read] = []

        def settled(response: HttpResponse) -> bool:
            if not response.ok:
                return is_settled(response) or _overflows(response) or _refuses_system(response)
            try:
                results.append(read(response.data))
            except _MALFORMED:
                return False
            return True

        while True:
            sent = self._acceptable({"model": self.model} | body)
            response = self._transport.send(path, sent, settled)
            if response.ok:
                return results[0]
            if _overflows(response):
                raise ContextOverflowError
            self._learn(response, sent)
            if self._acceptable({"model": self.model} | body) == sent:
                raise RefusedError(response)

    def refusal(self, responses: Sequence[HttpResponse]) -> MisstepError:
        """The error for failed routes. It shows a response that speaks of the model, if any."""
        response = next((r for r in responses if "model" in r.message.lower()), responses[0])
        advice = ""
        if response.status in (400, 404) and self.served and self.model not in self.served:
            advice = f"; it lists {printable(', '.join(self.served), 200)}"
        elif response.status in (404, 405):
            advice = "; check the model's name and the url"
        kind = BadRequestError if response.status in (400, 422) else ModelError
        return kind(self._transport.describe(self._transport.complaint(response)) + advice)

    def _acceptable(self, body: Body) -> Body:
        refused = self._refused
        body = {name: value for name, value in body.items() if name not in refused}
        if "logprobs" in refused:
            body.pop("top_logprobs", None)
        if "many logprobs" in refused:
            for name in ("logprobs", "top_logprobs"):
                if type(body.get(name)) is int:
                    body[name] = min(body[name], _FEW_LOGPROBS)
        if "old limit" in refused and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if "system role" in refused and "messages" in body:
            body["messages"] = without_system_role(body["messages"])
        return body

    def _learn(self, response: HttpResponse, sent: Body) -> None:
        if _refuses_system(response):
            found = {"system role"}
        elif response.status in (400, 422) or "logprobs" in response.message:
            found = _refused_in(_blamed(response), sent)
        else:
            return
        with self._learning:
            news, self._refused = found - self._refused, self._refused | found
        for name in sorted(news.intersection(_CHANGES_COMPLETIONS)):
            event = f"refuses {name}, so it is left out: {response.message}"
            logging.getLogger("misstep").warning("%s", self._transport.describe(event))


def without_system_role(turns: list[dict[str, str]]) -> list[dict[str, str]]:
    """The system prompt moved into the first turn, for a template that has no place for it."""
    if len(turns) < 2 or turns[0]["role"] != "system":
        return turns
    system, first, *rest = turns
    return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _overflows(response: HttpResponse) -> bool:
    if response.status in (400, 422, 500):
        return bool(
            _OVERFLOW.search(response.text if len(response.text) < 1000 else response.message)
        )
    return response.status == 413


def _refuses_system(response: HttpResponse) -> bool:
    return response.status in (400, 422, 500) and bool(_NO_SYSTEM.search(response.message))


def _blamed(response: HttpResponse) -> str:
    """The part of a refusal that names the parameter. A validator also quotes the request."""
    try:
        return " ".join(f"{fault['loc']} {fault['msg']}" for fault in response.data["detail"])
    except _MALFORMED:
        pass
    try:
        return f"{response.data['error']['param']} {response.message}"
    except _MALFORMED:
        return response.message


def _refused_in(message: str, sent: Body) -> set[str]:
    words = set(re.findall(r"\w+", message.lower()))
    found = {name for name in _OPTIONAL if name in words and name in sent}
    if "max_tokens" in words and words & _NO_SUCH_PARAMETER:
        found.add("old limit")
    if {"temperature", "top_p"} <= found:
        found.remove("temperature")  # some take one or the other
    if found & {"logprobs", "top_logprobs"}:
        found -= {"logprobs", "top_logprobs"}
        asked = sent.get("top_logprobs") or sent.get("logprobs") or 0
        found.add("many logprobs" if asked > _FEW_LOGPROBS else "logprobs")
    return found


class Dialect(StrEnum):
    """A kind of server. The first three are its `owned_by` in the list of models."""

    LLAMA = "llamacpp"
    VLLM = "vllm"
    SGLANG = "sglang"
    OLLAMA = "ollama"
    TRANSFORMERS = "transformers"
    OTHER = "other"


def sampling(prompt: Prompt, dialect: Dialect) -> Body:
    """The sampling parameters for a request, with a known server's own defaults turned off."""
    body: Body = {
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,
        "seed": prompt.seed,
    }
    if prompt.stop:
        body["stop"] = list(prompt.stop)
    if prompt.top_p < 1 or dialect is not Dialect.OTHER:
        body["top_p"] = prompt.top_p
    if dialect is Dialect.LLAMA:
        body |= {"top_k": 0, "min_p": 0.0}
    elif dialect in (Dialect.VLLM, Dialect.SGLANG):
        body["top_k"] = -1
    elif dialect is Dialect.TRANSFORMERS and prompt.temperature > 0:
        # Without this it is greedy at any temperature.
        body["generation_config"] = json.dumps({"do_sample": True, "top_k": 0})
    return body


def tags_in(rendered: str) -> list[str]:
    """What look like special tokens in a chat that a template has rendered."""
    return _TAG.findall(rendered)


class Markers:
    """Keeps a user's text from writing a model's special tokens.

    A server tokenizes a prompt as one text, so `<|im_end|>` in a problem would end the turn. A
    space after its first character leaves it readable, and only text.
    """

    def __init__(self, special: Iterable[str] = ()) -> None:
        """The common families' markers, and the `special` ones known for this model."""
        known = {one for one in special if len(one.strip()) > 1}
        self.of_thinking = marker_tokens(known)
        """The tokens that the model may write, and be given back in a prefill."""
        known -= self.of_thinking
        # A lookahead, so that markers which overlap are each broken.
        self._start = re.compile(f"(?={'|'.join([_COMMON, *map(re.escape, known)])}).", re.DOTALL)

    def defused(self, text: str) -> str:
        return self._start.sub(r"\g<0> ", text)

    def prefill(self, prompt: Prompt) -> str:
        return around_markers(prompt.prefill, self.of_thinking, self.defused)

    def turns(self, prompt: Prompt) -> list[dict[str, str]]:
        return [{"role": turn.role, "content": self.defused(turn.text)} for turn in prompt.messages]
