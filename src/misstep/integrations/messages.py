"""Prompts and completions as trainers hold them: a text, chat messages, or tokens with a mask.

A rollout with tools is read as an agent's run. Only the trainer says where a tool's output stands,
so a result that the policy makes up stays in its own step.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from misstep.core import InputError, Message, Step, Tool, ToolCall, ToolResult, UsageError
from misstep.core.text import (
    decoder,
    opening_of,
    opens_thinking,
    thinking_spans,
    with_markers,
    with_opening,
)
from misstep.credit import Response, begins_in_thinking
from misstep.data.layouts import (
    LoggedCall,
    LoggedResult,
    Turn,
    assemble,
    between,
    every_call,
    listed_tools,
    names,
    opening_observation,
    prompted_tools,
    react_calls,
    read_turns,
)

BLANK_LINE = "\n\n"
_INSTRUCTING = ("system", "developer")
Tools = tuple[Tool, ...] | None


def read_prompt(prompt: Any) -> tuple[str, tuple[Message, ...]]:
    """The problem, which in a chat is the last user turn, and the other turns."""
    if isinstance(prompt, str):
        return prompt, ()
    turns = list(_messages(prompt))
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    problem = turns.pop(asked[-1]).text if asked else ""
    return problem, tuple(turns)


def _completion_text(reply: Any) -> str:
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
        texts = list(map(_completion_text, completions))
    else:
        decode = decoder(tokenizer)
        texts = [
            # In a longer exchange, the ids hold what the environment answered too.
            decode(own) if isinstance(said, str) or len(said) == 1 else _completion_text(said)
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
    """A message's text. Its content may be a list of parts, of which some are images."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part.get("text") or "" for part in content)


def as_tools(given: Sequence[Callable[..., Any] | Mapping[str, Any]] | None) -> Tools:
    """Tools from their definitions, or from functions as a chat template describes them."""
    if not given:
        return None
    from transformers.utils.chat_template_utils import get_json_schema

    tools = listed_tools([get_json_schema(one) if callable(one) else one for one in given])
    if tools is None:
        raise UsageError("tools must be a list of functions, or of definitions that have a name")
    return tools


def offered_in(row: Mapping[str, Any], prompts: Iterable[str]) -> Tools:
    """The tools in a row's column, or between `<tools>` tags in a prompt."""
    listed = (listed_tools(row[name]) for name in names.TOOLS if name in row)
    return next(filter(None, listed), None) or prompted_tools(prompts)


def steps_of_messages(reply: Any, tools: Tools) -> tuple[Step, ...] | None:
    """A completion's turns as steps, or None if it is no agent's run."""
    turns = [Turn("assistant", (reply,))] if isinstance(reply, str) else read_turns(reply, "reply")
    if tools is None and not any(turn.uses_tools for turn in turns):
        return None
    # A call that the trainer could not parse is left in the text.
    return _assembled(
        [t if t.requests else replace(t, written_calls=_written_calls(t.text)) for t in turns],
        tools,
    )


def steps_of_tokens(
    response: Response, spell: Callable[[list[int]], str], parsed: Any = None
) -> tuple[Step, ...] | None:
    """A step for each stretch that the policy wrote; None for a response that is no run.

    `parsed` are the messages of a trainer that has read the calls, in whatever form they came.
    """
    tools = response.example.trace.tools
    mask = response.mask or [True] * len(response.token_ids)
    if tools is None and all(mask):
        return None
    pairs = groupby(zip(response.token_ids, mask, strict=True), lambda pair: bool(pair[1]))
    stretches = [(is_own, spell([token for token, _ in run])) for is_own, run in pairs]
    known = iter([] if parsed is None else _by_turn(read_turns(parsed, "completion")))
    turns: list[Turn] = []
    opened = begins_in_thinking(response, spell)
    for place, (is_own, text) in enumerate(stretches):
        if not is_own:
            continue
        opened = opens_thinking(stretches[place - 1][1]) if place else opened
        text, (requests, outcomes) = text.strip(), next(known, ([], []))
        if requests:
            turns.append(Turn("assistant", (text,), written_calls=_placed(requests, text)))
            turns.append(Turn("tool", outcomes=tuple(outcomes)))
        elif place + 1 < len(stretches):
            turns += _exchange(text, stretches[place + 1][1])
        else:
            calls = _written_calls(text, opened=opened)
            if response.cut_off:  # it had no room to end its last call
                calls = tuple(c for c in calls if text.endswith("</tool_call>", 0, c.span[1]))
            turns.append(Turn("assistant", (text,), written_calls=calls))
    if tools is None and not any(turn.written_calls for turn in turns):
        return None
    steps = _assembled(turns, tools)
    # The last turn holds the answer, unless it never closed the thinking that its prompt opened.
    return (*steps[:-1], replace(steps[-1], is_thinking=True)) if steps and opened else steps


def _assembled(turns: list[Turn], tools: Tools) -> tuple[Step, ...]:
    steps = assemble(turns, tools)[1]
    return steps if any(step.text for step in steps) else ()


def _by_turn(turns: list[Turn]) -> list[tuple[list[LoggedCall], list[LoggedResult]]]:
    found: list[tuple[list[LoggedCall], list[LoggedResult]]] = []
    for turn in turns:
        if turn.role == "assistant":
            found.append((turn.requests, []))
        elif found:
            found[-1][1].extend(turn.outcomes)
    return found


def _exchange(text: str, output: str) -> tuple[Turn, Turn]:
    """A turn and what came back. After a turn with no call, that is the user's."""
    bodies = [body for _, _, body in between(output, "tool_response")]
    calls = _written_calls(text, len(bodies)) or tuple(react_calls(text))
    # What is left of a chat template once its special tokens are skipped.
    said = output.removesuffix(opening_of(output)).strip()
    said = said.removeprefix("user\n").removeprefix("tool\n").removesuffix("\nassistant")
    own = Turn("assistant", (text,), written_calls=calls)
    if not (calls or bodies):
        return own, Turn("user", (said.strip(),))
    bodies = bodies or [opening_observation(said) or said.strip()]
    return own, Turn("tool", outcomes=tuple(LoggedResult(ToolResult(body)) for body in bodies))


def _placed(requests: Sequence[LoggedCall], text: str) -> tuple[ToolCall, ...]:
    """The calls with their spans: at their tags, or else from the name to the next call."""
    tagged = _written_calls(text, len(requests))
    if [call.name for call in tagged] == [request.name for request in requests]:
        spans = [call.span for call in tagged]
    else:
        spans, end = [], len(text)
        for request in reversed(requests):
            start = max(text.rfind(request.name, 0, end), 0)
            spans.insert(0, (start, end))
            end = start
    return tuple(
        ToolCall(request.name, request.arguments, span=span)
        for request, span in zip(requests, spans, strict=True)
    )


def _written_calls(text: str, answered: int = 0, *, opened: bool = False) -> tuple[ToolCall, ...]:
    """The calls between tags in a text.

    A tag that names no tool is a call too, or garbling one would escape its penalty. A tag within
    the thinking is a draft, unless there are results that show that it was run.
    """
    calls, thoughts = list(every_call(text)), thinking_spans(text, opened=opened)
    meant = [c for c in calls if not any(start <= c.span[0] < end for start, end in thoughts)]
    return tuple(meant if len(meant) >= answered else calls)
