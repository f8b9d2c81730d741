"""Plain chats, of which the last completion is scored, and prompts that a template has rendered."""

import re
from collections.abc import Callable
from typing import Any

from misstep.core import InputError, Message
from misstep.data.layouts.agents.messages import is_message, read_turns
from misstep.data.layouts.agents.turns import Turn

__all__ = [
    "SPECIAL_TOKEN",
    "has_reply",
    "is_chat",
    "read_turns",
    "rendered_turns",
    "split_question",
    "split_reply",
    "turn_headers",
]


def is_chat(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return not isinstance(first, str) and is_message(first)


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
    """The turns before the assistant's last answer, and its texts with whether each is thinking."""
    end = max((i + 1 for i, turn in enumerate(turns) if turn.role == "assistant"), default=0)
    if not end:
        raise InputError(f"{column!r} has no assistant message to score")
    start = end
    while start and turns[start - 1].role == "assistant":
        start -= 1
    parts = (((turn.thinking, True), (turn.text, False)) for turn in turns[start:end])
    return turns[:start], [part for pair in parts for part in pair]


def has_reply(value: Any, read: Callable[[Any, str], list[Turn]] = read_turns) -> bool:
    try:
        return any(turn.role == "assistant" for turn in read(value, ""))
    except InputError:
        return True  # so that reading it reports the fault


_ROLE = "system|developer|user|assistant|model|chatbot|tool|ipython|observation"
_HEADER = re.compile(
    rf"(?:<\|im_start\|>|<start_of_turn>|<\|turn>|<\|start_header_id\|>|<\|start\|>)({_ROLE})\b"
    r"(?:<\|(?:im_sep|end_header_id|message)\|>)?"
    rf"|<[|｜](?:im_|message_)?({_ROLE})(?:_token)?[|｜]>(?:(?:{_ROLE})<\|im_middle\|>)?"
    r"|(\[(?:/?INST|SYSTEM_PROMPT)\])",
    re.IGNORECASE,
)
SPECIAL_TOKEN = re.compile(
    r"<[|｜][\w▁]{2,40}[|｜]>|</?s>|<(?:[be]os|sop|pad|(?:start|end)_of_turn|turn\|)>"
    r"|\[(?:gMASK|/SYSTEM_PROMPT)\]"
)
_WORD_HEADERS = tuple(
    # What is left of the headers once the special tokens are skipped.
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"(?<! )(system|user|assistant)\n\n",  # Llama
        r"^(system|user|assistant)$",  # ChatML
        r"^(system|user|model)$",  # Gemma
        r'\A(system|user)|(?<![ _"])(user)(?=[A-Z\d$\\\u2e80-\u9fff])|(assistant)\Z',  # gpt-oss
    )
)
_BASE_MODEL_HEADER = re.compile(r"(?<!\S)(User|Assistant):")
_MAX_PREFILL_CHARS = 200
_ROLES = {
    **dict.fromkeys(("developer", "[system_prompt]"), "system"),
    **dict.fromkeys(("model", "chatbot", "[/inst]"), "assistant"),
    **dict.fromkeys(("ipython", "observation"), "tool"),
    "[inst]": "user",
}


def rendered_turns(prompt: str) -> list[Message]:
    """The turns of a prompt that a chat template has made into one text; none for a bare text.

    The last is the assistant's, with whatever was written for it.
    """
    for pattern in _HEADER, *_WORD_HEADERS, _BASE_MODEL_HEADER:
        if pattern in _WORD_HEADERS and not pattern.match(prompt.lstrip()):
            continue  # a role's name is a common word
        headers = list(pattern.finditer(prompt))
        headers = headers if pattern is _HEADER else _taking_turns(headers)
        roles = list(map(_role, headers))
        if "user" not in roles or roles[-1] != "assistant":
            continue
        if pattern is _BASE_MODEL_HEADER and len(prompt) - headers[-1].end() > _MAX_PREFILL_CHARS:
            continue  # the problem quotes a dialogue
        ends = [*(header.start() for header in headers), len(prompt)]
        starts = [0, *(header.end() for header in headers)]
        texts = (
            SPECIAL_TOKEN.sub("", prompt[a:b]).strip() for a, b in zip(starts, ends, strict=True)
        )
        # DeepSeek's system prompt has no header.
        first, *turns = map(Message, ["system", *roles], texts)
        return [first, *turns] if first.text else turns
    return []


def turn_headers(text: str, role: str) -> list[re.Match[str]]:
    """The special tokens in `text` with which any known chat template opens a turn of `role`."""
    return [header for header in _HEADER.finditer(text) if _role(header) == role]


def _role(header: re.Match[str]) -> str:
    written = header[header.lastindex or 0].lower()
    return _ROLES.get(written, written)


def _taking_turns(headers: list[re.Match[str]]) -> list[re.Match[str]]:
    """Without the words that cannot be a header where they stand."""
    kept = headers[:1]
    for header in headers[1:]:
        if _role(header) not in ("system", _role(kept[-1])):
            kept.append(header)
        elif _role(header) == "assistant":
            kept[-1] = header
    return kept
