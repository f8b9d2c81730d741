"""Raw completions from each kind of server, and reading a server's JSON as a completion.

A raw route sends a rendered prompt, so that the model goes on from exactly the prefill. The prefill
is added after rendering, because templates trim a turn's trailing blank line. The `read_` functions
raise a built-in error on JSON of another shape.

Some tokenizers, such as GPT-2's and SmolLM's, make one token of a blank line at the end of a text
and two before a word. After the one token, their models hardly ever write a word. So where the
server can tokenize, such a prompt is sent as the tokens that it would have if a word came next.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from misstep.core import Completion, Ending, Prompt, likely_prompt_tokens, likely_tokens
from misstep.core.text import with_markers
from misstep.models.language import as_sent
from misstep.models.remote.endpoint import (
    Body,
    ContextOverflowError,
    Dialect,
    Endpoint,
    Markers,
    RefusedError,
    sampling,
)

_LLAMA_ENDINGS = {"word": Ending.STOP, "eos": Ending.END, "limit": Ending.LENGTH}
Render = Callable[[list[dict[str, str]]], str]
Tokenize = Callable[[str], list[int]]
_WORD = "A"
_MAX_CACHED_CHATS = 256
_NEXT_SPEAKER = "\nUser:"
_SPEAKER = re.compile(r"^(System|User|Assistant):", re.MULTILINE)
_LLAMA_FIELDS = (
    *("content", "stop_type", "truncated"),
    *("tokens_predicted", "tokens_evaluated", "completion_probabilities"),
)


@dataclass(frozen=True, slots=True)
class ParsedChoice:
    completion: Completion
    reasoned: bool
    """The server kept the model's reasoning apart from the text."""


def read_choice(data: Any, prompt: Prompt) -> ParsedChoice:
    """The first choice in OpenAI's shape, for a chat or a raw completion."""
    choice = data["choices"][0]
    message = choice.get("message") or {"content": choice["text"]}
    text = _text(message.get("content"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    usage = data.get("usage") or {}
    completion = Completion(
        text=text,
        ending=_ending(choice),
        tokens=_count(usage.get("completion_tokens"), _guess(reasoning + text, prompt)),
        prompt_tokens=_count(usage.get("prompt_tokens"), likely_prompt_tokens(prompt)),
        top_tokens=_first_tokens(choice.get("logprobs")),
    )
    return ParsedChoice(completion, bool(reasoning))


def read_llama(data: Any, prompt: Prompt) -> Completion:
    text = _text(data["content"])
    ending = _LLAMA_ENDINGS.get(data.get("stop_type"), Ending.STOP_OR_END)
    return Completion(
        text=text,
        ending=Ending.OVERFLOW if data.get("truncated") else ending,
        tokens=_count(data.get("tokens_predicted"), _guess(text, prompt)),
        prompt_tokens=_count(data.get("tokens_evaluated"), likely_prompt_tokens(prompt)),
        top_tokens=_first_tokens({"content": data.get("completion_probabilities")}),
    )


def read_ollama(data: Any, prompt: Prompt) -> Completion:
    text, ending = _text(data["response"]), Ending.STOP_OR_END
    if thinking := _text(data.get("thinking")):  # some versions part it even from a raw completion
        text = with_markers(thinking, text)
    if data.get("done_reason") == "length":
        filled = _count(data.get("eval_count"), prompt.max_tokens) < prompt.max_tokens
        ending = Ending.OVERFLOW if filled else Ending.LENGTH
    return Completion(
        text=text,
        ending=ending,
        tokens=_count(data.get("eval_count"), _guess(text, prompt)),
        prompt_tokens=_count(data.get("prompt_eval_count"), likely_prompt_tokens(prompt)),
        top_tokens=_first_tokens({"content": data.get("logprobs")}),
    )


def stopped(completion: Completion, stops: tuple[str, ...]) -> Completion:
    """Cut at the first stop string, which some servers leave in and others write past."""
    text = completion.text
    if places := [place for stop in stops if stop and (place := text.find(stop)) >= 0]:
        return replace(completion, text=text[: min(places)], ending=Ending.STOP)
    if not stops and completion.ending is Ending.STOP_OR_END:
        return replace(completion, ending=Ending.END)
    return completion


def _ending(choice: Any) -> Ending:
    reason = choice.get("finish_reason")
    if reason in ("abort", "error"):
        raise ValueError(reason)
    if reason in ("length", "max_tokens", "content_filter"):
        return Ending.LENGTH
    if reason in ("model_length", "model_context_window_exceeded"):
        return Ending.OVERFLOW
    if reason in ("eos", "eos_token", "end_turn"):
        return Ending.END
    if reason == "stop_sequence":
        return Ending.STOP
    # vLLM and SGLang give the stop string, and otherwise a token's id or null.
    for name in ("stop_reason", "matched_stop"):
        if name in choice:
            return Ending.STOP if isinstance(choice[name], str) else Ending.END
    return Ending.STOP_OR_END


def _first_tokens(logprobs: Any) -> dict[str, float] | None:
    """The first token's top logprobs, in the shape for chats or the older one."""
    if not logprobs:
        return None
    if logprobs.get("content"):
        first = logprobs["content"][0]
        pairs = [(one["token"], one["logprob"]) for one in first.get("top_logprobs") or [first]]
    else:
        pairs = list(((logprobs.get("top_logprobs") or [None])[0] or {}).items())
    found: dict[str, float] = {}
    for token, value in pairs:
        if type(value) in (int, float) and -1e6 < value < 1e-3:
            # Two tokens can have one text, such as the halves of different characters.
            if (other := found.get(text := _text(token))) is not None:
                value = max(value, other) + math.log1p(math.exp(-abs(value - other)))
            found[text] = min(float(value), 0.0)
    return found or None


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    # JSON can spell half of a surrogate pair, which no file can then hold.
    return "" if content is None else str.encode(content, errors="replace").decode()


def _guess(text: str, prompt: Prompt) -> int:
    return min(likely_tokens(text) + 1, prompt.max_tokens)


def _count(given: object, guess: int) -> int:
    """The server's count of tokens, or else `guess`. Some give 0 for one they do not keep."""
    return given if type(given) is int and given > 0 else guess


class Rendering:
    """Turns a prompt into what is sent. It caches chats, since a search repeats them."""

    def __init__(self, render: Render, markers: Markers, tokenize: Tokenize | None) -> None:
        self.markers, self._tokenize = markers, tokenize
        self._render = lru_cache(_MAX_CACHED_CHATS)(lambda turns: render(json.loads(turns)))

    def chat(self, prompt: Prompt) -> str:
        return self._render(json.dumps(self.markers.turns(prompt)))

    def __call__(self, prompt: Prompt) -> str | list[int]:
        text = self.chat(prompt) + self.markers.prefill(prompt)
        if self._tokenize is not None and prompt.prefill.endswith("\n"):
            return self._tokenize(text + _WORD)[:-1]
        return text


def after_chat(
    text: Rendering, route: Callable[[Prompt], Completion], prompt: Prompt
) -> Completion:
    """The completion by `route`, after a template that may have opened the thinking."""
    sent, mark = as_sent(prompt, text.chat(prompt))
    return mark(route(sent))


def splits_blank_lines(tokenize: Tokenize) -> bool:
    text = "One.\n\n"
    return tokenize(text + _WORD)[:-1] != tokenize(text)


def openai_route(
    endpoint: Endpoint,
    dialect: Dialect,
    text: Callable[[Prompt], object],
    extra: Body,
    prompt: Prompt,
) -> Completion:
    """A completion from `/v1/completions`."""
    body = sampling(prompt, dialect) | extra | {"prompt": text(prompt)}
    if dialect in (Dialect.VLLM, Dialect.SGLANG):
        body["skip_special_tokens"] = False  # some mark the thinking
    if dialect is Dialect.VLLM:
        body["spaces_between_special_tokens"] = False
    if prompt.top_tokens:
        body["logprobs"] = prompt.top_tokens

    def post(body: Body) -> Completion:
        path = f"{endpoint.api}/completions"
        return endpoint.post(path, body, lambda data: read_choice(data, prompt)).completion

    try:
        completion = post(body)
    except ContextOverflowError:
        # vLLM refuses if the longest completion would not fit, and here it takes no limit for 16.
        room = _room_on_vllm(endpoint, body["prompt"], extra) if dialect is Dialect.VLLM else 0
        if not 0 < room < prompt.max_tokens:
            raise
        completion = post(body | {"max_tokens": room})
        if completion.ending is Ending.LENGTH:
            completion = replace(completion, ending=Ending.OVERFLOW)
    return stopped(completion, prompt.stop)


def _room_on_vllm(endpoint: Endpoint, prompt: object, extra: Body) -> int:
    """The tokens that the context has left after `prompt`, which is a text or its tokens."""

    def read(data: Any) -> int:
        used = len(prompt if isinstance(prompt, list) else data["tokens"])
        return int(data.get("max_model_len", 0) - used)

    body = {"prompt": _WORD if isinstance(prompt, list) else prompt}
    try:
        return endpoint.post(f"{endpoint.root}/tokenize", body | extra, read)
    except RefusedError:  # a proxy may not pass this path on
        return 0


def llama_route(endpoint: Endpoint, text: Rendering, prompt: Prompt) -> Completion:
    """A completion from llama-server's own endpoint, which tells a stop string from the end."""
    body = sampling(prompt, Dialect.LLAMA) | {"prompt": text(prompt), "n_probs": prompt.top_tokens}
    body |= {"n_predict": body.pop("max_tokens"), "response_fields": _LLAMA_FIELDS}
    body["preserved_tokens"] = sorted(text.markers.of_thinking)
    path = f"{endpoint.root}/completion"
    return stopped(endpoint.post(path, body, lambda data: read_llama(data, prompt)), prompt.stop)


def ollama_route(endpoint: Endpoint, text: Rendering, prompt: Prompt) -> Completion:
    """A completion from `/api/generate`. Ollama's `/v1` would apply the template twice."""
    options = sampling(prompt, Dialect.OLLAMA) | {"top_p": prompt.top_p}
    options |= {"num_predict": options.pop("max_tokens"), "top_k": 0, "repeat_penalty": 1.0}
    body: Body = {"prompt": text(prompt), "raw": True, "stream": False, "options": options}
    body |= {"truncate": False, "shift": False}  # by default it drops what does not fit
    if prompt.top_tokens:
        body |= {"logprobs": True, "top_logprobs": prompt.top_tokens}
    path = f"{endpoint.root}/api/generate"
    return stopped(endpoint.post(path, body, lambda data: read_ollama(data, prompt)), prompt.stop)


def transcript_route(
    endpoint: Endpoint, dialect: Dialect, markers: Markers, prompt: Prompt
) -> Completion:
    """A completion of a plain transcript, for a model with no template to be had."""

    def text(prompt: Prompt) -> str:
        turns = [
            *((turn.role, turn.text) for turn in prompt.messages),
            ("assistant", prompt.prefill),
        ]
        return "\n\n".join(
            f"{role.capitalize()}:\n" + _SPEAKER.sub(r"\1 :", markers.defused(said))
            for role, said in turns
        )

    framed = replace(prompt, stop=(*prompt.stop, _NEXT_SPEAKER))
    completion = openai_route(endpoint, dialect, text, {}, framed)
    if not prompt.stop and completion.ending in (Ending.STOP, Ending.STOP_OR_END):
        return replace(completion, ending=Ending.END)
    return completion


def render_by_llama(endpoint: Endpoint, turns: list[dict[str, str]]) -> str:
    """The chat as llama-server renders it, without a first token that it will add."""
    path = f"{endpoint.root}/apply-template"
    return endpoint.post(path, {"messages": turns}, lambda data: _string(data["prompt"]))


def render_by_vllm(endpoint: Endpoint, turns: list[dict[str, str]]) -> str:
    """The chat as vLLM renders it, with every special token: it must be told to add none."""
    body = {"messages": turns, "add_generation_prompt": True}
    tokens = endpoint.post(f"{endpoint.root}/tokenize", body, lambda data: list(data["tokens"]))
    path = f"{endpoint.root}/detokenize"
    return endpoint.post(path, {"tokens": tokens}, lambda data: _string(data["prompt"]))


def render_by_ollama(endpoint: Endpoint, turns: list[dict[str, str]]) -> str:
    """The chat as Ollama renders it. Empty from a version that cannot, which writes a token."""
    body = {"messages": turns, "stream": False, "truncate": False, "_debug_render_only": True}
    return endpoint.post(
        f"{endpoint.root}/api/chat",
        body | {"options": {"num_predict": 1}},
        lambda data: _string(data.get("_debug_info", {}).get("rendered_template", "")),
    )


def tokenize_on(endpoint: Endpoint, dialect: Dialect, extra: Body, text: str) -> list[int]:
    """The tokens that the server would make of `text`, as a prompt that came with `extra`."""
    body = {"content": text, "add_special": True} if dialect is Dialect.LLAMA else {"prompt": text}
    path = f"{endpoint.root}/tokenize"
    return endpoint.post(path, body | extra, lambda data: list(data["tokens"]))


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value
