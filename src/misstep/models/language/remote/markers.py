"""Keeping a user's text from writing a model's special tokens.

A server tokenizes a prompt as one text, so `<|im_end|>` in a problem would end the turn. A space
after its first character leaves it readable, and only text.
"""

import re
from collections.abc import Iterable

from misstep.core.language import Prompt
from misstep.text.thinking import around_markers, marker_tokens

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
