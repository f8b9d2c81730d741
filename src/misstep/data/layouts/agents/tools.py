"""The tools that an agent was offered. A list that cannot be read whole counts as no list."""

import json
import re
from collections.abc import Iterable
from typing import Any

from misstep.core import Tool
from misstep.data.layouts.agents import messages, text_calls
from misstep.data.layouts.agents.turns import as_json, types_of
from misstep.data.values import decode_cell

_OPENING = re.compile(r"\s*+<([$\w-]{1,100})>")
_TEXT_KEYS = ("name", "description", "title", "pattern", "format")
_VALUE_KEYS = ("const", "default")


_SCHEMA = ("parameters", "input_schema", "parameters_json_schema", "schema")
_OPEN_ENDED = ("tool_search", "mcp_toolset")
_GAP = re.compile(r"[\s,]*+")
_DECODER = json.JSONDecoder(strict=False)


def listed_tools(value: Any) -> tuple[Tool, ...] | None:
    """The tools in a list, an object by name, or JSON text.

    None if they are unknown, as they are for `[]`, which logs write when they do not know.
    """
    value = _decoded(value)
    if isinstance(value, dict):
        is_one = bool(value.keys() & {"name", "function", "function_declarations"})
        is_by_name = not is_one and all(isinstance(item, dict) for item in value.values())
        value = [{"name": k, **item} for k, item in value.items()] if is_by_name else [value]
    if not isinstance(value, list):
        return None
    tools: list[Tool] = []
    for entry in value:
        if not (found := _read_entry(_decoded(entry))):
            return None
        tools += found
    return tuple(tools) or None


def prompted_tools(prompts: Iterable[str]) -> tuple[Tool, ...] | None:
    """The tools between `<tools>` tags in system prompts: a list, one a line, or XML."""
    entries: list[Any] = []
    for body in (body for text in prompts for _, _, body in text_calls.between(text, "tools")):
        if body:
            values = _json_values(body) or read_definitions(body) or [decode_cell(body)]
            if any(isinstance(value, str) for value in values):
                return None
            entries += [e for v in values for e in (v if isinstance(v, list) else [v])]
    return listed_tools(entries)


def pads_with_nulls(value: Any) -> bool:
    """Whether the definitions have been through Parquet, though they are now in another file."""
    if isinstance(value, list):
        return any(map(pads_with_nulls, value))
    if not isinstance(value, dict):
        return False
    properties = value.get("properties")
    is_padded = isinstance(properties, dict) and None in properties.values()
    return is_padded or any(map(pads_with_nulls, value.values()))


def _decoded(value: Any) -> Any:
    return decode_cell(value) if isinstance(value, str) else value


def _json_values(text: str) -> list[Any]:
    values, position = [], 0
    try:
        while position < len(text):
            value, end = _DECODER.raw_decode(text, position)
            values.append(decode_cell(text[position:end]) if value else [])
            position = gap.end() if (gap := _GAP.match(text, end)) else end
    except (ValueError, RecursionError):
        return []
    return values


def _read_entry(entry: Any) -> tuple[Tool, ...] | None:
    if isinstance(entry, str):
        return (Tool(entry),) if re.fullmatch(r"[\w.:/ -]{1,128}", entry) else None
    if not isinstance(entry, dict):
        return None
    fields = messages.fields_of(entry)
    kind = str(fields.get("type", ""))
    if kind.startswith(_OPEN_ENDED):
        return None
    if group := messages.first_of(fields, "function_declarations", "tools"):
        return listed_tools(group)
    if isinstance(
        inner := _decoded(messages.first_of(fields, "function", "custom", "tool_spec")), dict
    ):
        fields = messages.fields_of(inner)
    name = fields.get("name", kind if kind not in ("", "function", "custom") else None)
    if not isinstance(name, str):
        return None
    schema = _decoded(messages.first_of(fields, *_SCHEMA))
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock's
        schema = schema["json"]
    if schema is not None and not isinstance(schema, str):
        schema = messages.without_nulls(schema)
        is_gemini = isinstance(schema, dict) and schema.get("type") == "OBJECT"
        schema = messages.as_json(_with_lower_types(schema) if is_gemini else schema)
    return (Tool(name, str(fields.get("description", "")), schema),)


def _with_lower_types(schema: Any) -> Any:
    """Gemini writes the names of types in capitals."""
    if isinstance(schema, list):
        return list(map(_with_lower_types, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: item.lower() if key == "type" and isinstance(item, str) else _with_lower_types(item)
        for key, item in schema.items()
    }


def read_definitions(text: str) -> list[dict[str, Any]] | None:
    """The tools in Qwen3-Coder's and Nemotron's XML, or None unless all can be read.

    Those templates escape nothing, so an XML parser would refuse a description with `<` in it.
    """
    try:
        return [_function(body) for _, body in _elements(text)]
    except (ValueError, KeyError, RecursionError):
        return None


def _elements(text: str) -> list[tuple[str, str]]:
    """The tag and body of each outermost element."""
    elements, position = [], 0
    while opening := _OPENING.match(text, position):
        end = text.index(closing := f"</{opening[1]}>", opening.end())
        elements.append((opening[1], text[opening.end() : end]))
        position = end + len(closing)
    if text[position:].strip():
        raise ValueError("text outside any element")
    return elements


def _function(body: str) -> dict[str, Any]:
    fields = dict(_elements(body))
    elements = _elements(fields.get("parameters", ""))
    parameters = [_schema(_elements(inner)) for tag, inner in elements if tag == "parameter"]
    schema = _schema([element for element in elements if element[0] != "parameter"])
    schema |= {"type": "object", "properties": {one.pop("name"): one for one in parameters}}
    return {
        "name": fields["name"],
        "description": fields.get("description", ""),
        "parameters": schema,
    }


def _schema(elements: list[tuple[str, str]]) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    for key, text in elements:
        if key in _TEXT_KEYS:
            schema[key] = text
        elif text.startswith("[`") and text.endswith("`]"):  # one template's list of texts
            schema[key] = text[2:-2].split("`, `")
        else:
            types = types_of([schema]) if key in _VALUE_KEYS else set()
            schema[key] = json.loads(as_json(text, types))
    return schema
