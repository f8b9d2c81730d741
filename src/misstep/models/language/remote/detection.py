"""Which server this is, and the routes to a reply that are worth trying on it, best first."""

from collections.abc import Callable
from functools import partial

from misstep.core.language import Completion, Prompt
from misstep.models.language.remote import raw
from misstep.models.language.remote.chat import ChatRoute
from misstep.models.language.remote.dialects import Dialect
from misstep.models.language.remote.endpoint import (
    Body,
    ContextOverflowError,
    Endpoint,
    RefusedError,
)
from misstep.models.language.remote.markers import Markers, tags_in
from misstep.models.language.remote.templates import TemplateSource
from misstep.text.thinking import opening_of

Route = Callable[[Prompt], Completion]

_RENDERERS = {
    Dialect.LLAMA: raw.render_by_llama,
    Dialect.VLLM: raw.render_by_vllm,
    Dialect.OLLAMA: raw.render_by_ollama,
}
_SAMPLE = [{"role": role, "content": "hello"} for role in ("user", "assistant", "user")]


def find_routes(endpoint: Endpoint, source: TemplateSource, api: str) -> list[Route]:
    dialect = _dialect(endpoint)
    render: raw.Render | None = None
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
        transcript = partial(raw.transcript_route, endpoint, dialect, markers)
        return [transcript] if api == "completions" else [chat, transcript]
    extra = {"add_special_tokens": False} if by_server and dialect is Dialect.VLLM else {}
    text = raw.Rendering(render, markers, _tokenizer_if_needed(endpoint, dialect, extra))
    routes: list[Route] = [partial(raw.openai_route, endpoint, dialect, text, extra)]
    if dialect is Dialect.LLAMA:
        routes.insert(0, partial(raw.llama_route, endpoint, text))
    elif dialect is Dialect.OLLAMA:
        routes = [partial(raw.ollama_route, endpoint, text)]
    routes = [partial(raw.after_chat, text, route) for route in routes]
    return routes if api == "completions" else [*routes, chat]


def _dialect(endpoint: Endpoint) -> Dialect:
    """By GET requests alone, which cost nothing."""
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


def _tokenizer_if_needed(endpoint: Endpoint, dialect: Dialect, extra: Body) -> raw.Tokenize | None:
    if dialect not in (Dialect.LLAMA, Dialect.VLLM):
        return None
    tokenize = partial(raw.tokenize_on, endpoint, dialect, extra)
    try:
        return tokenize if raw.splits_blank_lines(tokenize) else None
    except RefusedError:
        return None


def _sample(render: raw.Render) -> str:
    try:
        return render(_SAMPLE)
    except (RefusedError, ContextOverflowError):
        return ""
