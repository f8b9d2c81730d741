"""Plain chats, of which the last reply is scored."""

from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Message
from misstep.formats.layouts.agents.messages import is_message, read_turns
from misstep.formats.layouts.agents.turn import Turn

__all__ = ["has_reply", "is_chat", "read_turns", "split_question", "split_reply"]


def is_chat(value: Any) -> bool:
    return is_message(value[0] if isinstance(value, list) and value else value)


def split_question(turns: list[Turn]) -> tuple[str | None, tuple[Message, ...]]:
    """The last user turn, and the other turns as its context."""
    asking = (i for i, t in enumerate(turns) if t.role == "user" and (t.text or not t.outcomes))
    last = max(asking, default=None)
    context = []
    for index, turn in enumerate(turns):
        context += [Message("tool", outcome.result.text) for outcome in turn.outcomes]
        if index != last and (turn.parts or not turn.outcomes):
            said = (p if isinstance(p, str) else f"{p.name}({p.arguments})" for p in turn.parts)
            context.append(Message(turn.role, "\n\n".join(said)))
    return (None if last is None else turns[last].text), tuple(context)


def split_reply(turns: list[Turn], column: str) -> tuple[list[Turn], list[tuple[str, bool]]]:
    """The turns before the assistant's last reply; and its texts, with whether each is thinking."""
    end = max((i + 1 for i, turn in enumerate(turns) if turn.role == "assistant"), default=0)
    if not end:
        raise InputError(f"{column!r} has no assistant message to score")
    start = end
    while start and turns[start - 1].role == "assistant":
        start -= 1
    parts = (((turn.thinking, True), (turn.text, False)) for turn in turns[start:end])
    return turns[:start], [part for pair in parts for part in pair]


def has_reply(value: Any) -> bool:
    try:
        return any(turn.role == "assistant" for turn in read_turns(value, ""))
    except InputError:
        return True  # so that reading it reports the fault
