"""A log's messages as turns, however its provider or framework spells calls and results."""

import json
import re
from dataclasses import replace
from typing import Any

from misstep.core import InputError, ToolResult
from misstep.core.text import sections
from misstep.data.layouts import names
from misstep.data.layouts.agents.text_calls import split_call
from misstep.data.layouts.agents.turns import LoggedCall, LoggedResult, Turn
from misstep.data.values import decode_cell, describe

_OWN_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call")
_CALL_ENDINGS = ("tool_use", "_call")
_RESULT_ENDINGS = ("tool_result", "_call_output", "_call_response", "function_response")
_ARGUMENTS = ("arguments", "input", "args", "parameters", "action", "operation", "server_tool_call")
_RESULT_KEYS = ("content", "output", "response", "result", "value", "text", "parts")
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri", "screenshot")
_TEXT_KINDS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")


def fields_of(value: dict[str, Any]) -> dict[str, Any]:
    """An object under its keys' usual spellings, without the nulls."""
    return {names.canonical(key): item for key, item in value.items() if item is not None}


def first_of(fields: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in fields:
            return fields[key]
    return None


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def without_nulls(value: Any) -> Any:
    """A copy without the nulls in its objects, with which Parquet pads them to the same keys."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def kind_of(block: dict[str, Any]) -> str:
    """The type of a content block. Gemini's and Bedrock's have none, and are known by their key."""
    keys = (
        k for k in ("function_call", "function_response", "tool_use", "tool_result") if k in block
    )
    return str(block.get("type") or next(keys, "")).replace("-", "_")


def is_call(kind: str) -> bool:
    return kind.endswith(_CALL_ENDINGS)


def is_result(kind: str) -> bool:
    return kind.endswith(_RESULT_ENDINGS)


def media_mark(block: dict[str, Any]) -> str | None:
    kind = kind_of(block)
    if "image_url" in block or kind in ("blob", "uri"):
        return f"[{block.get('modality', 'image')}]"
    return next((f"[{medium}]" for medium in _MEDIA if medium in kind.split("_")), None)


def text_of(block: dict[str, Any]) -> str | None:
    text = block.get("content") if kind_of(block) in _TEXT_KINDS else None
    return next((t for t in (block.get("text"), text) if isinstance(t, str)), None)


def read_request(value: Any, where: str, *, is_padded: bool, kind: str = "") -> LoggedCall:
    """One tool call of a log. `kind` is its type, if it stands among other blocks or items."""
    if not isinstance(value, dict):
        raise InputError(f"a tool call in {where} must be an object, but is {describe(value)}")
    outer = fields_of(value)
    inner = first_of(outer, "function", "function_call", "custom", "tool_use")
    call = outer | fields_of(inner) if isinstance(inner, dict) else outer
    is_built_in = bool(kind) and kind not in _OWN_CALLS
    name = first_of(call, "name", "tool_name") or (inner if isinstance(inner, str) else None)
    if name is None and is_built_in:
        name = kind.removesuffix("_call")
    arguments = first_of(call, *_ARGUMENTS)
    if arguments is None and is_built_in:
        arguments = {key: call[key] for key in ("queries", "code") if key in call}
    if not isinstance(name, str) and "name" not in call:
        raise InputError(f"a tool call in {where} has no name")
    if not isinstance(arguments, str):
        arguments = {} if arguments is None else arguments
        arguments = as_json(without_nulls(arguments) if is_padded else arguments)
    return LoggedCall(
        str(name or ""),
        arguments,
        str(first_of(call, "call_id", "tool_call_id", "tool_use_id", "id") or "").strip(),
        takes_json="custom" not in outer and kind != "custom_tool_call",
        is_built_in=is_built_in,
        result=_own_result(call) if is_built_in else None,
    )


def read_outcome(fields: dict[str, Any], *, is_padded: bool) -> LoggedResult:
    if isinstance(inner := first_of(fields, "function_response", "tool_result"), dict):
        fields = fields_of(inner)
    content = first_of(fields, *_RESULT_KEYS, "server_tool_call_response", "error")
    content = without_nulls(content) if is_padded else content
    call_id = first_of(fields, "tool_call_id", "tool_use_id", "call_id", "id")
    return LoggedResult(
        ToolResult(result_text(content), _is_error(fields, content)),
        "" if call_id is None else str(call_id).strip(),
        str(first_of(fields, "name", "tool_name") or ""),
    )


def _own_result(item: dict[str, Any]) -> ToolResult | None:
    """A built-in tool of the Responses API keeps its result in the item of the call."""
    content = first_of(item, "output", "outputs", "results", "error")
    if content is None and item.get("status") != "failed":
        return None
    return ToolResult(result_text(content), _is_error(item, content))


def _is_error(fields: dict[str, Any], content: Any) -> bool | None:
    if isinstance(flag := fields.get("is_error"), bool):
        return flag
    is_failure = isinstance(content, dict) and str(content.get("type")).endswith("_error")
    if is_failure or fields.get("status") in ("error", "failed") or fields.get("error"):
        return True
    return None  # LangChain's status is "success" unless the tool raised


def result_text(content: Any) -> str:
    """A tool's result as text. Blocks give their text or a mark, and other data becomes JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    items = content if isinstance(content, list) else [content]
    texts = [_block_text(item) if isinstance(item, dict) else None for item in items]
    if all(text is None for text in texts):
        return as_json(content)
    return "\n\n".join(as_json(i) if t is None else t for i, t in zip(items, texts, strict=True))


def _block_text(item: dict[str, Any]) -> str | None:
    """A tool's own record may have a `text` or a `type` too, and must not lose its other keys."""
    block = fields_of(item)
    if kind_of(block) in _TEXT_KINDS or set(block) == {"text"}:
        return text_of(block)
    has_payload = block.keys() & {"source", "data", "image_url", "file_data", "file_id", "modality"}
    return media_mark(block) if has_payload else None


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
    if "role" in value:
        return True
    fields = fields_of(value)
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
    if "role" in fields:
        return False
    kind = str(fields.get("type"))
    is_known = is_call(kind) or is_result(kind) or kind.startswith("mcp_")
    is_known = is_known and bool(fields.keys() & {"id", "call_id", "name", "tool_use_id"})
    is_thinking = kind == "reasoning" and bool(fields.keys() & {"summary", "id"})
    return is_known or is_thinking


def read_turns(value: Any, column: str, *, is_padded: bool = False) -> list[Turn]:
    """The turns of a list of messages. `is_padded` says that the container added nulls."""
    turns: list[Turn] = []
    after_item = False
    for index, message in enumerate(value if isinstance(value, list) else [value]):
        where = f"message {index + 1} in {column!r}"
        if not isinstance(message, dict):
            raise InputError(f"{where} must be an object with a role, but is {describe(message)}")
        if not after_item and (plain := _plain_turn(message, index)):
            turns.append(plain)
            continue
        fields = _unwrapped(fields_of(message))
        if _is_no_turn(fields, turns):
            continue
        is_item = _is_item(fields)
        if is_item:
            role = "tool" if is_result(fields["type"]) else "assistant"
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


def _plain_turn(message: dict[str, Any], index: int) -> Turn | None:
    """The commonest message: a usual role, a text, and nothing else."""
    role, content = message.get("role"), message.get("content")
    if len(message) == 2 and role in ("system", "user", "assistant") and isinstance(content, str):
        return Turn(role, (content,), message=index)
    return None


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """LangChain gives the role as `type`, and may keep the rest under `data`."""
    if "role" in fields or fields.get("type") not in _LANGCHAIN:
        return fields
    data = fields.get("data")
    return (fields_of(data) if isinstance(data, dict) else fields) | {"role": fields["type"]}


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
    content = first_of(fields, *_CONTENT)
    thoughts = (fields[key] for key in names.THINKING if isinstance(fields.get(key), str))
    thinking = next(filter(None, thoughts), "")
    turn = Turn(role, thinking=thinking, speaker=speaker, message=index)
    if role == "tool":
        turn = replace(turn, speaker="") if fields.get("type") == _SUMMARY else turn
        return replace(turn, outcomes=_outcomes(fields, content, is_padded))
    if role == "call":
        return replace(turn, role="assistant", parts=_spelled_calls(content, where, is_padded))
    turn = _read_content(turn, content, where, is_padded)
    calls = first_of(fields, "tool_calls") or fields.get("function_call") or []
    calls = decode_cell(calls) if isinstance(calls, str) else calls
    calls = calls if isinstance(calls, list) else [calls]
    if isinstance(unparsed := fields.get("invalid_tool_calls"), list):  # LangChain's
        calls = calls + unparsed
    in_content = {request.id for request in turn.requests} - {""}
    listed = (
        read_request(call, where, is_padded=is_padded)
        for call in calls
        if not isinstance(call, dict) or not call or any(without_nulls(call).values())
    )
    requests = tuple(request for request in listed if request.id not in in_content)
    if isinstance(refusal := fields.get("refusal"), str):
        turn = replace(turn, parts=(*turn.parts, refusal))
    return replace(turn, parts=turn.parts + requests)


def _role_and_speaker(fields: dict[str, Any], where: str) -> tuple[str, str]:
    """A role that no API has is a speaker's name, as in `Orchestrator (thought)`."""
    speaker = next((fields[k].strip() for k in _SPEAKER if isinstance(fields.get(k), str)), "")
    given = first_of(fields, "role", "from") or speaker
    if not isinstance(given, str) or not given.strip():
        raise InputError(f"{where} has no role")
    role = _AUTOGEN.get(str(fields.get("type"))) or _ROLES.get(given.strip().lower())
    if role is None:
        return "assistant", speaker or _ASIDE.sub("", given.strip())
    is_only_a_role = speaker.lower() in ("user", "human", role) or speaker.startswith("example_")
    return role, "" if is_only_a_role and role != "assistant" else speaker


def _outcomes(fields: dict[str, Any], content: Any, is_padded: bool) -> tuple[LoggedResult, ...]:
    """A tool's message is one result, or holds a list of them."""
    listed = fields.get("tool_responses") or content
    if isinstance(listed, list) and listed and all(isinstance(item, dict) for item in listed):
        items = [fields_of(item) for item in listed]
        if all(
            is_result(kind_of(item)) or item.keys() & {"call_id", "tool_call_id"} for item in items
        ):
            return tuple(read_outcome(item, is_padded=is_padded) for item in items)
    return (read_outcome(fields, is_padded=is_padded),)


def _spelled_calls(content: Any, where: str, is_padded: bool) -> tuple[str | LoggedCall, ...]:
    """ShareGPT's `function_call` turn holds one call or a list of them, as JSON text."""
    if isinstance(content, str):
        start = sections(content)[-1].start
        thought, body = content[:start], content[start:]
        calls = decode_cell(body) if body.lstrip().startswith("[") else None
        if not isinstance(calls, list):
            name, arguments, takes_json = split_call(body) or ("", body, True)
            return thought, LoggedCall(name, arguments, takes_json=takes_json)
        return thought, *_spelled_calls(calls, where, is_padded=False)
    calls = content if isinstance(content, list) else [content]
    return tuple(read_request(call, where, is_padded=is_padded) for call in calls)


def _read_content(turn: Turn, content: Any, where: str, is_padded: bool) -> Turn:
    parts: list[str | LoggedCall] = []
    thoughts = [turn.thinking] if turn.thinking else []
    outcomes, media = [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            parts += [] if part is None else [str(part)]
            continue
        block = fields_of(part)
        kind = kind_of(block)
        if kind in ("thinking", "reasoning") or block.get("thought") is True:
            thought = next(filter(None, map(block.get, ("thinking", "text", "content"))), None)
            thoughts.append(result_text(thought or block.get("summary") or None))
        elif is_call(kind):
            parts.append(read_request(part, where, is_padded=is_padded, kind=kind))
        elif is_result(kind):
            outcomes.append(read_outcome(block, is_padded=is_padded))
        elif (text := text_of(block)) is not None:
            parts.append(text)
        elif mark := media_mark(block):
            media.append(mark)
    return replace(
        turn,
        parts=tuple(parts),
        thinking="\n\n".join(thoughts),
        outcomes=tuple(outcomes),
        media=tuple(media),
    )
