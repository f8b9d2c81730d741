"""A trace as the fields of a scored row, and its hash. What is empty is left out."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from misstep.core.trace import Message, Step, Tool, ToolCall, ToolResult, Trace

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def setting_to_json(trace: Trace) -> dict[str, Any]:
    fields: dict[str, Any] = {"is_agent_run": True} if trace.is_agent_run else {}
    if trace.tools is not None:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "schema": tool.schema}
            for tool in trace.tools
        ]
    if trace.passages:
        fields["passages"] = list(trace.passages)
    return fields


def turn_to_json(step: Step, fields: dict[str, Any] | None = None) -> dict[str, Any]:
    """What a step has beyond its text: whether it is thinking, and in a run its calls.

    That is added to `fields`, if they are given.
    """
    fields = _with_turn({} if fields is None else fields, step)
    if step.is_thinking:
        fields["is_thinking"] = True
    return fields


def _with_turn(fields: dict[str, Any], step: Step) -> dict[str, Any]:
    if step.speaker:
        fields["speaker"] = step.speaker
    if step.message is not None:
        fields["message"] = step.message
    if step.calls:
        fields["calls"] = list(map(_call_to_json, step.calls))
    if step.replies:
        fields["replies"] = messages_to_json(step.replies)
    return fields


def messages_to_json(messages: Iterable[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "text": message.text} for message in messages]


def _call_to_json(call: ToolCall) -> dict[str, Any]:
    result = call.result
    return {
        "name": call.name,
        "arguments": call.arguments,
        "span": list(call.span),
        "id": call.id,
        "takes_json": call.takes_json,
        "result": result and {"text": result.text, "is_error": result.is_error},
    }


def trace_sha256(trace: Trace) -> str:
    """Of all that a verdict can rest on. docs/reference/scored-files.md has the formula."""
    steps = [_with_turn({"text": step.text}, step) for step in trace.steps]
    seen = {"problem": trace.problem, "steps": steps, **setting_to_json(trace)}
    if trace.context:
        seen["context"] = messages_to_json(trace.context)
    if trace.reference is not None:
        seen |= {"answer": trace.reference.answer, "gold": trace.reference.steps}
    return hashlib.sha256(_CANONICAL.encode(seen).encode()).hexdigest()


def stored_trace(row: Mapping[str, Any]) -> Trace:
    """The trace of a row that is known to be valid."""
    tools = row.get("tools")
    return Trace(
        row["problem"],
        tuple(map(_step, row["steps"])),
        row["id"],
        _messages((row.get("source") or {}).get("context", ())),
        is_agent_run=row.get("is_agent_run", False),
        tools=None if tools is None else tuple(map(_tool, tools)),
        passages=tuple(row.get("passages", ())),
    )


def _tool(fields: Mapping[str, Any]) -> Tool:
    return Tool(fields["name"], fields.get("description", ""), fields.get("schema"))


def _messages(turns: Iterable[Mapping[str, str]]) -> tuple[Message, ...]:
    return tuple(Message(turn["role"], turn["text"]) for turn in turns)


def _step(fields: Mapping[str, Any]) -> Step:
    return Step(
        fields["text"],
        fields["start"],
        fields["end"],
        speaker=fields.get("speaker", ""),
        calls=tuple(map(_call, fields.get("calls", ()))),
        replies=_messages(fields.get("replies", ())),
        message=fields.get("message"),
        is_thinking=fields.get("is_thinking", False),
    )


def _call(fields: Mapping[str, Any]) -> ToolCall:
    result = fields.get("result")
    return ToolCall(
        fields["name"],
        fields["arguments"],
        span=(fields["span"][0], fields["span"][1]),
        id=fields.get("id", ""),
        takes_json=fields.get("takes_json", True),
        result=ToolResult(result["text"], result.get("is_error")) if result else None,
    )
