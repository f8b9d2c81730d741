"""From a log's list of messages or items to turns."""

import re
from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.formats.cells import decode_cell
from misstep.formats.layouts import names
from misstep.formats.layouts.agents import blocks
from misstep.formats.layouts.agents.tags import split_call
from misstep.formats.layouts.agents.turn import Outcome, Request, Turn
from misstep.formats.values import describe
from misstep.text.thinking import sections

_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("function_call", "function-call", "tool_call"), "call"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), "tool"),
    **dict.fromkeys(("function_response", "function-response", "tool_response"), "tool"),
    **dict.fromkeys(("tool_result",), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SPEAKER = ("name", "speaker", "agent", "agent_name", "sender", "source")
_CONTENT = ("content", "value", "text", "parts", "message")
_SUMMARY = "ToolCallSummaryMessage"
_AUTOGEN = {"ToolCallRequestEvent": "call", "ToolCallExecutionEvent": "tool", _SUMMARY: "tool"}
_LANGCHAIN = ("human", "ai", "system", "tool")
_ASIDE = re.compile(r" \([^()]*+\)\Z")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    fields = blocks.fields_of(value)
    if any(key.lower() in ("role", "from") for key in value) or _is_item(fields):
        return True
    if "source" in fields and str(fields.get("type")).endswith(("Message", "Event")):
        return True  # AutoGen's
    if fields.get("type") in ("human", "ai", "system") and fields.keys() & {"content", "data"}:
        return True  # LangChain's
    is_named = fields.keys() & {"speaker", "agent", "agent_name", "sender"}
    return bool(is_named and fields.keys() & {*_CONTENT})


def _is_item(fields: dict[str, Any]) -> bool:
    """The Responses API lists thinking, calls and results beside messages, without a role."""
    kind = str(fields.get("type"))
    is_known = blocks.is_call(kind) or blocks.is_result(kind) or kind.startswith("mcp_")
    is_known = is_known and bool(fields.keys() & {"id", "call_id", "name", "tool_use_id"})
    is_thinking = kind == "reasoning" and bool(fields.keys() & {"summary", "id"})
    return "role" not in fields and (is_known or is_thinking)


def read_turns(value: Any, column: str, *, is_padded: bool = False) -> list[Turn]:
    """`is_padded` says that nulls in arguments were added by the container."""
    turns: list[Turn] = []
    after_item = False
    for index, message in enumerate(value if isinstance(value, list) else [value]):
        where = f"message {index + 1} in {column!r}"
        if not isinstance(message, dict):
            raise InputError(f"{where} must be an object with a role, but is {describe(message)}")
        fields = _unwrapped(blocks.fields_of(message))
        if _is_no_turn(fields, turns):
            continue
        is_item = _is_item(fields)
        if is_item:
            role = "tool" if blocks.is_result(fields["type"]) else "assistant"
            turn = _read_content(Turn(role, message=index), [message], where, is_padded)
        else:
            turn = _read_message(fields, index, where, is_padded)
        # The items of one response are one turn, as are AutoGen's thought and its sequel.
        if (is_item or after_item) and turns and turn.role == turns[-1].role == "assistant":
            turns[-1] = _joined(turns[-1], turn)
        else:
            turns.append(turn)
        after_item = is_item or fields.get("type") == "ThoughtEvent"
    return turns


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """LangChain gives the role as `type`, and may keep the rest under `data`."""
    if "role" in fields or fields.get("type") not in _LANGCHAIN:
        return fields
    data = fields.get("data")
    return (blocks.fields_of(data) if isinstance(data, dict) else fields) | {"role": fields["type"]}


def _is_no_turn(fields: dict[str, Any], before: list[Turn]) -> bool:
    """Bookkeeping of the Responses API, or AutoGen's copy of the results just before it."""
    if fields.get("type") == _SUMMARY:
        return bool(before) and before[-1].role == "tool"
    return "role" not in fields and fields.get("type") in ("item_reference", "compaction")


def _joined(first: Turn, second: Turn) -> Turn:
    return replace(
        first,
        parts=first.parts + second.parts,
        thinking="\n\n".join(filter(None, (first.thinking, second.thinking))),
        outcomes=first.outcomes + second.outcomes,
    )


def _read_message(fields: dict[str, Any], index: int, where: str, is_padded: bool) -> Turn:
    role, speaker = _role_and_speaker(fields, where)
    content = blocks.first_of(fields, *_CONTENT)
    thoughts = (fields[key] for key in names.THINKING if isinstance(fields.get(key), str))
    thinking = next(filter(None, thoughts), "")
    turn = Turn(role, thinking=thinking, speaker=speaker, message=index)
    if role == "tool":
        turn = replace(turn, speaker="") if fields.get("type") == _SUMMARY else turn
        return replace(turn, outcomes=_outcomes(fields, content, is_padded))
    if role == "call":
        return replace(turn, role="assistant", parts=_spelled_calls(content, where, is_padded))
    turn = _read_content(turn, content, where, is_padded)
    calls = blocks.first_of(fields, "tool_calls") or fields.get("function_call") or []
    calls = decode_cell(calls) if isinstance(calls, str) else calls
    calls = calls if isinstance(calls, list) else [calls]
    if isinstance(unparsed := fields.get("invalid_tool_calls"), list):  # LangChain's
        calls = calls + unparsed
    in_content = {request.id for request in turn.requests} - {""}
    listed = (
        blocks.read_request(call, where, is_padded=is_padded)
        for call in calls
        if not isinstance(call, dict) or not call or any(blocks.without_nulls(call).values())
    )
    requests = tuple(request for request in listed if request.id not in in_content)
    if isinstance(refusal := fields.get("refusal"), str):
        turn = replace(turn, parts=(*turn.parts, refusal))
    return replace(turn, parts=turn.parts + requests)


def _role_and_speaker(fields: dict[str, Any], where: str) -> tuple[str, str]:
    """A role that no API has is a speaker's name, as in `Orchestrator (thought)`."""
    speaker = next((fields[k].strip() for k in _SPEAKER if isinstance(fields.get(k), str)), "")
    given = blocks.first_of(fields, "role", "from") or speaker
    if not isinstance(given, str) or not given.strip():
        raise InputError(f"{where} has no role")
    role = _AUTOGEN.get(str(fields.get("type"))) or _ROLES.get(given.strip().lower())
    if role is None:
        return "assistant", speaker or _ASIDE.sub("", given.strip())
    is_only_a_role = speaker.lower() in ("user", "human", role) or speaker.startswith("example_")
    return role, "" if is_only_a_role and role != "assistant" else speaker


def _outcomes(fields: dict[str, Any], content: Any, is_padded: bool) -> tuple[Outcome, ...]:
    """A tool's message is one result, or holds a list of them."""
    listed = fields.get("tool_responses") or content
    if isinstance(listed, list) and listed and all(isinstance(item, dict) for item in listed):
        items = [blocks.fields_of(item) for item in listed]
        if all(
            blocks.is_result(blocks.kind_of(item)) or item.keys() & {"call_id", "tool_call_id"}
            for item in items
        ):
            return tuple(blocks.read_outcome(item, is_padded=is_padded) for item in items)
    return (blocks.read_outcome(fields, is_padded=is_padded),)


def _spelled_calls(content: Any, where: str, is_padded: bool) -> tuple[str | Request, ...]:
    """ShareGPT's `function_call` turn holds one call or a list of them, as JSON text."""
    if isinstance(content, str):
        start = sections(content)[-1].start
        thought, body = content[:start], content[start:]
        calls = decode_cell(body) if body.lstrip().startswith("[") else None
        if not isinstance(calls, list):
            name, arguments, takes_json = split_call(body) or ("", body, True)
            return thought, Request(name, arguments, takes_json=takes_json)
        return thought, *_spelled_calls(calls, where, is_padded=False)
    calls = content if isinstance(content, list) else [content]
    return tuple(blocks.read_request(call, where, is_padded=is_padded) for call in calls)


def _read_content(turn: Turn, content: Any, where: str, is_padded: bool) -> Turn:
    parts: list[str | Request] = []
    thoughts = [turn.thinking] if turn.thinking else []
    outcomes, media = [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            parts += [] if part is None else [str(part)]
            continue
        block = blocks.fields_of(part)
        kind = blocks.kind_of(block)
        if kind in ("thinking", "reasoning") or block.get("thought") is True:
            thought = next(filter(None, map(block.get, ("thinking", "text", "content"))), None)
            thoughts.append(blocks.result_text(thought or block.get("summary") or None))
        elif blocks.is_call(kind):
            parts.append(blocks.read_request(part, where, is_padded=is_padded, kind=kind))
        elif blocks.is_result(kind):
            outcomes.append(blocks.read_outcome(block, is_padded=is_padded))
        elif (text := blocks.text_of(block)) is not None:
            parts.append(text)
        elif mark := blocks.media_mark(block):
            media.append(mark)
    return replace(
        turn,
        parts=tuple(parts),
        thinking="\n\n".join(thoughts),
        outcomes=tuple(outcomes),
        media=tuple(media),
    )
