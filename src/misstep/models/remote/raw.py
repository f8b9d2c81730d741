"""Routes that send a rendered prompt, so that the model goes on from exactly the prefill.

The prefill is added after rendering, because templates trim a turn's trailing blank line.

Some tokenizers, such as GPT-2's and SmolLM's, make one token of a blank line at the end of a text
and two before a word. After the one token, their models hardly ever write a word. So where the
server can tokenize, such a prompt is sent as the tokens that it would have if a word came next.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from misstep.core.language import Completion, Ending, Prompt
from misstep.models.language.prefill import as_sent
from misstep.models.remote.dialects import Dialect, Markers, sampling
from misstep.models.remote.endpoint import Body, ContextOverflowError, Endpoint, RefusedError
from misstep.models.remote.replies import read_choice, read_llama, read_ollama, stopped

Render = Callable[[list[dict[str, str]]], str]
Tokenize = Callable[[str], list[int]]

_WORD = "A"
_REMEMBERED_CHATS = 256
_NEXT_SPEAKER = "\nUser:"
_SPEAKER = re.compile(r"^(System|User|Assistant):", re.MULTILINE)
_LLAMA_FIELDS = (
    *("content", "stop_type", "truncated"),
    *("tokens_predicted", "tokens_evaluated", "completion_probabilities"),
)


class Rendering:
    """A prompt as it is sent. In search the same chat comes again with each new prefill."""

    def __init__(self, render: Render, markers: Markers, tokenize: Tokenize | None) -> None:
        self.markers, self._tokenize = markers, tokenize
        self._render = lru_cache(_REMEMBERED_CHATS)(lambda turns: render(json.loads(turns)))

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
    """`route`, for a template that may have opened the thinking."""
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
        # vLLM refuses if the longest reply would not fit, and here it takes no limit for 16.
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
    """llama-server's own endpoint, which unlike its `/v1` tells a stop string from the end."""
    body = sampling(prompt, Dialect.LLAMA) | {"prompt": text(prompt), "n_probs": prompt.top_tokens}
    body |= {"n_predict": body.pop("max_tokens"), "response_fields": _LLAMA_FIELDS}
    body["preserved_tokens"] = sorted(text.markers.of_thinking)
    path = f"{endpoint.root}/completion"
    return stopped(endpoint.post(path, body, lambda data: read_llama(data, prompt)), prompt.stop)


def ollama_route(endpoint: Endpoint, text: Rendering, prompt: Prompt) -> Completion:
    """Ollama's `/v1/completions` would apply the chat template a second time."""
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
    """With no template to be had: a plain transcript, which ends when the user would speak."""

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
    """It leaves out a first token that the server will add."""
    path = f"{endpoint.root}/apply-template"
    return endpoint.post(path, {"messages": turns}, lambda data: _string(data["prompt"]))


def render_by_vllm(endpoint: Endpoint, turns: list[dict[str, str]]) -> str:
    """With every special token, so the server must be told to add none."""
    body = {"messages": turns, "add_generation_prompt": True}
    tokens = endpoint.post(f"{endpoint.root}/tokenize", body, lambda data: list(data["tokens"]))
    path = f"{endpoint.root}/detokenize"
    return endpoint.post(path, {"tokens": tokens}, lambda data: _string(data["prompt"]))


def render_by_ollama(endpoint: Endpoint, turns: list[dict[str, str]]) -> str:
    """Empty from a version that does not know the flag, which writes one token instead."""
    body = {"messages": turns, "stream": False, "truncate": False, "_debug_render_only": True}
    return endpoint.post(
        f"{endpoint.root}/api/chat",
        body | {"options": {"num_predict": 1}},
        lambda data: _string(data.get("_debug_info", {}).get("rendered_template", "")),
    )


def tokenize_on(endpoint: Endpoint, dialect: Dialect, extra: Body, text: str) -> list[int]:
    """As the server would tokenize `text` as a prompt that came with `extra`."""
    body = {"content": text, "add_special": True} if dialect is Dialect.LLAMA else {"prompt": text}
    path = f"{endpoint.root}/tokenize"
    return endpoint.post(path, body | extra, lambda data: list(data["tokens"]))


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value
