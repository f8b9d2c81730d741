"""Arguments that are written one to a tag, as Qwen3.5, Qwen3-Coder, Nemotron and GLM write them.

A value has no quotes there, so only the tool's schema tells the text `7` from the number.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from misstep.core.trace import Tool, ToolCall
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


class Parameter(NamedTuple):
    key: str
    value: str
    start: int
    end: int


def parameters_in(text: str, start: int, end: int) -> Iterator[Parameter]:
    """The tags that follow one another from the first one in `text[start:end]`."""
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
