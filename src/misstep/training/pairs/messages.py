"""An agent's run as chat messages, in the layout that TRL and chat templates take for tools."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias

from misstep.core.trace import Step, Tool, ToolCall, Trace
from misstep.data.layouts.agents.tools import prompted_tools
from misstep.models.transcript import with_passages

Turn: TypeAlias = dict[str, Any]


def prompt_before(trace: Trace, index: int) -> list[Turn]:
    """All that the policy had seen when it began step `index`."""
    turns = [_said(message.role, message.text) for message in trace.context]
    if not _is_asked_later(trace, index):
        turns.append(_said("user", with_passages(trace)))
    for number, step in enumerate(trace.steps[:index]):
        turns += [written(step, number), *_answers(step, number)]
    return turns


def written(step: Step, number: int) -> Turn:
    """Calls that a chat template could not write back as they were stay in the text."""
    turn = _said("assistant", step.text) | ({"name": step.speaker} if step.speaker else {})
    if not _has_structured_calls(step):
        return turn
    edges = [0, *(edge for call in step.calls for edge in call.span), len(step.text)]
    prose = (step.text[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True))
    calls = [
        {"id": id_, "type": "function", "function": {"name": c.name, "arguments": _arguments(c)}}
        for id_, c in zip(_ids(number), step.calls, strict=False)
    ]
    return turn | {"content": "\n\n".join(filter(None, prose)), "tool_calls": calls}


def exchanges(trace: Trace) -> Iterator[str]:
    """Two keys for each step: what it was given, and what it wrote. The log's ids play no part."""
    given: list[Turn] = []
    for number, step in enumerate(trace.steps):
        yield json.dumps([step.speaker, given])
        turn = written(step, number)
        yield json.dumps(turn | {"content": turn["content"].split()}, sort_keys=True)
        given = list(_answers(step, number))


def tools_cell(trace: Trace) -> str:
    """As JSON text, since schemas share no type. A prompt that lists them needs no second list."""
    is_prompted = prompted_tools(turn.text for turn in trace.context if turn.role == "system")
    tools = () if is_prompted else trace.tools or ()
    return json.dumps(list(map(_definition, tools)), ensure_ascii=False)


def _definition(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description}
    schema = {} if tool.schema is None else {"parameters": _object_or_text(tool.schema)}
    return {"type": "function", "function": function | schema}


def _answers(step: Step, number: int) -> Iterator[Turn]:
    is_structured = _has_structured_calls(step)
    for id_, call in zip(_ids(number), step.calls, strict=False):
        if call.result is None:
            continue
        result = _said("tool", call.result.text) | {"name": call.name}
        result |= {"is_error": True} if call.result.is_error else {}
        if is_structured:
            yield result | {"tool_call_id": id_}
        elif _is_tagged(step, call):
            yield result
        else:
            yield _said("user", f"Observation: {call.result.text}")
    yield from (_said(reply.role, reply.text) for reply in step.replies)


def _is_asked_later(trace: Trace, index: int) -> bool:
    """In a log that opens with a greeting, the problem is the user's reply to it."""
    first = trace.steps[0].message
    told = (r.text for step in trace.steps[:index] for r in step.replies if r.role == "user")
    opens = first is not None and first <= len(trace.context)
    return opens and next(told, None) == with_passages(trace)


def _has_structured_calls(step: Step) -> bool:
    return bool(step.calls) and all(
        step.text[slice(*call.span)] == f"{call.name}({call.arguments})"
        or (_is_tagged(step, call) and isinstance(_object_or_text(call.arguments), dict))
        for call in step.calls
    )


def _is_tagged(step: Step, call: ToolCall) -> bool:
    return step.text.startswith("<tool_call>", call.span[0])


def _arguments(call: ToolCall) -> dict[str, Any] | str:
    return _object_or_text(call.arguments.strip() or "{}")


def _object_or_text(text: str) -> dict[str, Any] | str:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            json.dumps(value, allow_nan=False)  # or the output would not be JSON
            return value
    return text


def _ids(number: int) -> Iterator[str]:
    """Of nine letters and digits, as Mistral's templates demand."""
    return (f"c{number:05}{place:03}" for place in count())


def _said(role: str, text: str) -> Turn:
    return {"role": role, "content": text}
