"""The turns of a log, and the steps that are made of them.

Each result goes to its call, and what others said goes to the step before. Arguments that are
written one to a tag, as by Qwen3.5, Qwen3-Coder, Nemotron and GLM, become JSON. Such a value has no
quotes, so only the tool's schema tells the text `7` from the number.
"""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

from misstep.core import Message, Step, Tool, ToolCall, ToolResult
from misstep.core.text import with_markers
from misstep.data.values import decode_cell

_PARAMETER = re.compile(
    r"\s*+(?P<whole><parameter=(?P<key>[^<>\n]{1,200})>(?:\r?\n)?+"
    r"(?P<value>(?:(?!</parameter>|<parameter=).)*+)</parameter>"
    r"|<arg_key>(?P<glm_key>[^<>]{1,200})</arg_key>\s*+"
    r"<arg_value>(?P<glm_value>(?:(?!</arg_value>|<arg_key>).)*+)</arg_value>)",
    re.DOTALL,
)
_OPENING = re.compile(r"<parameter=|<arg_key>")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
_LOOSE_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?[0-9])0*+([0-9]*+)(?:\.([0-9]*+))?")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
_MAX_SUBSCHEMAS = 200

_GAP = "\n\n"


@dataclass(frozen=True, slots=True)
class LoggedCall:
    """A call that the log holds as a structure, apart from the text."""

    name: str
    arguments: str
    id: str = ""
    _: KW_ONLY
    takes_json: bool = True
    is_built_in: bool = False
    """The provider has this tool, so it was on offer whatever the list calls it."""
    result: ToolResult | None = None
    """Where the log keeps it with the call."""


@dataclass(frozen=True, slots=True)
class LoggedResult:
    """A tool's result, with whatever the log says about the call that it answers."""

    result: ToolResult
    id: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a log, whichever provider's spelling it came in."""

    role: str
    parts: tuple[str | LoggedCall, ...] = ()
    """Texts and calls, in the order in which they were written."""
    _: KW_ONLY
    thinking: str = ""
    speaker: str = ""
    outcomes: tuple[LoggedResult, ...] = ()
    media: tuple[str, ...] = ()
    """A mark such as `[image]` for each part that is not text."""
    written_calls: tuple[ToolCall, ...] = ()
    """Calls that stand in the text itself, with their spans in it."""
    message: int | None = None
    """Its index in the log's list."""
    start: int | None = None
    """Its place in the text that it was cut from."""

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def requests(self) -> list[LoggedCall]:
        return [part for part in self.parts if isinstance(part, LoggedCall)]

    @property
    def uses_tools(self) -> bool:
        return bool(self.outcomes or self.written_calls or self.requests)


@dataclass(slots=True)
class _Draft:
    step: Step
    calls: list[ToolCall]
    replies: list[Message] = field(default_factory=list)


class _Waiting:
    """The calls that have no result yet. Some logs use an id again in each turn."""

    def __init__(self) -> None:
        self._by_id: dict[str, deque[tuple[_Draft, int]]] = {}
        self._latest: deque[tuple[_Draft, int]] = deque()

    def add(self, draft: _Draft) -> None:
        places = [(draft, index) for index in range(len(draft.calls))]
        by_id: dict[str, deque[tuple[_Draft, int]]] = {}
        for call, place in zip(draft.calls, places, strict=True):
            by_id.setdefault(call.id, deque()).append(place)
        self._by_id |= by_id
        self._latest = deque(places)

    def answer(self, outcome: LoggedResult) -> bool:
        """By id; else to the last turn's first open call, of that name if one is given."""
        same_id = self._by_id.get(outcome.id) if outcome.id else None
        places = self._latest if same_id is None else same_id
        while places and places[0][0].calls[places[0][1]].result is not None:
            places.popleft()
        for draft, index in places:
            call = draft.calls[index]
            fits = outcome.name in ("", call.name) and not (outcome.id and call.id)
            if call.result is None and (same_id is not None or fits):
                draft.calls[index] = replace(call, result=outcome.result)
                return True
        return False


def assemble(
    turns: list[Turn], tools: tuple[Tool, ...] | None = None
) -> tuple[list[Message], tuple[Step, ...]]:
    """What came before the first step, and one step for each turn in the assistant's role.

    The schemas of `tools` give the types of arguments that were written without quotes.
    """
    opening: list[Message] = []
    drafts: list[_Draft] = []
    waiting = _Waiting()
    for turn in turns:
        if turn.role == "assistant":
            drafts.append(_draft(turn, tools))
            waiting.add(drafts[-1])
        heard = drafts[-1].replies if drafts else opening
        for outcome in turn.outcomes:
            if not waiting.answer(outcome):
                heard.append(Message("tool", outcome.result.text))
        said = _GAP.join(filter(None, (turn.text, *turn.media)))
        if turn.role != "assistant" and said:
            heard.append(Message(turn.role, said))
    steps = (replace(d.step, calls=tuple(d.calls), replies=tuple(d.replies)) for d in drafts)
    return opening, tuple(steps)


def _draft(turn: Turn, tools: tuple[Tool, ...] | None) -> _Draft:
    pieces: list[str] = []
    calls = []
    position = 0
    for part in turn.parts:
        text = f"{part.name}({part.arguments})" if isinstance(part, LoggedCall) else part
        if not text.strip():
            continue
        if isinstance(part, LoggedCall):
            span = (position, position + len(text))
            call = ToolCall(part.name, part.arguments, span=span, id=part.id, result=part.result)
            calls.append(replace(call, takes_json=part.takes_json))
        pieces.append(text)
        position += len(text) + len(_GAP)
    reply = _GAP.join(pieces)
    text = with_markers(turn.thinking, reply)
    shift = len(text) - len(reply)
    calls = [
        with_json_arguments(replace(call, span=(call.span[0] + shift, call.span[1] + shift)), tools)
        for call in (*calls, *turn.written_calls)
    ]
    end = None if turn.start is None else turn.start + len(text)
    return _Draft(Step(text, turn.start, end, speaker=turn.speaker, message=turn.message), calls)


class Parameter(NamedTuple):
    key: str
    value: str
    start: int
    end: int


def parameters_in(text: str, start: int, end: int) -> Iterator[Parameter]:
    """The arguments in tags that follow one another from the first in `text[start:end]`."""
    opening = _OPENING.search(text, start, end)
    position = opening.start() if opening else end
    while found := _PARAMETER.match(text, position, end):
        if found["key"]:  # the line breaks around the value are the template's
            key, value = found["key"], re.sub(r"\r?\n\Z", "", found["value"])
        else:
            key, value = found["glm_key"], found["glm_value"]
        yield Parameter(key.strip(), value, *found.span("whole"))
        position = found.end()


def with_json_arguments(call: ToolCall, tools: Sequence[Tool] | None) -> ToolCall:
    """`call` with its tags read into a JSON object, if its arguments are such tags and no more.

    Servers disagree on what a tag that is left open means, so that call stays as it was written.
    """
    written = call.arguments.strip()
    if call.takes_json or not _OPENING.match(written):
        return call
    found = list(parameters_in(written, 0, len(written)))
    if not found or found[-1].end < len(written):
        return call
    schemas = list(_schemas(call.name, tools or ()))
    pairs = (
        f"{_dumped(key)}: {as_json(value, _property_types(schemas, key))}"
        for key, value, _, _ in found
    )
    # Joined by hand, so that a key that is given twice stays so.
    return replace(call, arguments=f"{{{', '.join(pairs)}}}", takes_json=True)


def as_json(text: str, types: set[str]) -> str:
    """The JSON for a value that may be of `types`, or of any type if there are none.

    Templates spell values as JSON or as Python prints them. One that fits no type is kept, for the
    schema to refuse.
    """
    body = text.strip()
    if "number" in types and (loose := _LOOSE_NUMBER.fullmatch(body)):
        sign, whole, fraction = loose.groups("")
        return f"{sign}{whole or 0}{'.' if fraction else ''}{fraction}"
    if _NUMBER.fullmatch(body):
        kind, spelled = "number", body
    elif (word := _WORDS.get(body.lower())) and body != "none":
        kind, spelled = "null" if word == "null" else "boolean", word
    elif not isinstance(value := decode_cell(body), str):
        kind, spelled = _TYPES[type(value)], _dumped(value)
    else:
        return _dumped(text)
    return _dumped(text) if "string" in types and kind not in types else spelled


def types_of(schemas: Iterable[Any]) -> set[str]:
    """The JSON types that the schemas name themselves, with `number` for `integer` too."""
    types: set[str] = set()
    for schema in schemas:
        named = schema.get("type", [])
        types |= set(map(str, named if isinstance(named, list) else [named]))
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if not named and isinstance(values, list):
            types |= {_TYPES.get(type(value), "number") for value in values}
        if schema.get("nullable") is True:
            types.add("null")
    return {"number" if name == "integer" else name for name in types}


def _schemas(name: str, tools: Sequence[Tool]) -> Iterator[Any]:
    for tool in tools:
        if tool.name == name and tool.schema:
            with suppress(ValueError, RecursionError):  # the check of the call names the flaw
                yield json.loads(tool.schema)


def _property_types(schemas: Iterable[Any], key: str) -> set[str]:
    types: set[str] = set()
    for root in schemas:
        parts = _parts([root], root)
        tables = (part.get("properties") for part in parts)
        own = [table[key] for table in tables if isinstance(table, dict) and key in table]
        types |= types_of(_parts(own or [part.get("additionalProperties") for part in parts], root))
    return types


def _parts(schemas: list[Any], root: Any) -> list[dict[str, Any]]:
    """The schemas, and those that they combine or refer to. References may run in a circle."""
    parts: list[dict[str, Any]] = []
    waiting = list(schemas)
    while waiting and len(parts) < _MAX_SUBSCHEMAS:
        if isinstance(schema := waiting.pop(0), dict):
            parts.append(schema)
            lists = map(schema.get, ("anyOf", "oneOf", "allOf"))
            waiting += [part for listed in lists if isinstance(listed, list) for part in listed]
            waiting.append(_referred(schema.get("$ref"), root))
    return parts


def _referred(reference: Any, root: Any) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root


def _dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
