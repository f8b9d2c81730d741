"""A trace and its input row as fields of a scored row, and the way back to both.

Rebuilding an input row needs no layouts. Each original column is a copy of a field of the scored
row, kept whole in `source`, or in `input`; so a file stays restorable whatever later releases
recognise. Long tool results are stored once: with their calls, and cut out of `source.kept`.
"""

import copy
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import msgspec

from misstep.core import Example, InputError, Message, Step, Tool, ToolCall, ToolResult, Trace
from misstep.data.containers.writer import write_rows
from misstep.data.layouts.labels import Neutral
from misstep.data.values import decode_cell

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
_QUICK_CANONICAL = msgspec.json.Encoder(order="sorted")

_WORTH_CUTTING = 200

BLANK_LINE = "\n\n"


def setting_to_json(trace: Trace) -> dict[str, Any]:
    fields: dict[str, Any] = {"is_agent_run": True} if trace.is_agent_run else {}
    if trace.tools is not None:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "schema": tool.schema}
            for tool in trace.tools
        ]
    if trace.passages:
        fields["passages"] = list(trace.passages)
    return fields


def turn_to_json(step: Step, fields: Any = None) -> dict[str, Any]:
    """What a step has beyond its text: whether it is thinking, and in a run its calls.

    That is added to `fields`, if they are given.
    """
    whole = _with_turn({} if fields is None else fields, step)
    if step.is_thinking:
        whole["is_thinking"] = True
    return whole


def _with_turn(fields: dict[str, Any], step: Step) -> dict[str, Any]:
    if step.speaker:
        fields["speaker"] = step.speaker
    if step.message is not None:
        fields["message"] = step.message
    if step.calls:
        fields["calls"] = list(map(_call_to_json, step.calls))
    if step.replies:
        fields["replies"] = messages_to_json(step.replies)
    return fields


def messages_to_json(messages: Iterable[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "text": message.text} for message in messages]


def _call_to_json(call: ToolCall) -> dict[str, Any]:
    result = call.result
    return {
        "name": call.name,
        "arguments": call.arguments,
        "span": list(call.span),
        "id": call.id,
        "takes_json": call.takes_json,
        "result": result and {"text": result.text, "is_error": result.is_error},
    }


def trace_sha256(trace: Trace) -> str:
    """The hash of all that a verdict can rest on, as docs/reference/scored-files.md defines it."""
    steps = [_with_turn({"text": step.text}, step) for step in trace.steps]
    seen = {"problem": trace.problem, "steps": steps, **setting_to_json(trace)}
    if trace.context:
        seen["context"] = messages_to_json(trace.context)
    if trace.reference is not None:
        seen |= {"answer": trace.reference.answer, "gold": trace.reference.steps}
    return hashlib.sha256(_canonical(seen)).hexdigest()


def _canonical(fields: dict[str, Any]) -> bytes:
    """Compact JSON in ASCII with sorted keys. msgspec is quicker, but escapes only controls."""
    try:
        data = _QUICK_CANONICAL.encode(fields)
    except (TypeError, UnicodeEncodeError):
        data = b""
    if data and data.isascii() and b"\x7f" not in data:
        return data
    return _CANONICAL.encode(fields).encode()


def stored_trace(row: Mapping[str, Any]) -> Trace:
    """The trace of a row that is known to be valid."""
    tools = row.get("tools")
    return Trace(
        row["problem"],
        tuple(map(_step, row["steps"])),
        row["id"],
        _messages((row.get("source") or {}).get("context", ())),
        is_agent_run=row.get("is_agent_run", False),
        tools=None if tools is None else tuple(map(_tool, tools)),
        passages=tuple(row.get("passages", ())),
    )


def _tool(fields: Mapping[str, Any]) -> Tool:
    return Tool(fields["name"], fields.get("description", ""), fields.get("schema"))


def _messages(turns: Iterable[Mapping[str, str]]) -> tuple[Message, ...]:
    return tuple(Message(turn["role"], turn["text"]) for turn in turns)


def _step(fields: Mapping[str, Any]) -> Step:
    return Step(
        fields["text"],
        fields["start"],
        fields["end"],
        speaker=fields.get("speaker", ""),
        calls=tuple(map(_call, fields.get("calls", ()))),
        replies=_messages(fields.get("replies", ())),
        message=fields.get("message"),
        is_thinking=fields.get("is_thinking", False),
    )


def _call(fields: Mapping[str, Any]) -> ToolCall:
    result = fields.get("result")
    return ToolCall(
        fields["name"],
        fields["arguments"],
        span=(fields["span"][0], fields["span"][1]),
        id=fields.get("id", ""),
        takes_json=fields.get("takes_json", True),
        result=ToolResult(result["text"], result.get("is_error")) if result else None,
    )


def result_texts(steps: Iterable[Mapping[str, Any]]) -> list[str]:
    calls = (call for step in steps for call in step.get("calls", ()))
    return [call["result"]["text"] for call in calls if call.get("result")]


def cut_results(
    kept: dict[str, Any], results: Sequence[str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A copy of `kept` without the long results, and where each of them was."""
    long = [number for number, text in enumerate(results) if len(text) >= _WORTH_CUTTING]
    whole = {results[number]: number for number in long}
    waiting = long[::-1]
    cuts: list[dict[str, Any]] = []

    def walk(value: Any, path: list[str | int]) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, [*path, key]) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, [*path, index]) for index, item in enumerate(value)]
        if not isinstance(value, str) or len(value) < _WORTH_CUTTING:
            return value
        if value in whole:
            cuts.append({"path": path, "at": 0, "result": whole[value]})
            return ""
        # A transcript holds its results in order, so only the next one is sought.
        pieces, position, length = [], 0, 0
        while waiting and (found := value.find(results[waiting[-1]], position)) >= 0:
            pieces.append(value[position:found])
            length += found - position
            cuts.append({"path": path, "at": length, "result": waiting[-1]})
            position = found + len(results[waiting.pop()])
        return "".join([*pieces, value[position:]])

    return (walk(kept, []) if long else kept), cuts


def paste_results(
    kept: Mapping[str, Any], cuts: Sequence[Mapping[str, Any]], results: Sequence[str]
) -> Mapping[str, Any]:
    whole = copy.deepcopy(kept) if cuts else kept
    for cut in reversed(cuts):
        try:
            *parents, last = cut["path"]
            holder: Any = whole
            for key in parents:
                holder = holder[key]
            text = holder[last]
            holder[last] = text[: cut["at"]] + results[cut["result"]] + text[cut["at"] :]
        except (LookupError, TypeError):
            raise InputError("not a valid scored row: source.cuts does not fit the row") from None
    return whole


def make_source(cells: Mapping[str, Any], example: Example) -> dict[str, Any]:
    """The `source` of the scored row for the input row `cells`, from which `example` was read."""
    trace = example.trace
    fields = ("problem", trace.problem), ("steps", [s.text for s in trace.steps]), ("id", trace.id)
    copies, kept = {}, {}
    for column, value in cells.items():
        if column not in example.fields:
            for name, own in fields:
                if type(own) is type(value) and own == value:
                    copies[column] = name
                    break
            else:
                kept[column] = value
    source: dict[str, Any] = {"columns": list(cells), "copies": copies, "kept": kept}
    if trace.is_agent_run:
        source["kept"], cuts = cut_results(kept, result_texts(map(turn_to_json, trace.steps)))
        source |= {"cuts": cuts} if cuts else {}
    if trace.context:
        source["context"] = messages_to_json(trace.context)
    return source | reference_of(example)


def reference_of(example: Example) -> dict[str, Any]:
    reference: dict[str, Any] = {"answer": example.answer, "labels": None}
    if example.labels is not None:
        reference["labels"] = list(example.labels)
        if neutral := [i for i, label in enumerate(example.labels) if isinstance(label, Neutral)]:
            reference["neutral"] = neutral
    if example.gold is not None:
        reference["gold"] = list(example.gold)
    return reference


def stored_labels(source: Mapping[str, Any]) -> tuple[float | None, ...] | None:
    labels, neutral = source.get("labels"), set(source.get("neutral", ()))
    if labels is None:
        return None
    return tuple(Neutral(1) if i in neutral else label for i, label in enumerate(labels))


def original_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """The input row of a scored row; for one solution of a pool, a pool of that one."""
    others = row.get("input") or {}
    if "error" in row:
        return dict(others)
    fields = {
        "id": row["id"],
        "problem": row["problem"],
        "steps": [s["text"] for s in row["steps"]],
    }
    source = row.get("source")
    if not source:
        return fields | {column: others[column] for column in others if column not in fields}
    copies = {column: fields[name] for column, name in source["copies"].items()}
    kept = paste_results(source["kept"], source.get("cuts", ()), result_texts(row["steps"]))
    cells = {**others, **kept, **copies}
    lists = source["pool"]["lists"] if source.get("pool") else ()
    return {
        column: [cells[column]] if column in lists else cells[column]
        for column in source["columns"]
        if column in cells
    }


def write_originals(rows: Iterable[Mapping[str, Any]], out: Path | None) -> None:
    """Write in the container that `out`'s extension names, or JSON Lines to standard output."""
    write_rows(restore(rows), out)


def restore(rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The input rows of scored rows. Neighbours that came from one pool become one row again."""
    pool: dict[str, Any] | None = None
    last: Mapping[str, Any] = {}
    for row in rows:
        original, source = original_row(row), row.get("source") or {}
        if pool is not None and _continues(pool, last, original, source):
            pool = _add_member(pool, original, source["pool"]["lists"])
            for path in source["pool"].get("paths", ()):
                _list_at(pool, path).extend(_list_at(original, path))
        else:
            if pool is not None:
                yield pool
            pool = copy.deepcopy(original) if source.get("pool") else None
            if pool is None:
                yield original
        last = source
    if pool is not None:
        yield pool


def _continues(
    pool: dict[str, Any], last: Mapping[str, Any], member: dict[str, Any], source: Mapping[str, Any]
) -> bool:
    """Row numbers repeat where scored files were joined, so the shared cells must agree too."""
    if not source.get("pool") or source["row"] != last["row"]:
        return False
    lists = source["pool"]["lists"]
    own = [*lists, *(path[0] for path in source["pool"].get("paths", ()))]
    return (
        source["pool"]["index"] != last["pool"]["index"]
        and lists == last["pool"]["lists"]
        and all(pool.get(name, value) == value for name, value in member.items() if name not in own)
    )


def _list_at(cells: Any, path: list[str | int]) -> list[Any]:
    try:
        for key in path:
            cells = cells[key]
    except (LookupError, TypeError):
        cells = None
    if not isinstance(cells, list):
        raise InputError("not a valid scored row: source.pool.paths does not fit the row")
    return cells


def _add_member(pool: dict[str, Any], member: dict[str, Any], lists: list[str]) -> dict[str, Any]:
    columns = list(member)
    for position, column in enumerate(columns):
        if column in lists:
            pool.setdefault(column, []).extend(member[column])
        elif column not in pool:
            pool[column] = member[column]
            for later in columns[position + 1 :]:  # keep the original order of the columns
                if later in pool:
                    pool[later] = pool.pop(later)
    return pool


@dataclass(frozen=True, slots=True)
class Written:
    """A trace's text as the policy wrote it, with whatever stood between its steps."""

    text: str
    starts: tuple[int, ...]
    """Where each step begins."""

    @classmethod
    def joined(cls, steps: Sequence[Step], separator: str = BLANK_LINE) -> Self:
        starts = accumulate((len(step.text) + len(separator) for step in steps[:-1]), initial=0)
        return cls(separator.join(step.text for step in steps), tuple(starts))

    @classmethod
    def found_in(cls, cells: Any, steps: Sequence[Step]) -> Self:
        """The text among `cells` that the steps were split from; failing that, the steps joined.

        Thinking and a reply are two texts, whose offsets count as if a blank line joined them.
        """
        starts = tuple(step.start for step in steps if step.start is not None)
        if len(starts) < len(steps):
            return cls.joined(steps)
        texts, pieces, done, offset = list(_texts(cells)), [], 0, 0
        while done < len(steps):
            held = {text: _steps_held(text, offset, steps, done) for text in texts}
            piece = max(held, key=lambda text: (held[text], -len(text)), default="")
            if not held.get(piece):
                return cls.joined(steps)
            pieces.append(piece)
            done, offset = done + held[piece], offset + len(piece) + len(BLANK_LINE)
        return cls(BLANK_LINE.join(pieces), starts)


def _steps_held(text: str, offset: int, steps: Sequence[Step], first: int) -> int:
    for index in range(first, len(steps)):
        start = (steps[index].start or 0) - offset
        if start < 0 or not text.startswith(steps[index].text, start):
            return index - first
    return len(steps) - first


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        value = decode_cell(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
