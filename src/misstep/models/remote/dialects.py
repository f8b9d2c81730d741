"""What each kind of server needs beyond OpenAI's parameters, and the tokens that a user's text must
not write.
"""

import json
import re
from collections.abc import Iterable
from enum import StrEnum

from misstep.core.language import Prompt
from misstep.core.text.thinking import around_markers, marker_tokens
from misstep.models.remote.endpoint import Body

# The servers that need more than OpenAI's parameters.


class Dialect(StrEnum):
    """The first three are what the server gives as `owned_by` in its list of models."""

    LLAMA = "llamacpp"
    VLLM = "vllm"
    SGLANG = "sglang"
    OLLAMA = "ollama"
    TRANSFORMERS = "transformers"
    OTHER = "other"


def sampling(prompt: Prompt, dialect: Dialect) -> Body:
    """A known server's own defaults are turned off, so that it samples as the prompt says."""
    body: Body = {
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,
        "seed": prompt.seed,
    }
    if prompt.stop:
        body["stop"] = list(prompt.stop)
    if prompt.top_p < 1 or dialect is not Dialect.OTHER:
        body["top_p"] = prompt.top_p
    if dialect is Dialect.LLAMA:
        body |= {"top_k": 0, "min_p": 0.0}
    elif dialect in (Dialect.VLLM, Dialect.SGLANG):
        body["top_k"] = -1
    elif dialect is Dialect.TRANSFORMERS and prompt.temperature > 0:
        # Without this it is greedy at any temperature.
        body["generation_config"] = json.dumps({"do_sample": True, "top_k": 0})
    return body


# Keeping a user's text from writing a model's special tokens.
#
# A server tokenizes a prompt as one text, so `<|im_end|>` in a problem would end the turn. A space
# after its first character leaves it readable, and only text.


_COMMON = (
    r"<[|｜][^\s<>]{1,64}>|<[^\s<>|]{1,64}\|>|</?(?:s|bos|eos)>|<(?:start|end)_of_\w+>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]"
)
_TAG = re.compile(r"<[^\s<>]{1,64}>|\[/?[A-Z_]{2,64}\]")


def tags_in(rendered: str) -> list[str]:
    """What look like special tokens in a chat that a template has rendered."""
    return _TAG.findall(rendered)


class Markers:
    def __init__(self, special: Iterable[str] = ()) -> None:
        """The common families' markers, and the `special` ones known for this model."""
        known = {one for one in special if len(one.strip()) > 1}
        self.of_thinking = marker_tokens(known)
        """The tokens that the model may write, and be given back in a prefill."""
        known -= self.of_thinking
        # A lookahead, so that markers which overlap are each broken.
        self._start = re.compile(f"(?={'|'.join([_COMMON, *map(re.escape, known)])}).", re.DOTALL)

    def defused(self, text: str) -> str:
        return self._start.sub(r"\g<0> ", text)

    def prefill(self, prompt: Prompt) -> str:
        return around_markers(prompt.prefill, self.of_thinking, self.defused)

    def turns(self, prompt: Prompt) -> list[dict[str, str]]:
        return [{"role": turn.role, "content": self.defused(turn.text)} for turn in prompt.messages]
