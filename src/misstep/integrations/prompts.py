"""Prompts and replies as trainers hold them: a text, or a list of chat turns."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from misstep.core.errors import InputError
from misstep.core.text.thinking import decoder, opening_of, with_markers, with_opening
from misstep.core.trace import Message
from misstep.data.layouts import names

BLANK_LINE = "\n\n"
_INSTRUCTING = ("system", "developer")


def read_prompt(prompt: Any) -> tuple[str, tuple[Message, ...]]:
    """The problem, which in a chat is the last user turn, and the other turns."""
    if isinstance(prompt, str):
        return prompt, ()
    turns = list(_messages(prompt))
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    problem = turns.pop(asked[-1]).text if asked else ""
    return problem, tuple(turns)


def read_reply(reply: Any) -> str:
    """What the policy wrote, thinking included, and not what tools answered."""
    if isinstance(reply, str):
        return reply
    written = (turn for turn in _turns(reply) if turn["role"] == "assistant")
    pieces = (with_markers(_thinking(turn), _text(turn.get("content"))) for turn in written)
    return BLANK_LINE.join(filter(None, pieces))


def read_completions(
    prompts: Sequence[Any], completions: Sequence[Any], ids: Sequence[Any] | None, trainer: Any
) -> list[str]:
    """TRL's completions, each with the markers of its thinking.

    TRL decodes them without special tokens, and does not say if the template opened the thinking.
    So they are read again from their `ids`, where there is a `trainer` to ask for its tokenizer.
    """
    tokenizer = getattr(trainer, "_tokenizer", None)
    if tokenizer is None or ids is None:
        texts = list(map(read_reply, completions))
    else:
        decode = decoder(tokenizer)
        texts = [
            # In a longer exchange, the ids hold what the environment answered too.
            decode(own) if isinstance(said, str) or len(said) == 1 else read_reply(said)
            for said, own in zip(completions, ids, strict=True)
        ]

    @cache
    def opening(turns: tuple[Message, ...]) -> str:
        if tokenizer is None:
            return ""
        rendered = tokenizer.apply_chat_template(
            [{"role": turn.role, "content": turn.text} for turn in turns],
            chat_template=trainer.chat_template or trainer.processing_class.chat_template,
            tokenize=False,
            add_generation_prompt=True,
            **trainer.chat_template_kwargs,
        )
        return opening_of(rendered)

    openings = (opening_of(p) if isinstance(p, str) else opening(_request(p)) for p in prompts)
    return list(map(with_opening, openings, texts))


def _request(chat: Any) -> tuple[Message, ...]:
    """The system prompt and the last user turn. Templates refuse a result without its call."""
    problem, others = read_prompt(chat)
    return (*(turn for turn in others if turn.role in _INSTRUCTING), Message("user", problem))


def _messages(chat: Any) -> tuple[Message, ...]:
    return tuple(Message(turn["role"], _text(turn.get("content"))) for turn in _turns(chat))


def _thinking(turn: Mapping[str, Any]) -> str:
    return next(filter(None, (_text(turn.get(key)) for key in names.THINKING)), "")


def _turns(chat: Any) -> list[Mapping[str, Any]]:
    turns = list(chat) if isinstance(chat, Iterable) else [chat]
    if not all(isinstance(turn, Mapping) and "role" in turn for turn in turns):
        raise InputError(f"expected a text or a list of chat turns, not {reprlib.repr(chat)}")
    return turns


def _text(content: Any) -> str:
    """Content may be a list of parts, of which some are images."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part.get("text") or "" for part in content)
