"""A model on a server: one request a reply, by the best route that the server has.

Prompts that differ only in their seed are not merged into a request with `n` above 1. Servers
refuse it, ignore it or count one choice's tokens, and a reply would depend on which other prompts
were in its batch. A server's prefix cache shares the prompt's work anyway.
"""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import MisstepError, UsageError
from misstep.core.language import Completion, Ending, LanguageModel, Prompt
from misstep.core.trace import Message
from misstep.models.language.arrivals import Arriving
from misstep.models.language.options import ModelOptions
from misstep.models.remote.endpoint import (
    BadRequestError,
    ContextOverflowError,
    Endpoint,
    RefusedError,
    api_url,
)
from misstep.models.remote.routes import Route, find_routes
from misstep.models.remote.templates import TemplateSource
from misstep.models.remote.transport import fan_out

# Telling a server that rejects one prompt from one that rejects them all.
#
# Both answer HTTP 400, in words that differ by server. So the request is sent again with a harmless
# text. If that is answered, the fault lay in the text, and only that prompt fails.


_HARMLESS = Message("user", "Reply with the word OK.")


class Control:
    """At most one such request for a batch of prompts. Threads share it."""

    def __init__(self, complete: Callable[[Prompt], Completion], *, has_answered: bool) -> None:
        self._complete, self._has_answered = complete, has_answered
        self._lock = threading.Lock()
        self._failure: MisstepError | None = None
        self.cost = Cost()

    def check(self, refused: Prompt) -> None:
        """Raises if the server does not answer a harmless prompt with the same settings."""
        # Until something is answered, the fault may lie in the turns that all prompts start with.
        shared = () if self._has_answered else refused.messages[:-1]
        with self._lock:
            if self._failure is None and not self.cost.calls:
                try:
                    reply = self._complete(
                        replace(refused, messages=(*shared, _HARMLESS), prefill="")
                    )
                    self.cost = Cost(1, reply.prompt_tokens, reply.tokens)
                except MisstepError as error:
                    self._failure = error
        if self._failure is not None:
            raise self._failure


# Which key a language model's server gets when the user names none.


_KEY_VARIABLE, _ADDRESS_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
_OPENAI = ("https", "api.openai.com", None)


def default_key_variable(url: httpx.URL) -> str | None:
    """`OPENAI_API_KEY` if `url`, from `api_url`, is OpenAI's or is `OPENAI_BASE_URL`."""
    if _origin(url) == _OPENAI:
        return _KEY_VARIABLE
    try:
        base = api_url(os.environ.get(_ADDRESS_VARIABLE, "").strip())
    except UsageError:  # the variable is other programs' too, so a bad one stops no run
        return None
    # The path counts, since a gateway tells its accounts and providers apart by it.
    return _KEY_VARIABLE if (_origin(url), url.path) == (_origin(base), base.path) else None


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    """httpx gives None for a scheme's usual port."""
    return url.scheme, url.host, url.port


# A model on a server: one request a reply, by the best route that the server has.


def open_remote(name: str, options: ModelOptions, folder: Path) -> tuple[LanguageModel, object]:
    """The model, and what decides its replies. Nothing is sent before the first call."""
    named = options.key_env
    # Someone may give the key itself here, so only what looks like a name is ever shown.
    if named is not None and not (re.fullmatch(r"[A-Z_][A-Z0-9_]*", named) or os.getenv(named)):
        raise UsageError(f"model {name}: key_env must name an environment variable that is set")
    if options.api == "chat" and options.tokenizer is not None:
        raise UsageError(f"model {name}: tokenizer is for raw completions, not api=chat")
    url = api_url(options.url or "", named)
    variable = named or default_key_variable(url)
    source = TemplateSource(name, options.tokenizer, folder)
    identity = {"url": str(url), "model": name, "api": options.api, "template": source.identity}
    return RemoteModel(Endpoint(name, url, variable, options), source, options), identity


class RemoteModel(Arriving):
    def __init__(self, endpoint: Endpoint, source: TemplateSource, options: ModelOptions) -> None:
        self._endpoint, self._source, self._options = endpoint, source, options
        self._routes: list[Route] = []
        self._finding = threading.Lock()
        self._has_answered = self._has_warned = False

    @property
    def batch_size(self) -> int:
        return self._options.concurrency

    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        variable = self._options.key_env
        if variable is not None and not os.environ.get(variable, "").strip():
            raise UsageError(f"model {self._endpoint.model}: key_env: {variable} is not set")
        with self._finding:
            if prompts and not self._routes:
                self._routes = find_routes(self._endpoint, self._source, self._options.api)
        control, meter = Control(self._complete, has_answered=self._has_answered), current_meter()
        answer = partial(self._answer, control)
        try:
            for index, completion in fan_out(answer, prompts, self._options.concurrency):
                if completion.refusal and not self._has_warned:
                    self._has_warned = True
                    logging.getLogger("misstep").warning(
                        "Only refused prompts fail, and the run goes on: %s", completion.refusal
                    )
                yield index, completion
        finally:
            meter.spent += control.cost

    def _answer(self, control: Control, prompt: Prompt) -> Completion:
        try:
            return self._complete(prompt)
        except BadRequestError as error:
            control.check(prompt)
            return Completion(text="", ending=Ending.REFUSED, tokens=0, refusal=str(error))

    def _complete(self, prompt: Prompt) -> Completion:
        refusals = []
        for route in self._routes:
            try:
                completion = route(prompt)
            except ContextOverflowError:
                return Completion(text="", ending=Ending.OVERFLOW, tokens=0)
            except RefusedError as refusal:
                refusals.append(refusal.reply)
                if not refusal.route_is_missing:
                    raise self._endpoint.refusal([refusal.reply]) from None
            else:
                self._routes, self._has_answered = [route], True
                return completion if prompt.top_tokens else replace(completion, top_tokens=None)
        raise self._endpoint.refusal(refusals)
