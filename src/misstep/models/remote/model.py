"""A model on a server, which gets one request for each completion, by its best route.

Prompts that differ only in their seed are not merged into a request with `n` above 1. Servers
refuse it, ignore it or count one choice's tokens, and a completion would depend on which other
prompts were in its batch. A server's prefix cache shares the prompt's work anyway.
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

from misstep.core import (
    Completion,
    Cost,
    Ending,
    LanguageModel,
    Message,
    MisstepError,
    Prompt,
    UsageError,
    current_meter,
    likely_tokens,
)
from misstep.core.text import opening_of, with_opening
from misstep.models.language import Arriving, ModelOptions
from misstep.models.remote import completions
from misstep.models.remote.completions import ParsedChoice, read_choice, stopped
from misstep.models.remote.endpoint import (
    BadRequestError,
    Body,
    ContextOverflowError,
    Dialect,
    Endpoint,
    Markers,
    RefusedError,
    api_url,
    sampling,
    tags_in,
)
from misstep.models.remote.templates import TemplateSource
from misstep.models.remote.transport import fan_out

GO_ON = (
    "Your reply above is not finished. Go on from exactly where it stops. "
    "Write only what comes next: repeat none of it, and add no preamble."
)
_CONTINUING: dict[Dialect, Body] = {
    Dialect.LLAMA: {},
    Dialect.VLLM: {"continue_final_message": True, "add_generation_prompt": False},
    Dialect.SGLANG: {"continue_final_message": True},
}
_UNFINISHED = (Ending.STOP, Ending.LENGTH)
Route = Callable[[Prompt], Completion]
_RENDERERS = {
    Dialect.LLAMA: completions.render_by_llama,
    Dialect.VLLM: completions.render_by_vllm,
    Dialect.OLLAMA: completions.render_by_ollama,
}
_SAMPLE = [{"role": role, "content": "hello"} for role in ("user", "assistant", "user")]
_HARMLESS = Message("user", "Reply with the word OK.")
_KEY_VARIABLE, _ADDRESS_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
_OPENAI = ("https", "api.openai.com", None)


def open_remote(name: str, options: ModelOptions, folder: Path) -> tuple[LanguageModel, object]:
    """The model, and all that decides its completions. Nothing is sent before the first call."""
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
    """A `LanguageModel` on a server. It keeps to the first route that answers."""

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
        check, meter = (
            RefusalCheck(self._complete, has_answered=self._has_answered),
            current_meter(),
        )
        answer = partial(self._answer, check)
        try:
            for index, completion in fan_out(answer, prompts, self._options.concurrency):
                if completion.refusal and not self._has_warned:
                    self._has_warned = True
                    logging.getLogger("misstep").warning(
                        "Only refused prompts fail, and the run goes on: %s", completion.refusal
                    )
                yield index, completion
        finally:
            meter.spent += check.cost

    def _answer(self, check: "RefusalCheck", prompt: Prompt) -> Completion:
        try:
            return self._complete(prompt)
        except BadRequestError as error:
            check.confirm(prompt)
            return Completion(text="", ending=Ending.REFUSED, tokens=0, refusal=str(error))

    def _complete(self, prompt: Prompt) -> Completion:
        refusals = []
        for route in self._routes:
            try:
                completion = route(prompt)
            except ContextOverflowError:
                return Completion(text="", ending=Ending.OVERFLOW, tokens=0)
            except RefusedError as refusal:
                refusals.append(refusal.response)
                if not refusal.route_is_missing:
                    raise self._endpoint.refusal([refusal.response]) from None
            else:
                self._routes, self._has_answered = [route], True
                return completion if prompt.top_tokens else replace(completion, top_tokens=None)
        raise self._endpoint.refusal(refusals)


class RefusalCheck:
    """Tells a server that rejects one prompt from one that rejects them all.

    Both answer HTTP 400, in words that differ by server. So the request is sent again with a
    harmless text, at most once for a batch. If that is answered, the fault lay in the text, and
    only that prompt fails.
    """

    def __init__(self, complete: Callable[[Prompt], Completion], *, has_answered: bool) -> None:
        self._complete, self._has_answered = complete, has_answered
        self._lock = threading.Lock()
        self._failure: MisstepError | None = None
        self.cost = Cost()

    def confirm(self, refused: Prompt) -> None:
        """Raises if the server does not answer a harmless prompt with the same settings."""
        # Until something is answered, the fault may lie in the turns that all prompts start with.
        shared = () if self._has_answered else refused.messages[:-1]
        with self._lock:
            if self._failure is None and not self.cost.calls:
                try:
                    completion = self._complete(
                        replace(refused, messages=(*shared, _HARMLESS), prefill="")
                    )
                    self.cost = Cost(1, completion.prompt_tokens, completion.tokens)
                except MisstepError as error:
                    self._failure = error
        if self._failure is not None:
            raise self._failure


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
    """The scheme, host and port. httpx gives None for a scheme's usual port."""
    return url.scheme, url.host, url.port


def find_routes(endpoint: Endpoint, source: TemplateSource, api: str) -> list[Route]:
    """The routes to a completion that are worth trying on this server, best first."""
    dialect = _dialect(endpoint)
    render: completions.Render | None = None
    special: list[str] = []
    opening = ""
    if not source.given and dialect in _RENDERERS:
        render = partial(_RENDERERS[dialect], endpoint)
        if "hello" in (sample := _sample(render)):
            special, opening = tags_in(sample), opening_of(sample).rstrip()
        else:
            render = None
    by_server = render is not None
    # These two name a model by its hub id, and often run on this machine.
    template = source.template(downloaded=dialect in (Dialect.SGLANG, Dialect.TRANSFORMERS))
    if template is not None:
        render = render or template.render
        special += [*template.special, *tags_in(template.render(_SAMPLE))]
    markers = Markers(special)
    chat = ChatRoute(endpoint, dialect, markers, opening)
    if api == "chat":
        return [chat]
    if render is None:
        transcript = partial(completions.transcript_route, endpoint, dialect, markers)
        return [transcript] if api == "completions" else [chat, transcript]
    extra = {"add_special_tokens": False} if by_server and dialect is Dialect.VLLM else {}
    text = completions.Rendering(render, markers, _tokenizer_if_needed(endpoint, dialect, extra))
    routes: list[Route] = [partial(completions.openai_route, endpoint, dialect, text, extra)]
    if dialect is Dialect.LLAMA:
        routes.insert(0, partial(completions.llama_route, endpoint, text))
    elif dialect is Dialect.OLLAMA:
        routes = [partial(completions.ollama_route, endpoint, text)]
    routes = [partial(completions.after_chat, text, route) for route in routes]
    return routes if api == "completions" else [*routes, chat]


def _dialect(endpoint: Endpoint) -> Dialect:
    """Which kind of server this is, found by GET requests alone, which cost nothing."""
    listing = endpoint.probe(f"{endpoint.api}/models")
    try:
        owners = {str(model["id"]): model.get("owned_by") for model in listing.data["data"] or []}
    except (KeyError, TypeError):
        return Dialect.OTHER
    endpoint.served = list(owners)
    for dialect in (Dialect.LLAMA, Dialect.VLLM, Dialect.SGLANG):
        if dialect in owners.values():
            return dialect
    version = endpoint.probe(f"{endpoint.root}/api/version")
    if version.ok and isinstance(version.data, dict) and version.data.keys() == {"version"}:
        return Dialect.OLLAMA
    # Only `transformers serve` has this path, and it takes only POST.
    if version.status == 404 and endpoint.probe(f"{endpoint.root}/load_model").status == 405:
        return Dialect.TRANSFORMERS
    return Dialect.OTHER


def _tokenizer_if_needed(
    endpoint: Endpoint, dialect: Dialect, extra: Body
) -> completions.Tokenize | None:
    if dialect not in (Dialect.LLAMA, Dialect.VLLM):
        return None
    tokenize = partial(completions.tokenize_on, endpoint, dialect, extra)
    try:
        return tokenize if completions.splits_blank_lines(tokenize) else None
    except RefusedError:
        return None


def _sample(render: completions.Render) -> str:
    try:
        return render(_SAMPLE)
    except (RefusedError, ContextOverflowError):
        return ""


class ChatRoute:
    """Completions from `/v1/chat/completions`, where going on from a prefill is up to the server.

    llama-server, vLLM and SGLang can continue an assistant's turn. Any other server might start a
    new one without saying so, so its model is shown the prefill as its last turn and asked to go
    on.
    """

    def __init__(
        self, endpoint: Endpoint, dialect: Dialect, markers: Markers, opening: str
    ) -> None:
        """`opening` is the marker with which the server's template opens the thinking, if known."""
        self._opening = opening
        self._endpoint, self._dialect, self._markers = endpoint, dialect, markers
        self._continues = dialect in _CONTINUING
        self._reasons = False

    def __call__(self, prompt: Prompt) -> Completion:
        turns = self._markers.turns(prompt)
        prefill = self._markers.prefill(prompt)
        if not prefill.strip():
            return stopped(self._post(prompt, {"messages": turns}), prompt.stop)
        turns.append({"role": "assistant", "content": prefill})
        continued = self._continued(prompt, turns, prefill) if self._continues else None
        # A template that trims the prefill's blank line has the model write it again, and stop.
        if continued and (continued.text or continued.ending is Ending.END or not prompt.stop):
            return continued
        completion = self._asked_to_go_on(prompt, turns, prefill)
        if continued is None:  # only now is it clear that the text was not what it refused
            self._continues = False
        return _with_cost(completion, continued)

    def _continued(
        self, prompt: Prompt, turns: list[dict[str, str]], prefill: str
    ) -> Completion | None:
        try:
            completion = self._post(prompt, {"messages": turns} | _CONTINUING[self._dialect])
        except RefusedError as refusal:
            if refusal.response.status not in (400, 422):
                raise
            return None
        if self._dialect is Dialect.LLAMA:
            completion = _without_repeat(completion, prefill)
        return stopped(completion, prompt.stop)

    def _asked_to_go_on(
        self, prompt: Prompt, turns: list[dict[str, str]], prefill: str
    ) -> Completion:
        body = {"messages": [*turns, {"role": "user", "content": GO_ON}]}
        completion = self._post(prompt, body)
        said = completion.text.strip()
        if said and prompt.stop and _starts_over(prefill, said, prompt.stop):
            # A stop string came before anything new, so it gets room to write past the repeat.
            room = prompt.max_tokens + likely_tokens(prefill)
            again = self._post(replace(prompt, stop=(), max_tokens=room), body)
            completion = _with_cost(again, completion)
        return stopped(_without_repeat(completion, prefill), prompt.stop)

    def _post(self, prompt: Prompt, body: Body) -> Completion:
        # Stop strings would cut a model's reasoning short, so they are left to `stopped`.
        sent = replace(prompt, stop=()) if self._reasons else prompt
        request = sampling(sent, self._dialect) | body
        if prompt.top_tokens:
            request |= {"logprobs": True, "top_logprobs": prompt.top_tokens}
        choice = self._send(prompt, request)
        completion = choice.completion
        if not choice.reasoned:
            # A server that parses no reasoning gives the thinking as the text.
            if self._opening and not prompt.prefill and completion.ending in _UNFINISHED:
                text = with_opening(self._opening, completion.text)
                return replace(completion, text=text, top_tokens=None)
            return completion
        if sent.stop and not completion.text.strip() and completion.ending is not Ending.LENGTH:
            self._reasons = True
            return _with_cost(self._post(prompt, body), completion)
        # A blank line follows the reasoning, and the first token may be the reasoning's.
        return replace(completion, text=completion.text.lstrip(), top_tokens=None)

    def _send(self, prompt: Prompt, request: Body) -> ParsedChoice:
        path = f"{self._endpoint.api}/chat/completions"
        try:
            return self._endpoint.post(path, request, lambda data: read_choice(data, prompt))
        except ContextOverflowError:
            if self._dialect is not Dialect.VLLM or request["max_tokens"] is None:
                raise
        # vLLM refuses if `max_tokens` would not fit. With no limit a chat fills the context.
        choice = self._send(prompt, request | {"max_tokens": None})
        if choice.completion.ending is not Ending.LENGTH:
            return choice
        return replace(choice, completion=replace(choice.completion, ending=Ending.OVERFLOW))


def _starts_over(prefill: str, said: str, stops: tuple[str, ...]) -> bool:
    """Whether all that was said is the prefill's own start, up to a stop string."""
    prefill = prefill.lstrip()
    return prefill.startswith(said) and prefill[len(said) :].lstrip(" ").startswith(stops)


def _without_repeat(completion: Completion, prefill: str) -> Completion:
    """The completion without a repeat of the prefill, which may lack its white space."""
    text, said = completion.text.lstrip(), prefill.strip()
    if not text.startswith(said):
        return completion
    rest, blank = text[len(said) :], prefill[len(prefill.rstrip()) :]
    return replace(completion, text=rest[len(blank) :] if rest.startswith(blank) else rest.lstrip())


def _with_cost(completion: Completion, discarded: Completion | None) -> Completion:
    if discarded is None:
        return completion
    return replace(
        completion,
        tokens=completion.tokens + discarded.tokens,
        prompt_tokens=completion.prompt_tokens + discarded.prompt_tokens,
    )
