"""What local and remote language models share: their options, streaming, and prefills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from misstep.core import Completion, LanguageModel, Prompt
from misstep.core.text import closing_of, markers, opening_of, with_opening

LOCAL_ONLY = frozenset({"device", "dtype", "batch_size", "cache_mb"})
REMOTE_ONLY = frozenset({"api", "tokenizer", "key_env", "concurrency", "retries", "timeout"})


class ModelOptions(BaseModel):
    """Where a language model runs, and how. Policies and judges take the same options."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cache: str | None = None
    """A folder in which completions are kept, so that none is paid for twice."""

    device: str | None = None
    """Local: `cpu`, `cuda`, `cuda:N` or `mps`. By default the fastest that there is."""
    dtype: str | None = None
    """Local: `float32`, `bfloat16` or `float16`. By default bfloat16 where it is native, and
    otherwise float32."""
    batch_size: int | None = Field(default=None, gt=0, le=65_536)
    """Local: the most completions written at once. By default 256 on CUDA, and otherwise 64."""
    cache_mb: float | None = Field(default=None, ge=0, le=2**30)
    """Local: the most memory for prefixes kept between calls, in MiB. By default a quarter of the
    free memory on CUDA, and otherwise 1,024."""

    url: str | None = None
    """The address of an OpenAI-compatible server, with or without `/v1`. Without it, the model
    runs on this machine."""
    api: Literal["auto", "completions", "chat"] = "auto"
    """Server: `completions` or `chat` forces that route."""
    tokenizer: str | None = None
    """Server: the folder or hub id whose chat template raw completions use. A hub id needs
    `huggingface_hub`."""
    key_env: str | None = None
    """Server: the environment variable that holds the key. By default only OpenAI's own address
    and `OPENAI_BASE_URL` get a key, from `OPENAI_API_KEY`."""
    concurrency: int = Field(default=8, gt=0, le=1024)
    """Server: the most requests in flight."""
    retries: int = Field(default=4, ge=0, le=20)
    """Server: how often a failed request is sent again."""
    timeout: float = Field(default=300, gt=0, le=86_400)
    """Server: the seconds that one request may take, with its time in the server's queue."""


class Arriving(ABC):
    """A model that gives each completion as it comes.

    Those that were paid for are then counted and cached even if a later one fails.
    """

    @abstractmethod
    def arrivals(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        """Each prompt's index and its completion, in any order."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        found = dict(self.arrivals(prompts))
        return [found[index] for index in range(len(prompts))]


def arrivals(model: LanguageModel, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
    """Each prompt's index and its completion, from any model."""
    if isinstance(model, Arriving):
        return model.arrivals(prompts)
    return enumerate(model.complete(prompts))


def as_sent(prompt: Prompt, chat: str) -> tuple[Prompt, Callable[[Completion], Completion]]:
    """The prompt to send after the rendered `chat`, and a function that marks its completion.

    Many templates end the prompt with `<think>`, so the model never writes it, and its text alone
    does not show that it is thinking. So a completion is given that marker, as if the model had
    written it, and the marker is taken out again when the text comes back as a prefill. Whatever
    reads or stores the text can then tell the thinking from the reply.
    """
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
