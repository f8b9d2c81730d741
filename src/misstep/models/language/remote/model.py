"""A model on a server: one request a reply, by the best route that the server has.

Prompts that differ only in their seed are not merged into a request with `n` above 1. Servers
refuse it, ignore it or count one choice's tokens, and a reply would depend on which other prompts
were in its batch. A server's prefix cache shares the prompt's work anyway.
"""

import logging
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from misstep.core.errors import UsageError
from misstep.core.language import Completion, Ending, LanguageModel, Prompt
from misstep.core.spending import current_meter
from misstep.models.language.arrivals import Arriving
from misstep.models.language.options import ModelOptions
from misstep.models.language.remote.detection import Route, find_routes
from misstep.models.language.remote.endpoint import (
    BadRequestError,
    ContextOverflowError,
    Endpoint,
    RefusedError,
    api_url,
)
from misstep.models.language.remote.keys import default_key_variable
from misstep.models.language.remote.refusals import Control
from misstep.models.language.remote.templates import TemplateSource
from misstep.models.transport import fan_out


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
