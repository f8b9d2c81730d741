"""Where a language model runs, and how. Policies and judges take the same options."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from misstep.core.language import Completion, LanguageModel, Prompt
from misstep.core.text.thinking import closing_of, markers, opening_of, with_opening

LOCAL_ONLY = frozenset({"device", "dtype", "batch_size", "cache_mb"})
REMOTE_ONLY = frozenset({"api", "tokenizer", "key_env", "concurrency", "retries", "timeout"})


class ModelOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cache: str | None = None
    """A folder in which replies are kept."""

    device: str | None = None
    dtype: str | None = None
    batch_size: int | None = Field(default=None, gt=0, le=65_536)
    """The most replies written at once."""
    cache_mb: float | None = Field(default=None, ge=0, le=2**30)

    url: str | None = None
    api: Literal["auto", "completions", "chat"] = "auto"
    tokenizer: str | None = None
    """The folder or hub id whose chat template raw completions use, if not the model's name."""
    key_env: str | None = None
    """The environment variable that holds the key."""
    concurrency: int = Field(default=8, gt=0, le=1024)
    retries: int = Field(default=4, ge=0, le=20)
    timeout: float = Field(default=300, gt=0, le=86_400)


# MERGED, fold this into the docstring or drop it:
# Replies one at a time, so that those paid for are counted and kept even if a later one fails.


class Arriving(ABC):
    @abstractmethod
    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        """Each prompt's index and its reply, in any order."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        found = dict(self.arrivals(prompts))
        return [found[index] for index in range(len(prompts))]


def arrivals(model: LanguageModel, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
    if isinstance(model, Arriving):
        return model.arrivals(prompts)
    return enumerate(model.complete(prompts))


# MERGED, fold this into the docstring or drop it:
# Going on from a chat whose template has already opened the thinking.
#
# Many templates end the prompt with `<think>`, so the model never writes it, and its text alone
# does
# not show that it is thinking. So a completion is given that marker, as if the model had written
# it,
# and it is taken out again when the text comes back as a prefill. Whatever reads or stores the text
# can then tell a draft from a reply.


def as_sent(prompt: Prompt, chat: str) -> tuple[Prompt, Callable[[Completion], Completion]]:
    """The prompt to send after the rendered `chat`, and a function that marks its completion."""
    opening = opening_of(chat)
    marker = opening.rstrip()
    space, prefill = opening[len(marker) :], prompt.prefill
    if marker and prompt.top_tokens and not prefill:
        # The first token is wanted as a verdict, and must not be the first of a thought.
        prompt, marker = replace(prompt, prefill=space + closing_of(marker) + 2 * space), ""
    elif marker and (first := next(markers(prefill), None)):
        if first.opens:
            prefill = prefill[: first.start] + prefill[first.end :].removeprefix(space)
        prompt, marker = replace(prompt, prefill=prefill), ""
    return prompt, lambda done: replace(done, text=with_opening(marker, done.text))
