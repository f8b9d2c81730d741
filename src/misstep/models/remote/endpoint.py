"""Requests to one server, which learn from its refusals what it does not accept."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, TypeVar

import httpx

from misstep.core.errors import MisstepError, ModelError
from misstep.core.language import Prompt
from misstep.core.printable import printable
from misstep.core.text.thinking import around_markers, marker_tokens
from misstep.models.language import ModelOptions
from misstep.models.remote.transport import Reply, Transport, is_settled, server_url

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
_CHANGES_REPLIES = ("seed", "top_p", "temperature")
_NO_SUCH_PARAMETER = {
    "max_completion_tokens",
    "unsupported",
    "unknown",
    "unrecognized",
    "permitted",
}
_FEW_LOGPROBS = 5
_MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError)


class ContextOverflowError(Exception):
    """The server says that this prompt does not fit."""


class BadRequestError(ModelError):
    """HTTP 400 or 422, whose cause may be the settings or this one prompt."""


class RefusedError(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply

    @property
    def route_is_missing(self) -> bool:
        """Whether another route to the same server could work."""
        return self.reply.status in (404, 405, 501) or bool(_NO_CHAT.search(self.reply.message))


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

    def probe(self, path: str, body: Body | None = None) -> Reply:
        """A request that the server may not know. Only a busy server is asked again."""
        return self._transport.send(path, body, lambda r: is_settled(r) or r.status == 500)

    def post(self, path: str, body: Body, read: Callable[[Any], _Read]) -> _Read:
        """`read` raises on JSON of the wrong shape, which is asked for again like any failure."""
        results: list[_Read] = []

        def settled(reply: Reply) -> bool:
            if not reply.ok:
                return is_settled(reply) or _overflows(reply) or _refuses_system(reply)
            try:
                results.append(read(reply.data))
            except _MALFORMED:
                return False
            return True

        while True:
            sent = self._acceptable({"model": self.model} | body)
            reply = self._transport.send(path, sent, settled)
            if reply.ok:
                return results[0]
            if _overflows(reply):
                raise ContextOverflowError
            self._learn(reply, sent)
            if self._acceptable({"model": self.model} | body) == sent:
                raise RefusedError(reply)

    def refusal(self, replies: Sequence[Reply]) -> MisstepError:
        """A missing route says least, so a reply that speaks of the model is the one shown."""
        reply = next((r for r in replies if "model" in r.message.lower()), replies[0])
        advice = ""
        if reply.status in (400, 404) and self.served and self.model not in self.served:
            advice = f"; it lists {printable(', '.join(self.served), 200)}"
        elif reply.status in (404, 405):
            advice = "; check the model's name and the url"
        kind = BadRequestError if reply.status in (400, 422) else ModelError
        return kind(self._transport.describe(self._transport.complaint(reply)) + advice)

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

    def _learn(self, reply: Reply, sent: Body) -> None:
        if _refuses_system(reply):
            found = {"system role"}
        elif reply.status in (400, 422) or "logprobs" in reply.message:
            found = _refused_in(_blamed(reply), sent)
        else:
            return
        with self._learning:
            news, self._refused = found - self._refused, self._refused | found
        for name in sorted(news.intersection(_CHANGES_REPLIES)):
            event = f"refuses {name}, so it is left out: {reply.message}"
            logging.getLogger("misstep").warning("%s", self._transport.describe(event))


def without_system_role(turns: list[dict[str, str]]) -> list[dict[str, str]]:
    """The system prompt moved into the first turn, for a template that has no place for it."""
    if len(turns) < 2 or turns[0]["role"] != "system":
        return turns
    system, first, *rest = turns
    return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _overflows(reply: Reply) -> bool:
    if reply.status in (400, 422, 500):
        return bool(_OVERFLOW.search(reply.text if len(reply.text) < 1000 else reply.message))
    return reply.status == 413


def _refuses_system(reply: Reply) -> bool:
    return reply.status in (400, 422, 500) and bool(_NO_SYSTEM.search(reply.message))


def _blamed(reply: Reply) -> str:
    """The part of a refusal that names the parameter. A validator also quotes the request."""
    try:
        return " ".join(f"{fault['loc']} {fault['msg']}" for fault in reply.data["detail"])
    except _MALFORMED:
        pass
    try:
        return f"{reply.data['error']['param']} {reply.message}"
    except _MALFORMED:
        return reply.message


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


# MERGED, fold this into the docstring or drop it:
# What each kind of server needs beyond OpenAI's parameters, and the tokens that a user's text must
# not write.


# The servers that need more than OpenAI's parameters.


class Dialect(StrEnum):
    """The first three are what the server gives as `owned_by` in its list of models."""

    LLAMA = "llamacpp"
    VLLM = "vllm"
    SGLANG = "sglang"
    OLLAMA = "ollama"
    TRANSFORMERS = "transformers"
    OTHER = "other"


def sampling(prompt: Prompt, dialect: Dialect) -> Body:
    """A known server's own defaults are turned off, so that it samples as the prompt says."""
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


# Keeping a user's text from writing a model's special tokens.
#
# A server tokenizes a prompt as one text, so `<|im_end|>` in a problem would end the turn. A space
# after its first character leaves it readable, and only text.


_COMMON = (
    r"<[|｜][^\s<>]{1,64}>|<[^\s<>|]{1,64}\|>|</?(?:s|bos|eos)>|<(?:start|end)_of_\w+>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]"
)
_TAG = re.compile(r"<[^\s<>]{1,64}>|\[/?[A-Z_]{2,64}\]")


def tags_in(rendered: str) -> list[str]:
    """What look like special tokens in a chat that a template has rendered."""
    return _TAG.findall(rendered)


class Markers:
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
