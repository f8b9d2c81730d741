"""The steps and turns of a trace as the page draws them: what the policy wrote, and what it was
told.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from misstep.app.report.limits import GIVEN, RECEIVED, WRITTEN, as_name, as_text
from misstep.app.report.pieces import (
    CallSpan,
    Mark,
    Piece,
    TextLayout,
    cut_into_pieces,
    find_code_blocks,
    head_and_tail,
)
from misstep.core.trace import ToolCall, ToolResult
from misstep.scorers.checks.tools.failures import failure_of

# What the policy did not write: tool results, user turns, offered tools and passages.
#
# Each is an entry with a `kind`, a `title` and a `text`, which is never searched for formulas.


Entry: TypeAlias = dict[str, Any]
_Fields: TypeAlias = Mapping[str, Any]

_MAX_RECEIVED = 50
_MAX_GIVEN = 200
_MAX_TOOLS_COUNTED = 1_000
_MAX_HINT_LENGTH = 60
_RESULT_ROLES = ("tool", "function", "observation")


def tool_name(name: str) -> str:
    return as_name(name) or "(no name)"


def received_by_step(steps: Sequence[_Fields]) -> list[list[Entry]]:
    """For each step, the results of its calls and then the turns that followed it."""
    results = [call.get("result") for step in steps for call in step.get("calls", ())]
    replies = [reply for step in steps for reply in step.get("replies", ())]
    room = RECEIVED.share(len(each["text"]) for each in (*results, *replies) if each)
    return [list(_received(step, f"steps[{index}]", room)) for index, step in enumerate(steps)]


def count_calls(steps: Sequence[_Fields]) -> list[tuple[str, int, int, int]]:
    """Each tool with its calls, those that failed and those with no result, shown or not."""
    calls = [call for step in steps for call in step.get("calls", ())]
    totals = Counter(tool_name(call["name"]) for call in calls)
    outcomes = Counter((tool_name(call["name"]), _outcome(call)) for call in calls)
    return [
        (name, total, outcomes[name, "failed"], outcomes[name, "missing"])
        for name, total in totals.most_common(_MAX_TOOLS_COUNTED)
    ]


def context_entries(turns: Sequence[_Fields]) -> list[Entry]:
    texts = [(turn["role"], turn["text"]) for turn in turns]
    return _given("turn", texts, "source.context")


def tool_entries(tools: Sequence[_Fields]) -> list[Entry]:
    texts = [
        (tool["name"], "\n\n".join(filter(None, (tool.get("description"), tool.get("schema")))))
        for tool in tools
    ]
    return _given("tool", texts, "tools")


def numbered_entries(noun: str, texts: Sequence[str], field: str) -> list[Entry]:
    return _given("passage", [(f"{noun} {n}", text) for n, text in enumerate(texts, 1)], field)


def _given(kind: str, texts: Sequence[tuple[str, str]], field: str) -> list[Entry]:
    shown = texts[:_MAX_GIVEN]
    room = GIVEN.share(len(text) for _, text in shown)
    entries = [
        _entry(kind, title, head_and_tail(text, room, f"{field}[{index}]"))
        for index, (title, text) in enumerate(shown)
    ]
    return entries + _rest(len(texts) - len(shown), field)


def _received(step: _Fields, place: str, room: int) -> Iterator[Entry]:
    calls, replies = step.get("calls", ()), step.get("replies", ())
    uses = Counter(call["name"] for call in calls)
    for index, call in enumerate(calls[:_MAX_RECEIVED]):
        text = call["result"]["text"] if call.get("result") else ""
        pieces = head_and_tail(text, room, f"{place}.calls[{index}].result")
        entry = _entry(_outcome(call), tool_name(call["name"]), pieces)
        # Parallel calls of one tool differ only in their arguments.
        yield entry | (
            {"of": call["arguments"][:_MAX_HINT_LENGTH]} if uses[call["name"]] > 1 else {}
        )
    yield from _rest(len(calls) - _MAX_RECEIVED, f"{place}.calls")
    for index, reply in enumerate(replies[:_MAX_RECEIVED]):
        pieces = head_and_tail(reply["text"], room, f"{place}.replies[{index}]")
        is_result = reply["role"] in _RESULT_ROLES
        yield _entry("stray", "", pieces) if is_result else _entry("turn", reply["role"], pieces)
    yield from _rest(len(replies) - _MAX_RECEIVED, f"{place}.replies")


def _outcome(call: _Fields) -> str:
    if not call.get("result"):
        return "missing"
    result = ToolResult(call["result"]["text"], call["result"].get("is_error"))
    takes_json = call.get("takes_json", True)
    made = ToolCall(
        call["name"], call["arguments"], span=(0, 0), takes_json=takes_json, result=result
    )
    return "failed" if failure_of(made) else "result"


def _entry(kind: str, title: str, text: list[Piece]) -> Entry:
    return {"kind": kind, "title": as_name(title), "text": text}


def _rest(count: int, where: str) -> list[Entry]:
    return [{"kind": "gap", "count": count, "where": where}] if count > 0 else []


# Rows often share their tools, their system prompt and their scorer, which a page holds once.


_SHARED = ("tools", "context", "passages", "audit")
_MAX_REMEMBERED = 10_000


class Repeats:
    """A record's `shared` numbers its values. Only the first with that number keeps the value."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def drop_from(self, record: dict[str, Any]) -> None:
        for name in _SHARED:
            if not record.get(name):
                continue
            digest = hashlib.sha256(json.dumps(record[name]).encode()).digest()
            if digest in self._numbers:
                del record[name]
            elif len(self._numbers) < _MAX_REMEMBERED:
                self._numbers[digest] = len(self._numbers)
            else:
                continue
            record.setdefault("shared", {})[name] = self._numbers[digest]


# What the policy wrote in each step, cut into pieces, with its calls and its faults marked.


MAX_FAULTS_A_STEP = 50


def written_by_step(
    steps: Sequence[Mapping[str, Any]], *, is_agent_run: bool, has_formulas: bool = True
) -> list[list[Piece]]:
    room = WRITTEN.share(len(step["text"]) for step in steps)
    calls = [_calls(step) for step in steps]
    prose = [_without(step["text"], own) for step, own in zip(steps, calls, strict=True)]
    # No fence runs on from one turn into the next.
    together = [[text] for text in prose] if is_agent_run else [prose]
    code = [blocks for texts in together for blocks in find_code_blocks(texts)]
    return [
        cut_into_pieces(
            step["text"],
            _marks(step),
            TextLayout(calls[index], code[index], room, f"steps[{index}].text", has_formulas),
        )
        for index, step in enumerate(steps)
    ]


def _marks(step: Mapping[str, Any]) -> list[Mark]:
    return [
        Mark(start, end, as_text(item["expected"]), as_name(item.get("rule", "")))
        for item in (step.get("evidence") or [])[:MAX_FAULTS_A_STEP]
        for start, end in [item["span"]]
    ]


def _calls(step: Mapping[str, Any]) -> list[CallSpan]:
    """In order and apart. Calls that share a stretch of text, as in one tag, are drawn as one."""
    calls: list[CallSpan] = []
    for start, end, name in sorted((*c["span"], c["name"]) for c in step.get("calls", ())):
        if calls and start < calls[-1].end:
            first = calls.pop()
            names = as_name(f"{first.name}, {tool_name(name)}")
            calls.append(CallSpan(first.start, max(first.end, end), names))
        elif start < end:
            calls.append(CallSpan(start, end, tool_name(name)))
    return calls


def _without(text: str, calls: Sequence[CallSpan]) -> str:
    """A fence within a call's arguments opens no block."""
    parts, position = [], 0
    for call in calls:
        parts += [text[position : call.start], " " * (call.end - call.start)]
        position = call.end
    return "".join([*parts, text[position:]])
