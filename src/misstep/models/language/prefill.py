"""Going on from a chat whose template has already opened the thinking.

Many templates end the prompt with `<think>`, so the model never writes it, and its text alone does
not show that it is thinking. So a completion is given that marker, as if the model had written it,
and it is taken out again when the text comes back as a prefill. Whatever reads or stores the text
can then tell a draft from a reply.
"""

from collections.abc import Callable
from dataclasses import replace

from misstep.core.language import Completion, Prompt
from misstep.core.text.thinking import closing_of, markers, opening_of, with_opening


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
