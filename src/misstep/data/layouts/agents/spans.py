"""The OpenTelemetry spans of one trace as turns, by the GenAI conventions.

Each model call repeats the chat so far, which counts once.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from misstep.core import InputError, Tool, ToolResult
from misstep.data.layouts.agents import messages, text_calls
from misstep.data.layouts.agents.messages import (
    fields_of,
    first_of,
    is_call,
    is_result,
    kind_of,
    read_turns,
)
from misstep.data.layouts.agents.tools import listed_tools
from misstep.data.layouts.agents.turns import LoggedCall, LoggedResult, Turn
from misstep.data.values import decode_cell, describe

_EVENT_ROLE = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NUMBER = re.compile(r"\d{1,25}(?:\.\d{1,12})?")
_MAX_LEVELS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    id: str
    parent: str
    start: Decimal
    end: Decimal
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]
    tool: str | None
    """The name of the tool, if this span ran one."""
    error: str | None
    is_whole: bool
    """False if the exporter dropped attributes."""

    def inputs(self) -> list[Any]:
        """The chat that the model was sent, in the newest form that the span has."""
        messages = self._listed("gen_ai.input.messages", "gen_ai.prompt", "user") or [
            {"role": found[1], **_event_body(fields)}
            for name, fields in self.events
            if (found := _EVENT_ROLE.fullmatch(name))
        ]
        system = self.decoded("gen_ai.system_instructions")
        return [{"role": "system", "content": system}, *messages] if system else messages

    def output(self) -> Any:
        """The first of the model's choices, or None."""
        choices = self._listed("gen_ai.output.messages", "gen_ai.completion", "assistant") or [
            _event_body(fields) for name, fields in self.events if name == "gen_ai.choice"
        ]
        if not choices or not isinstance(choices[0], dict):
            return None
        message = _decoded(choices[0].get("message", choices[0]))
        if not isinstance(message, dict):
            message = {"content": message}
        return {"tool_calls": choices[0].get("tool_calls"), **message, "role": "assistant"}

    def definitions(self) -> Any:
        return self.decoded("gen_ai.tool.definitions") or self._indexed("llm.request.functions")

    def decoded(self, key: str) -> Any:
        return _decoded(self.attributes.get(key))

    def _listed(self, key: str, older: str, role: str) -> list[Any]:
        value = self.decoded(key) or self._indexed(older) or self.decoded(older)
        if isinstance(value, str) and value.lstrip().startswith("[{"):
            raise InputError(
                f"the messages of span {self.id} are not valid JSON; "
                "the exporter's limit on an attribute's length may have cut them off"
            )
        items = value if isinstance(value, list) else [value] if value else []
        return [
            {"role": role, **fields_of(item)}
            if isinstance(item, dict)
            else {"role": role, "content": item}
            for item in items
        ]

    def _indexed(self, prefix: str) -> list[Any]:
        """`gen_ai.prompt.0.tool_calls.1.name` and its kind, as the lists that they spell."""
        tree: dict[str, Any] = {}
        for key, value in self.attributes.items():
            if key.startswith(f"{prefix}."):
                *path, last = key[len(prefix) + 1 :].split(".", _MAX_LEVELS)
                node = tree
                for part in path:
                    if not isinstance(node.get(part), dict):
                        node[part] = {}
                    node = node[part]
                node[last] = _blocks_or_text(value) if last == "content" else value
        listed = _with_lists({key: item for key, item in tree.items() if key.isdecimal()})
        return listed if isinstance(listed, list) else []


def read_span(value: Any, number: int) -> Span:
    if not isinstance(value, dict):
        raise InputError(f"span {number} must be an object, but is {describe(value)}")
    fields = fields_of(value)
    context = fields.get("context")
    fields = (fields_of(context) if isinstance(context, dict) else {}) | fields
    attributes = _attributes(first_of(fields, "attributes", "tags"))
    listed = _decoded(fields.get("events"))
    events = [
        (
            str(event.get("name")),
            _attributes(event.get("attributes")) | _attributes(event.get("body")),
        )
        for event in (listed if isinstance(listed, list) else ())
        if isinstance(event, dict)
    ]
    for _, details in events:  # content may be kept on an event, under the same names
        attributes = {k: v for k, v in details.items() if k.startswith("gen_ai.")} | attributes
    name = str(fields.get("name", ""))
    operation = attributes.get("gen_ai.operation.name") or name.partition(" ")[0]
    tool = attributes.get("gen_ai.tool.name") or name.removeprefix("execute_tool ")
    start = _time(fields, "start")
    return Span(
        id=str(fields.get("span_id") or number),
        parent=str(first_of(fields, "parent_span_id", "parent_id") or ""),
        start=start,
        end=max(start, _time(fields, "end")),
        attributes=attributes,
        events=events,
        tool=str(tool) if operation == "execute_tool" else None,
        error=_error(fields.get("status"), attributes, events),
        is_whole=not fields.get("dropped_attributes_count"),
    )


def _decoded(value: Any) -> Any:
    return decode_cell(value) if isinstance(value, str) else value


def _blocks_or_text(value: Any) -> Any:
    listed = _decoded(value)
    is_list = isinstance(listed, list) and bool(listed)
    kinds = [kind_of(b) if isinstance(b, dict) else "" for b in listed] if is_list else []
    is_blocks = any(k == "text" or is_call(k) or is_result(k) for k in kinds)
    return listed if is_blocks else value


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in node.items()}


def _event_body(fields: dict[str, Any]) -> dict[str, Any]:
    body = _decoded(fields.get("gen_ai.event.content"))
    body = dict(body if isinstance(body, dict) else fields)
    return body | ({"content": _blocks_or_text(body["content"])} if "content" in body else {})


def _attributes(value: Any) -> dict[str, Any]:
    """OTLP lists keys with typed values; other exporters write a plain object."""
    value = _decoded(value)
    if isinstance(value, list):
        pairs = [pair for pair in value if isinstance(pair, dict) and "key" in pair]
        return {str(pair["key"]): _untyped(pair.get("value")) for pair in pairs}
    if not isinstance(value, dict):
        return {}
    value = _untyped(value)
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def _untyped(value: Any) -> Any:
    filled = [key for key in value if value[key] is not None] if isinstance(value, dict) else []
    if len(filled) != 1 or not filled[0].endswith(("Value", "_value")):
        return None if value == {} else value
    kind, inner = filled[0], value[filled[0]]
    values = (inner.get("values") if isinstance(inner, dict) else None) or []
    if kind.startswith("array") and isinstance(values, list):
        return list(map(_untyped, values))
    if kind.startswith("kvlist"):
        return _attributes(values)
    is_integer = kind.startswith("int") and re.fullmatch(r"-?\d{1,20}", str(inner))
    return int(inner) if is_integer else inner


def _time(fields: dict[str, Any], edge: str) -> Decimal:
    """Only the order matters, so the unit does not. Spans without times keep the file's order."""
    given = str(first_of(fields, f"{edge}_time_unix_nano", f"{edge}_time", edge))
    try:
        return Decimal(
            given if _NUMBER.fullmatch(given) else datetime.fromisoformat(given).timestamp()
        )
    except (ValueError, OverflowError):
        return Decimal(0)


def _error(
    status: Any, attributes: dict[str, Any], events: list[tuple[str, dict[str, Any]]]
) -> str | None:
    status = fields_of(status) if isinstance(status, dict) else {"code": status}
    code = str(first_of(status, "code", "status_code")).upper()
    if code not in ("2", "ERROR", "STATUS_CODE_ERROR") and not attributes.get("error.type"):
        return None
    causes = [first_of(status, "message", "description")]
    causes += [fields.get("exception.message") for name, fields in events if name == "exception"]
    return str(next(filter(None, [*causes, attributes.get("error.type")]), "error"))


_MAX_ANCESTORS = 100


@dataclass(slots=True, eq=False)
class _Call:
    request: LoggedCall
    ran: Span | None = None
    told: ToolResult | None = None
    """The result as the model was given it."""

    def answered(self) -> LoggedCall:
        result = self.told or self.request.result
        if self.ran is not None:
            value = self.ran.attributes.get("gen_ai.tool.call.result")
            if result is None and (value is not None or self.ran.error):
                result = ToolResult(
                    messages.result_text(self.ran.error if value is None else value)
                )
            if result is not None and self.ran.error:
                result = replace(result, is_error=True)
        return replace(self.request, result=result)


class _Chat:
    def __init__(self) -> None:
        self._turns: list[tuple[Turn, list[_Call]]] = []
        self._by_id: dict[str, list[_Call]] = {}
        self._latest: tuple[Turn, list[_Call]] = (Turn("assistant"), [])
        self._heard = Counter[object]()
        self._lacks_replies = True

    def turns(self) -> Iterator[Turn]:
        for turn, calls in self._turns:
            answered = (call.answered() for call in calls)
            parts = (next(answered) if isinstance(p, LoggedCall) else p for p in turn.parts)
            yield replace(turn, parts=tuple(parts))

    def hear(self, turns: list[Turn]) -> None:
        """Add what is new in a model's input. Its own turns are known from its outputs."""
        counts = Counter[object]()

        def is_new(key: object) -> bool:
            counts[key] += 1
            return counts[key] > self._heard[key]

        for turn in turns:
            if turn.role == "assistant":
                if is_new(_said(turn)) and self._lacks_replies:
                    self._add(turn)
                continue
            new = [o for o in turn.outcomes if is_new((o.id, o.result.text)) and not self._tell(o)]
            is_said = bool(turn.text or turn.media) and is_new((turn.role, turn.text))
            if new or is_said:
                self._add(replace(turn, parts=turn.parts if is_said else (), outcomes=tuple(new)))
        self._heard |= counts
        self._lacks_replies = True

    def reply(self, turn: Turn) -> None:
        self._add(turn)
        self._heard[_said(turn)] += 1
        self._lacks_replies = False

    def run(self, span: Span, speaker: str) -> None:
        """A tool that no recorded turn asked for is a step of its own."""
        name, call_id = span.tool or "", str(span.attributes.get("gen_ai.tool.call.id") or "")
        if call := next((c for c in self._fitting(call_id, name) if c.ran is None), None):
            call.ran = span
            return
        text = self._latest[0].text
        if any(
            call.name == name
            for call in text_calls.tagged_calls(text) + text_calls.react_calls(text)
        ):
            return  # the text has the call, and the next input its result
        given = span.attributes.get("gen_ai.tool.call.arguments")
        arguments = given if isinstance(given, str | None) else messages.as_json(given)
        request = LoggedCall(name, arguments or "", call_id, takes_json=given is not None)
        self.reply(Turn("assistant", (request,), speaker=speaker))
        self._latest[1][0].ran = span

    def _add(self, turn: Turn) -> None:
        calls = list(map(_Call, turn.requests))
        self._turns.append((replace(turn, message=None), calls))
        if turn.role == "assistant":
            self._latest = self._turns[-1]
            for call in calls:
                self._by_id.setdefault(call.request.id, []).append(call)

    def _tell(self, outcome: LoggedResult) -> bool:
        for call in self._fitting(outcome.id, outcome.name):
            if call.told is None:
                call.told = outcome.result
                return True
        return False

    def _fitting(self, call_id: str, name: str) -> list[_Call]:
        if call_id and call_id in self._by_id:
            return self._by_id[call_id]
        calls = (call for call in self._latest[1] if not (call_id and call.request.id))
        return [call for call in calls if name in ("", call.request.name)]


def _said(turn: Turn) -> object:
    """Calls are spelled anew when they are sent back, so their arguments may differ."""
    return turn.text.strip(), tuple((request.id, request.name) for request in turn.requests)


def read_spans(values: list[Any], *, is_padded: bool) -> tuple[list[Turn], tuple[Tool, ...] | None]:
    """The turns, and the tools if every span that called one lists those on offer."""
    spans = [read_span(value, number) for number, value in enumerate(values, 1)]
    by_id = {span.id: span for span in spans}
    outputs = {id(span): span.output() for span in spans if span.tool is None}
    # An agent's span repeats the last reply of the model calls inside it.
    speaking = (span for span in spans if outputs.get(id(span)))
    outer = {id(ancestor) for span in speaking for ancestor in _lineage(span, by_id)[1:]}
    chat, lists = _Chat(), []
    for span, is_end in _in_order(spans):
        lineage, where = _lineage(span, by_id), f"span {span.id}"
        speaker = str(_inherited(lineage, "gen_ai.agent.name") or "")
        if span.tool is not None:
            if not is_end and not any(other.tool == span.tool for other in lineage[1:]):
                chat.run(span, speaker)
        elif not is_end:
            if inputs := span.inputs():
                chat.hear(read_turns(inputs, where, is_padded=is_padded))
        elif outputs[id(span)] and id(span) not in outer:
            [turn] = read_turns(outputs[id(span)], where, is_padded=is_padded)
            chat.reply(replace(turn, speaker=turn.speaker or speaker))
            listing = next((other for other in lineage if other.definitions()), span)
            tools = listed_tools(listing.definitions()) if listing.is_whole else None
            lists += [tools] if tools or turn.requests else []
    turns = list(chat.turns())
    if not any(turn.role == "assistant" for turn in turns):
        raise InputError(
            "no span of this trace has a model's reply or runs a tool; messages such as "
            "gen_ai.output.messages are recorded only if the instrumentation is told to"
        )
    return turns, _all_offered(lists)


def _in_order(spans: list[Span]) -> list[tuple[Span, bool]]:
    """Each span's start and end. A model is asked at the one, and has replied at the other."""
    edges: list[tuple[Decimal, Decimal, int, bool]] = []
    for index, span in enumerate(spans):
        edges += [(span.start, span.start, index, False), (span.end, span.start, index, True)]
    return [(spans[index], is_end) for _, _, index, is_end in sorted(edges)]


def _lineage(span: Span, by_id: dict[str, Span]) -> list[Span]:
    lineage = [span]
    while len(lineage) < _MAX_ANCESTORS and (parent := by_id.get(lineage[-1].parent)):
        if parent is span:
            break
        lineage.append(parent)
    return lineage


def _inherited(lineage: list[Span], key: str) -> Any:
    return next((span.attributes[key] for span in lineage if key in span.attributes), None)


def _all_offered(lists: list[tuple[Tool, ...] | None]) -> tuple[Tool, ...] | None:
    """A tool whose schema changes along the way has none that every call must meet."""
    by_name: dict[str, Tool] = {}
    for tools in lists:
        if tools is None:
            return None
        for tool in tools:
            if by_name.setdefault(tool.name, tool).schema != tool.schema:
                by_name[tool.name] = replace(tool, schema=None)
    return tuple(by_name.values()) or None
