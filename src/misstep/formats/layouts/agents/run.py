"""Telling a run from a chat or a solution, and reading it with what its row adds."""

from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.core.tools import Tool
from misstep.core.trace import Message
from misstep.formats.layouts import chat, names
from misstep.formats.layouts.agents import blocks, offered
from misstep.formats.layouts.agents.assembly import assemble
from misstep.formats.layouts.agents.messages import read_turns
from misstep.formats.layouts.agents.turn import Turn
from misstep.formats.layouts.agents.written import with_written_calls
from misstep.formats.layouts.rendered import rendered_turns
from misstep.formats.layouts.row import Row, Solution


def read_run(
    row: Row, column: str, value: Any, tools: tuple[Tool, ...] | None = None
) -> Solution | None:
    """The run in a chat, a text or a list of texts; None if it has no tools and no speakers."""
    is_chat = chat.is_chat(value) or _has_only_names(column, value)
    if is_chat:
        listed = [row.structure(other) for other in row.filled(*names.TOOLS)]
        is_padded = row.is_padded or offered.pads_with_nulls(listed)
        turns = read_turns(value, column, is_padded=is_padded)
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
    """`tools` are those that the turns came with, and `is_run` says that they surely are a run."""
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


def _has_only_names(column: str, value: Any) -> bool:
    """Elsewhere, an object with a `name` and no role may be a titled step."""
    first = value[0] if isinstance(value, list) and value else None
    is_log = names.canonical(column) in (*names.CHAT, *names.HISTORY)
    return is_log and isinstance(first, dict) and bool(Row(first).filled("name"))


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
    return [Message("system", blocks.result_text(prompt)) for prompt in parts]


def _offered(row: Row, column: str, turns: list[Turn]) -> tuple[Tool, ...] | None:
    if columns := row.filled(*names.TOOLS):
        lists = [offered.listed_tools(row.cells[other]) or () for other in columns]
        return tuple(dict.fromkeys(tool for tools in lists for tool in tools)) or None
    prompts = [message.text for message in _system(row)]
    prompts += [turn.text for turn in turns if turn.role == "system"]
    for other in row.filled(*names.PROBLEM):
        if other != column and "<tools>" in str(row.cells[other]):
            given = row.structure(other)
            before = read_turns(given, other) if chat.is_chat(given) else []
            prompts += [turn.text for turn in before if turn.role == "system"]
            if isinstance(given, str):
                prompts += [one.text for one in rendered_turns(given) if one.role == "system"]
    return offered.prompted_tools(prompts)


def _with_built_in(tools: tuple[Tool, ...], turns: list[Turn]) -> tuple[Tool, ...]:
    known = {tool.name for tool in tools}
    used = (r.name for turn in turns for r in turn.requests if r.is_built_in)
    return tools + tuple(Tool(name) for name in dict.fromkeys(used) if name not in known)
