"""Tool calls in a form that ignores how they were spelt. A gold step has them only as text."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from misstep.core.tools import Tool
from misstep.core.trace import Step
from misstep.formats.layouts.agents.parameters import with_json_arguments
from misstep.formats.layouts.agents.react import react_calls
from misstep.formats.layouts.agents.tags import tagged_calls

_OPENING = re.compile(r"(?<![\w.:/-])([A-Za-z_][\w.:/-]{0,127})\(\s{0,80}")
_CLOSING = re.compile(r"\s{0,80}\)")
_LINE_END = re.compile(r"\)[. \t\r]{0,8}$", re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Call(NamedTuple):
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


def calls_of(step: Step, tools: Collection[str], offered: Sequence[Tool] = ()) -> tuple[Call, ...]:
    """Sorted, since calls in one step have no order. `tools` are the names known to be tools."""
    written = step.calls or tagged_calls(step.text) or react_calls(step.text)
    marked = [with_json_arguments(call, offered) for call in written]
    found = [(call.name, call.arguments) for call in marked] or _written(step.text, tools)
    return tuple(sorted(Call(name, _canonical(arguments)) for name, arguments in found))


def _written(text: str, tools: Collection[str]) -> Iterator[tuple[str, str]]:
    """`name({…})` with a JSON object anywhere, or a known tool with any arguments on a new line."""
    position, last_end = 0, max((end.start() for end in _LINE_END.finditer(text)), default=-1)
    while opening := _OPENING.search(text, position):
        name, start = opening[1], opening.end()
        end = _object_end(text, start)
        starts_line = text[opening.start() - 1 : opening.start()] in ("", "\n")
        if end is None and name in tools and starts_line and start <= last_end:
            end = next(_LINE_END.finditer(text, start)).start()
        if end is not None:
            yield name, text[start:end]
        position = end or start


def _object_end(text: str, start: int) -> int | None:
    if text.startswith("{", start):
        with suppress(*_UNREADABLE):
            _, end = _DECODER.raw_decode(text, start)
            return end if _CLOSING.match(text, end) else None
    return None


def _canonical(arguments: str) -> str:
    for read in (_DECODER.decode, _python_arguments):
        with suppress(*_UNREADABLE):
            value = _whole_numbers(read(arguments))
            if isinstance(value, str):
                return " ".join(value.split())
            return json.dumps(value, sort_keys=True, ensure_ascii=False)
    return " ".join(arguments.split())


def _python_arguments(arguments: str) -> Any:
    """`city='Paris', days=2`, or one literal. It is only parsed."""
    if "\\" in arguments:
        raise ValueError("Python's parser would warn of an unknown escape")
    match ast.parse(f"f({arguments})", mode="eval").body:
        case ast.Call(func=ast.Name(), args=[], keywords=keywords):
            return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(), args=[only], keywords=[]):
            return ast.literal_eval(only)
    raise ValueError("the arguments have no names")


def _whole_numbers(value: Any) -> Any:
    """JSON does not tell 2.0 from 2."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
