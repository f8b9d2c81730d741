"""The protocol for a model that writes text. Policies and judges are built on it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from misstep.core.trace import Message

_BYTES_PER_TOKEN = 3
_TOKENS_PER_TURN = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """A chat to answer, and how to sample one completion. For several, vary the seed."""

    messages: tuple[Message, ...]
    prefill: str = ""
    """The start of the completion, which the model goes on from."""
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    stop: tuple[str, ...] = ()
    seed: int = 0
    top_tokens: int = 0
    """How many of the likeliest first tokens to report, at most 20."""


class Ending(StrEnum):
    """Why a completion stopped."""

    STOP = "stop"
    """At a stop string."""
    END = "end"
    """At the end of the model's turn."""
    STOP_OR_END = "stop_or_end"
    """One of those two; the server does not say which."""
    LENGTH = "length"
    """Cut off at `max_tokens`."""
    OVERFLOW = "overflow"
    """The prompt, or the prompt and the completion, did not fit in the model's context."""
    REFUSED = "refused"
    """The server rejects what this prompt says, as a content filter does, and answers others."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    """What a model wrote for one prompt."""

    text: str
    """Without the prefill and without the stop string."""
    ending: Ending
    tokens: int
    """Generated, with the stop string or end of turn."""
    prompt_tokens: int = 0
    """As a server bills them; for a local model, those that it had to compute."""
    top_tokens: Mapping[str, float] | None = None
    """The first token's logprobs at temperature 1, by token text. None if there are none."""
    refusal: str = ""
    """The server's own words, where it refused."""
    cached: bool = False
    """It came from the disk cache, so it cost nothing this time."""


class LanguageModel(Protocol):
    """Gives one completion for each of a batch of prompts. It raises `ModelError` on failure."""

    @property
    def batch_size(self) -> int:
        """About how many prompts a call needs to keep the model busy."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]: ...


def derive_seed(*parts: object) -> int:
    """A seed made from `parts`: the same in every process, and below 2**31, as servers need."""
    digest = hashlib.sha256(json.dumps(parts, default=str).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def likely_tokens(text: str) -> int:
    """A text's tokens, estimated: a little high for prose, and about right for maths."""
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def likely_prompt_tokens(prompt: Prompt) -> int:
    turns = sum(likely_tokens(turn.text) + _TOKENS_PER_TURN for turn in prompt.messages)
    return turns + likely_tokens(prompt.prefill)
