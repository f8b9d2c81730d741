"""The tools that were offered. A list that cannot be read whole counts as no list."""

import json
import re
from collections.abc import Iterable
from typing import Any

from misstep.core.tools import Tool
from misstep.formats.cells import decode_cell
from misstep.formats.layouts.agents import blocks, tags
from misstep.formats.layouts.agents.xml_tools import read_definitions

_SCHEMA = ("parameters", "input_schema", "parameters_json_schema", "schema")
_OPEN_ENDED = ("tool_search", "mcp_toolset")
_GAP = re.compile(r"[\s,]*+")
_DECODER = json.JSONDecoder(strict=False)


def listed_tools(value: Any) -> tuple[Tool, ...] | None:
    """From a list, an object by name, or JSON text. Logs write `[]` when they do not know."""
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
    """From `<tools>` in the system prompt, which holds a list, one definition a line, or XML."""
    entries: list[Any] = []
    for body in (body for text in prompts for _, _, body in tags.between(text, "tools")):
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
    fields = blocks.fields_of(entry)
    kind = str(fields.get("type", ""))
    if kind.startswith(_OPEN_ENDED):
        return None
    if group := blocks.first_of(fields, "function_declarations", "tools"):
        return listed_tools(group)
    if isinstance(
        inner := _decoded(blocks.first_of(fields, "function", "custom", "tool_spec")), dict
    ):
        fields = blocks.fields_of(inner)
    name = fields.get("name", kind if kind not in ("", "function", "custom") else None)
    if not isinstance(name, str):
        return None
    schema = _decoded(blocks.first_of(fields, *_SCHEMA))
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock's
        schema = schema["json"]
    if schema is not None and not isinstance(schema, str):
        schema = blocks.without_nulls(schema)
        is_gemini = isinstance(schema, dict) and schema.get("type") == "OBJECT"
        schema = blocks.as_json(_with_lower_types(schema) if is_gemini else schema)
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
