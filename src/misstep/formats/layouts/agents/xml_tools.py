"""Definitions of tools as the chat templates of Qwen3-Coder and Nemotron write them.

They look like XML but escape nothing, so an XML parser would refuse a description with `<` in it.
"""

import json
import re
from typing import Any

from misstep.formats.layouts.agents.parameters import as_json, types_of

_OPENING = re.compile(r"\s*+<([$\w-]{1,100})>")
_TEXT_KEYS = ("name", "description", "title", "pattern", "format")
_VALUE_KEYS = ("const", "default")


def read_definitions(text: str) -> list[dict[str, Any]] | None:
    """Each `<function>` as an object with a JSON Schema; None unless all can be read."""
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
