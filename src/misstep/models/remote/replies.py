"""Each server's JSON as a completion. JSON of another shape raises a built-in error."""

import math
from dataclasses import dataclass, replace
from typing import Any

from misstep.core.language import Completion, Ending, Prompt, likely_prompt_tokens, likely_tokens
from misstep.core.text.thinking import with_markers

_LLAMA_ENDINGS = {"word": Ending.STOP, "eos": Ending.END, "limit": Ending.LENGTH}


@dataclass(frozen=True, slots=True)
class Choice:
    completion: Completion
    reasoned: bool
    """The server kept the model's reasoning apart from the text."""


def read_choice(data: Any, prompt: Prompt) -> Choice:
    """OpenAI's shape, for a chat or a raw completion."""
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
    return Choice(completion, bool(reasoning))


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
    if thinking := _text(data.get("thinking")):  # some versions part it even from a raw reply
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
    """From the shape for chats, or the older one for raw completions."""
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
    """Some servers give 0 for a count that they do not keep."""
    return given if type(given) is int and given > 0 else guess
