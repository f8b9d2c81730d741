"""A tool call's arguments, which are read strictly, since the tool's own parser may be strict."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from misstep.core import Step, ToolCall
from misstep.data.layouts import parameters_in

MAX_CHARS = 1_000_000
MAX_DEPTH = 50
_MAX_DIGITS = 4_000
_READING = re.compile(
    r"(?:^|_)(?:get|list|read|search|find|lookup|look|query|fetch|show|view|describe|check|"
    r"retrieve|browse|calculate|calculator|think|grep|glob|ls|cat)(?:_|$)"
)


class NotJson(ValueError):
    pass


class TooLarge(ValueError):
    pass


class RepeatedKey(ValueError):
    """Valid JSON with a key given twice, where parsers disagree on which value counts."""


def read_arguments(call: ToolCall, *, unique_keys: bool = False) -> Any:
    """A call's arguments as a JSON value. Empty text, which servers send for none, gives `{}`."""
    if len(call.arguments) > MAX_CHARS:
        raise TooLarge(f"longer than {MAX_CHARS:,} characters")
    if not call.arguments.strip():
        return {}
    too_deep = TooLarge(f"nested more than {MAX_DEPTH} deep")
    try:
        value = json.loads(
            call.arguments,
            parse_constant=_no_constant,
            parse_int=_integer,
            object_pairs_hook=_unique if unique_keys else None,
        )
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise NotJson(f"{problem[0].lower()}{problem[1:]} at character {error.pos + 1}") from None
    except RecursionError:
        raise too_deep from None
    if any(depth > MAX_DEPTH for _, depth in _walk(value)):
        raise too_deep
    return value


def texts_in(call: ToolCall) -> list[str]:
    """The arguments' string values with their escapes read, or the raw text if it is no JSON."""
    try:
        return [value for value, _ in _walk(read_arguments(call)) if isinstance(value, str)]
    except ValueError:
        return [call.arguments]


def identity(call: ToolCall) -> tuple[str, str]:
    """A key that is equal for calls that differ only in spacing, escapes and order of keys."""
    try:
        return call.name, json.dumps(read_arguments(call), sort_keys=True)
    except ValueError:
        return call.name, call.arguments.strip()


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def only_reads(call: ToolCall) -> bool:
    """Whether the tool's name, which is all that a log says, shows that it changes nothing."""
    words = name_words(call.name)
    return not {"and", "or", "in", "out"} & {*words} and bool(_READING.search("_".join(words)))


def span_of(step: Step, call: ToolCall, *keys: object) -> tuple[int, int]:
    """The span of the innermost of `keys` with its value, or else of the whole call."""
    start, end = found = call.span
    for parameter in parameters_in(step.text, start, end):
        if (parameter.key,) == keys[:1]:
            return parameter.start, parameter.end
    for key in keys:
        if isinstance(key, str):
            entry = re.compile(re.escape(json.dumps(key, ensure_ascii=False)) + r"\s*:\s*")
            matches = list(entry.finditer(step.text, start, end))
            if len(matches) != 1:
                break
            try:
                start, end = matches[0].end(), _end_of_value(step.text, matches[0].end(), end)
            except (ValueError, RecursionError):
                break
            found = matches[0].start(), end
    return found


def _end_of_value(text: str, start: int, limit: int) -> int:
    return start + json.JSONDecoder().raw_decode(text[start:limit])[1]


def _walk(value: Any) -> Iterator[tuple[Any, int]]:
    waiting = [(value, 0)]
    while waiting:
        value, depth = waiting.pop()
        yield value, depth
        if isinstance(value, dict | list):
            inner = value.values() if isinstance(value, dict) else value
            waiting += [(item, depth + 1) for item in inner]


def _no_constant(name: str) -> NoReturn:
    raise NotJson(f"JSON has no {name}")


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise TooLarge(f"written with a number of more than {_MAX_DIGITS:,} digits")
    return int(digits)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise RepeatedKey("a key is given twice")
    return table
