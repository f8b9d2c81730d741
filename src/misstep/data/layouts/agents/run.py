"""Telling an agent's run from a chat or a solution, and reading it with what its row adds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from misstep.core import InputError, Message, Tool, ToolResult
from misstep.data.layouts import chat, names
from misstep.data.layouts.agents import messages, text_calls
from misstep.data.layouts.agents.messages import read_turns
from misstep.data.layouts.agents.tools import listed_tools, pads_with_nulls, prompted_tools
from misstep.data.layouts.agents.turns import LoggedResult, Turn, assemble
from misstep.data.layouts.chat import rendered_turns
from misstep.data.layouts.row import Row, Solution

# What a chat template puts around a result, in a rollout that was decoded as one text.
_TO_THE_TOOL = re.compile(
    r"(?:(?:<\|im_end\|>\s*+)?(?:<\|im_start\|>|(?<=[>\n]))(?:user|tool)|<\|observation\|>)\s*+\Z"
)
_FROM_THE_TOOL = re.compile(
    r"\s*+(?:(?:<\|im_end\|>\s*+<\|im_start\|>)?assistant(?:\n|\Z)|<\|assistant\|>)"
)
_MAX_HEADER_CHARS = 60


def read_run(
    row: Row, column: str, value: Any, tools: tuple[Tool, ...] | None = None
) -> Solution | None:
    """The run in a chat, a text or a list of texts; None if it has no tools and no speakers."""
    is_chat = chat.is_chat(value) or _has_only_names(column, value)
    if is_chat:
        listed = [row.structure(other) for other in row.filled(*names.TOOLS)]
        is_padded = row.is_padded or pads_with_nulls(listed)
        turns = row.turns(value, column, is_padded=is_padded)
    elif is_prose(value):
        if not tools:
            _offered(row, column, [])  # definitions that cannot be read are still refused
        return None
    elif isinstance(value, str):
        turns = [Turn("assistant", (value,), start=0)]
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        turns = [Turn("assistant", (item,), message=i) for i, item in enumerate(value)]
    else:
        return None
    is_run = is_chat and _labels_turns(row)
    run = run_of(row, column, turns, tools=tools, is_chat=is_chat, is_run=is_run)
    if run is None or not isinstance(value, list):
        return run
    return replace(run, messages=len(value))


def run_of(
    row: Row,
    column: str,
    turns: list[Turn],
    *,
    tools: tuple[Tool, ...] | None = None,
    is_chat: bool = True,
    is_run: bool = False,
) -> Solution | None:
    """The run that `turns` make, or None if they are a plain chat or solution.

    `tools` are those that the turns came with, and `is_run` says that they surely are a run.
    """
    tools = tools or _offered(row, column, turns)
    turns = with_written_calls(turns, lists_tools=tools is not None)
    has_speakers = _has_speakers(turns)
    if not (is_run or has_speakers or (is_chat and tools) or any(t.uses_tools for t in turns)):
        return None
    opening, steps = assemble(_as_steps(turns) if has_speakers else turns, tools)
    if not steps:
        raise InputError(f"{column!r} has no assistant message to score")
    asked = next((i for i, message in enumerate(opening) if message.role == "user"), None)
    problem = _later_request(row, turns) if asked is None else opening.pop(asked).text
    return Solution(
        layout="chat" if is_chat else "columns",
        steps=steps,
        columns=(column,),
        listed=True,
        problem=problem,
        context=(*_system(row), *opening),
        is_agent_run=True,
        tools=tools and _with_built_in(tools, turns),
    )


def is_prose(value: Any) -> bool:
    """Whether a text or a list of texts lacks every mark that `with_written_calls` goes by."""
    try:
        text = "\n".join(value) if isinstance(value, list) else value
    except TypeError:
        return False
    if not isinstance(text, str) or "Action" in text:
        return False
    return "<" not in text or not ("<tool_" in text or "<function=" in text)


def _has_only_names(column: str, value: Any) -> bool:
    """Elsewhere, an object with a `name` and no role may be a titled step."""
    first = value[0] if isinstance(value, list) and value else None
    if not isinstance(first, dict):
        return False
    is_log = names.canonical(column) in (*names.CHAT, *names.HISTORY)
    return is_log and bool(Row(first).filled("name"))


def _labels_turns(row: Row) -> bool:
    """Labels that go by message say that each turn is a step."""
    values = (row.structure(column) for column in row.filled(*names.STEP_LABELS))
    return any(isinstance(v, dict) and all(map(str.isdecimal, v)) for v in values)


def _has_speakers(turns: list[Turn]) -> bool:
    """A user who gives a name, or one named assistant's one reply, makes no team."""
    named = [turn for turn in turns if turn.speaker and turn.role != "tool"]
    if len({turn.speaker for turn in named}) > 1:
        return True
    if len(named) > 1 and all(turn.role != "assistant" for turn in turns):
        return True  # there is no reply, so it is no chat
    return sum(turn.role == "assistant" for turn in named) > 1 and all(
        turn.speaker.lower() != "assistant" for turn in named
    )


def _as_steps(turns: list[Turn]) -> list[Turn]:
    """Each named speaker's turn is a step. In the tool's role, a name is mostly the tool's."""
    has_calls = any(turn.requests or turn.written_calls for turn in turns)
    steps = []
    for turn in turns:
        if turn.role == "tool" and turn.speaker and not (has_calls or turn.outcomes[0].id):
            said = tuple(outcome.result.text for outcome in turn.outcomes)
            steps.append(replace(turn, role="assistant", parts=said, outcomes=()))
        elif turn.speaker and turn.role != "tool" and (turn.text or not turn.outcomes):
            steps.append(replace(turn, role="assistant"))
        else:
            steps.append(turn)
    return steps


def _later_request(row: Row, turns: list[Turn]) -> str | None:
    """For a log that opens with a step: a greeting, or a task set by one of the agents."""
    if row.filled(*names.PROBLEM):
        return None
    if isinstance(task := row.get("task"), str):
        return task
    return next((turn.text for turn in turns if turn.role == "user" and turn.text), None)


def _system(row: Row) -> list[Message]:
    prompts = [row.cells[column] for column in row.filled(*names.SYSTEM)[:1]]
    parts = [one.get("parts", one) if isinstance(one, dict) else one for one in prompts]
    return [Message("system", messages.result_text(prompt)) for prompt in parts]


def _offered(row: Row, column: str, turns: list[Turn]) -> tuple[Tool, ...] | None:
    if columns := row.filled(*names.TOOLS):
        lists = [listed_tools(row.cells[other]) or () for other in columns]
        return tuple(dict.fromkeys(tool for tools in lists for tool in tools)) or None
    prompts = [message.text for message in _system(row)] if row.has_any(names.SYSTEM) else []
    if turns:
        prompts += [turn.text for turn in turns if turn.role == "system"]
    for other in row.filled(*names.PROBLEM):
        if other != column and "<tools>" in str(row.cells[other]):
            given = row.structure(other)
            before = read_turns(given, other) if chat.is_chat(given) else []
            prompts += [turn.text for turn in before if turn.role == "system"]
            if isinstance(given, str):
                prompts += [one.text for one in rendered_turns(given) if one.role == "system"]
    return prompted_tools(prompts) if prompts else None


def _with_built_in(tools: tuple[Tool, ...], turns: list[Turn]) -> tuple[Tool, ...]:
    known = {tool.name for tool in tools}
    used = (r.name for turn in turns for r in turn.requests if r.is_built_in)
    return tools + tuple(Tool(name) for name in dict.fromkeys(used) if name not in known)


def with_written_calls(turns: list[Turn], *, lists_tools: bool) -> list[Turn]:
    """The turns with their calls found, and each result cut out into a turn of its own.

    Where the log has calls as structures, ReAct's words in a text are only prose.
    """
    own = [turn.text for turn in turns if turn.role == "assistant"]
    is_run = lists_tools or any(turn.outcomes for turn in turns)
    has_tags = any(
        text_calls.tagged_calls(text, nameless=lists_tools, unwrapped=is_run) for text in own
    )
    has_tags = has_tags or any(map(_has_exchange, own))
    told = [turn.text for turn in turns if turn.role == "user"]
    has_tags = has_tags or any(text.lstrip().startswith("<tool_response>") for text in told)
    is_react = not has_tags and not any(turn.requests for turn in turns)
    is_react = is_react and (
        text_calls.is_react("\n".join(turn.text for turn in turns if _may_be_react(turn)))
        or (lists_tools and any(map(text_calls.react_calls, own)))
    )
    if not has_tags and not is_react:
        return turns
    turns = [_with_results(turn, is_react) for turn in turns]
    # Where results come in messages of their own, one in the policy's text is its invention.
    is_transcript = not any(turn.outcomes for turn in turns)
    read: list[Turn] = []
    for turn in turns:
        is_text = turn.role == "assistant" and not turn.requests
        read += _cut(turn, is_react, is_transcript) if is_text else [turn]
    return read


def _has_exchange(text: str) -> bool:
    has_call = "</tool_call>" in text or "</function>" in text
    return has_call and any(text_calls.between(text, "tool_response"))


def _may_be_react(turn: Turn) -> bool:
    """A prompt that teaches the form is no use of it."""
    return turn.role == "assistant" or text_calls.opening_observation(turn.text) is not None


def _cut(turn: Turn, is_react: bool, is_transcript: bool) -> Iterator[Turn]:
    text, position, thinking = turn.text, 0, turn.thinking
    results = (
        text_calls.observations(text) if is_react else text_calls.between(text, "tool_response")
    )
    for start, end, body in [*(results if is_transcript else ()), (len(text), len(text), None)]:
        header = _TO_THE_TOOL.search(text, max(position, start - _MAX_HEADER_CHARS), start)
        piece = text[position : header.start() if header and body is not None else start]
        if piece.strip() or thinking or not text.strip():
            offset = position + len(piece) - len(piece.lstrip())
            piece = piece.strip()
            calls = (
                text_calls.react_calls(piece)
                if is_react
                else text_calls.tagged_calls(piece, nameless=True, unwrapped=True)
            )
            yield replace(
                turn,
                parts=(piece,),
                thinking=thinking,
                written_calls=tuple(calls),
                start=None if turn.start is None else turn.start + offset,
            )
        if body is not None:
            yield Turn("tool", outcomes=(LoggedResult(ToolResult(body)),), message=turn.message)
        header = _FROM_THE_TOOL.match(text, end)
        position, thinking = header.end() if header else end, ""


def _with_results(turn: Turn, is_react: bool) -> Turn:
    """Many harnesses hand results back in the user's role."""
    if turn.role != "user":
        return replace(turn, outcomes=tuple(o for held in turn.outcomes for o in _unwrapped(held)))
    text = turn.text
    if is_react and (body := text_calls.opening_observation(text)) is not None:
        found, rest = [body], ""
    elif not is_react and text.lstrip().startswith("<tool_response>"):
        elements = list(text_calls.between(text, "tool_response"))
        found, rest = [body for _, _, body in elements], text[elements[-1][1] :].strip()
    else:
        return turn
    outcomes = tuple(LoggedResult(ToolResult(body)) for body in found)
    return replace(turn, parts=(rest,), speaker="", outcomes=turn.outcomes + outcomes)


def _unwrapped(outcome: LoggedResult) -> list[LoggedResult]:
    text = outcome.result.text
    if text.lstrip().startswith("<tool_response>"):
        bodies = [body for _, _, body in text_calls.between(text, "tool_response")]
    else:
        bodies = [text_calls.opening_observation(text) or text]
    return [replace(outcome, result=replace(outcome.result, text=body)) for body in bodies]
