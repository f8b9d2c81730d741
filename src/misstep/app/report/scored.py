"""The report of scored rows: each row as a record of bounded size, and the page that holds them.

Records are streamed into the page as JSON, one a line, and its script draws those in view.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

from misstep.app.report.page import Destination, Page, script_safe_json, write_page
from misstep.app.report.pieces import (
    GIVEN,
    RECEIVED,
    WRITTEN,
    CallSpan,
    Mark,
    Piece,
    TextLayout,
    as_name,
    as_text,
    cut_into_pieces,
    find_code_blocks,
    head_and_tail,
)
from misstep.core import StoredStep, ToolCall, ToolResult, UsageError, is_undecided, why_failed
from misstep.scorers.checks import failure_of

Entry: TypeAlias = dict[str, Any]
"""What the policy did not write: a tool's result, a user's turn, an offered tool or a passage.

It has a `kind`, a `title` and a `text`, which is never searched for formulas.
"""
_Fields: TypeAlias = Mapping[str, Any]

_MAX_RECEIVED = 50
_MAX_GIVEN = 200
_MAX_TOOLS_COUNTED = 1_000
_MAX_HINT_LENGTH = 60
_RESULT_ROLES = ("tool", "function", "observation")

_SHARED = ("tools", "context", "passages", "audit")
_MAX_REMEMBERED = 10_000

MAX_FAULTS_A_STEP = 50

_MAX_FIELDS = 40
_MAX_PARTS = 200
_MAX_FILES = 40
_MAX_TOLD_BY_MARK_LENGTH = 30
_TOOL_COLUMNS = ("tools", "functions", "available_tools")

_NO_VALUE = "(none)"
_MAX_GROUP_LENGTH = 200
_MAX_NAMES_LISTED = 60
_ABSENT = object()

_PAGE = Page(
    "scored.html.jinja",
    scripts=("data.js", "turns.js", "audit.js", "trace.js", "summary.js", "tools.js", "app.js"),
    styles=("turns.css",),
)


def tool_name(name: str) -> str:
    return as_name(name) or "(no name)"


def received_by_step(steps: Sequence[_Fields]) -> list[list[Entry]]:
    """For each step, the results of its calls and then the turns that followed it."""
    results = [call.get("result") for step in steps for call in step.get("calls", ())]
    replies = [reply for step in steps for reply in step.get("replies", ())]
    max_length = RECEIVED.share(len(each["text"]) for each in (*results, *replies) if each)
    return [
        list(_received(step, f"steps[{index}]", max_length)) for index, step in enumerate(steps)
    ]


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
    """The entries of the turns that came before the problem."""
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
    max_length = GIVEN.share(len(text) for _, text in shown)
    entries = [
        _entry(kind, title, head_and_tail(text, max_length, f"{field}[{index}]"))
        for index, (title, text) in enumerate(shown)
    ]
    return entries + _rest(len(texts) - len(shown), field)


def _received(step: _Fields, place: str, max_length: int) -> Iterator[Entry]:
    calls, replies = step.get("calls", ()), step.get("replies", ())
    uses = Counter(call["name"] for call in calls)
    for index, call in enumerate(calls[:_MAX_RECEIVED]):
        text = call["result"]["text"] if call.get("result") else ""
        pieces = head_and_tail(text, max_length, f"{place}.calls[{index}].result")
        entry = _entry(_outcome(call), tool_name(call["name"]), pieces)
        # Parallel calls of one tool differ only in their arguments.
        yield entry | (
            {"of": call["arguments"][:_MAX_HINT_LENGTH]} if uses[call["name"]] > 1 else {}
        )
    yield from _rest(len(calls) - _MAX_RECEIVED, f"{place}.calls")
    for index, reply in enumerate(replies[:_MAX_RECEIVED]):
        pieces = head_and_tail(reply["text"], max_length, f"{place}.replies[{index}]")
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


class Repeats:
    """Drops the values that rows repeat, such as their tools, system prompt and scorer.

    A record's `shared` numbers its values, and only the first record with a number keeps the value.
    """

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


def written_by_step(
    steps: Sequence[Mapping[str, Any]], *, is_agent_run: bool, has_formulas: bool = True
) -> list[list[Piece]]:
    """For each step, the pieces of what the policy wrote, with its calls and faults marked."""
    max_length = WRITTEN.share(len(step["text"]) for step in steps)
    calls = [_calls(step) for step in steps]
    prose = [_without(step["text"], own) for step, own in zip(steps, calls, strict=True)]
    # No fence runs on from one turn into the next.
    together = [[text] for text in prose] if is_agent_run else [prose]
    code = [blocks for texts in together for blocks in find_code_blocks(texts)]
    return [
        cut_into_pieces(
            step["text"],
            _marks(step),
            TextLayout(calls[index], code[index], max_length, f"steps[{index}].text", has_formulas),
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
    """The spans of a step's calls, in order. Calls that overlap, as in one tag, become one."""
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
    """The text with its calls blanked out, so that a fence in their arguments opens no block."""
    parts, position = [], 0
    for call in calls:
        parts += [text[position : call.start], " " * (call.end - call.start)]
        position = call.end
    return "".join([*parts, text[position:]])


def to_record(row: Mapping[str, Any]) -> dict[str, Any]:
    """A scored row reduced to what the page shows."""
    if "error" in row:
        return identity_record(row)
    steps, source = row["steps"], row.get("source") or {}
    written = written_by_step(steps, is_agent_run=bool(row.get("is_agent_run")))
    by_step = zip(steps, written, received_by_step(steps), _labels(row), strict=True)
    extras = {
        "context": context_entries(source.get("context", ())),
        "tools": tool_entries(row.get("tools") or ()),
        "passages": numbered_entries("passage", row.get("passages", ()), "passages"),
        "gold": numbered_entries("step", source.get("gold") or (), "source.gold"),
        "calls": count_calls(steps),
        "hash": as_name(row.get("trace_sha256", "")),
        "audit": _audit_record(row.get("scored_by")),
    }
    return {
        **identity_record(row),
        "problem": cut_into_pieces(row.get("problem", "")),
        "steps": [
            _filled({"text": text, **_verdict(step), "received": received, "label": label})
            for step, text, received, label in by_step
        ],
        "score": row.get("score"),
        **({"correct": row["correct"]} if "correct" in row else {}),
        **_filled(extras),
    }


def identity_record(row: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a record that every row has: its id, its fields and any error."""
    shown_apart = _TOOL_COLUMNS if row.get("tools") else ()
    fields = (item for item in fields_of(row).items() if item[0] not in shown_apart)
    return {
        # As text, since JavaScript rounds large integers.
        "id": as_name(row.get("id", "")),
        "fields": [[as_name(name), as_text(value)] for name, value in islice(fields, _MAX_FIELDS)],
        **({"error": as_text(row["error"])} if "error" in row else {}),
    }


def fields_of(row: Mapping[str, Any]) -> Mapping[str, Any]:
    fields = row.get("input")
    if isinstance(fields, Mapping):
        return fields
    return {} if fields is None else {"input": fields}


def _verdict(step: Mapping[str, Any]) -> dict[str, Any]:
    evidence, parts = step.get("evidence") or [], step.get("parts") or {}

    def named(key: str) -> list[str]:
        names = dict.fromkeys(as_name(item[key]) for item in evidence if item.get(key))
        return list(islice(names, MAX_FAULTS_A_STEP))

    stored = StoredStep.of(step)
    # A score that rests on a failure must not be drawn as a pass, nor as a fault.
    is_hidden = is_undecided(stored) and stored.score is not None
    return {
        "speaker": as_name(step.get("speaker", "")),
        "status": "failed" if is_hidden else step["status"],
        "failure": as_text(why_failed(stored)),
        "score": step.get("score"),
        "reason": as_text(step.get("reason") or ""),
        "abstention": step.get("abstention"),
        "evidence": [_evidence_record(item, step["text"]) for item in evidence[:MAX_FAULTS_A_STEP]],
        "tools": named("tool"),
        "rules": named("rule"),
        "depends_on": list(step.get("depends_on") or ()),
        "corrected_in": step.get("corrected_in"),
        "parts": [
            (as_name(name), score and round(score, 4))
            for name, score in islice(parts.items(), _MAX_PARTS)
        ],
        "partsLeftOut": max(len(parts) - _MAX_PARTS, 0) or None,
        "critique": cut_into_pieces(step.get("critique") or ""),
        "suggestion": cut_into_pieces(step.get("suggestion") or ""),
    }


def _evidence_record(item: Mapping[str, Any], text: str) -> dict[str, str]:
    """A piece of evidence, without its values where the mark in the text already tells them."""
    marked = text[slice(*item["span"])]
    is_quoted = item["found"] == marked and len(item["expected"]) <= _MAX_TOLD_BY_MARK_LENGTH
    is_told = marked and (is_quoted or item.get("tool") or item.get("rule"))
    keys = ("kind",) if is_told else ("kind", "expected", "found")
    return {key: as_text(item[key]) for key in keys}


def _labels(row: Mapping[str, Any]) -> list[str | None]:
    source = row.get("source") or {}
    labels, neutral = source.get("labels") or [None] * len(row["steps"]), source.get("neutral", ())
    words: list[str | None] = [
        None if label is None else {0: "wrong", 1: "good"}.get(label, f"{label:.2f}")
        for label in labels
    ]
    for index in set(neutral) & set(range(len(words))):
        words[index] = "neutral"
    return words


def _audit_record(scored_by: object) -> dict[str, Any] | None:
    if not isinstance(scored_by, Mapping) or "scorer" not in scored_by:
        return None
    settings = [f"{key} {scored_by[key]}" for key in ("aggregate", "threshold") if key in scored_by]
    files = scored_by.get("files")
    hashes = islice(files.items() if isinstance(files, Mapping) else (), _MAX_FILES)
    return _filled(
        {
            "scorer": ", ".join([as_text(scored_by["scorer"]), *map(as_name, settings)]),
            "version": as_name(scored_by.get("misstep", "")),
            "files": [(as_text(name), digest and as_name(digest)) for name, digest in hashes],
            "readsReferences": bool(scored_by.get("reads_references")) or None,
        }
    )


def _filled(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value not in (None, "", [])}


class Grouping:
    """Tells each row's group, for a report that compares the values of an input field.

    Rows stream past, so whether any of them has the field is known only at the end.
    """

    def __init__(self, field: str) -> None:
        self._field = field
        self._found = False
        self._names: set[str] = set()

    def group_of(self, row: Mapping[str, Any]) -> str:
        fields = fields_of(row)
        value = _look_up(fields, self._field)
        if value is _ABSENT:  # the scored row's own, such as `correct` or `input.model`
            value = _look_up(row, self._field)
        if value is _ABSENT and not self._found and len(self._names) < _MAX_NAMES_LISTED:
            self._names.update(as_text(name, _MAX_GROUP_LENGTH) for name in fields)
        self._found |= value is not _ABSENT
        return _NO_VALUE if value in (_ABSENT, None, "") else as_text(value, _MAX_GROUP_LENGTH)

    def require_field(self) -> None:
        if self._found:
            return
        names = ", ".join(map(repr, sorted(self._names)[:_MAX_NAMES_LISTED]))
        choices = f"choose from {names}" if names else "these rows have no input fields"
        raise UsageError(f"no row has an input field {self._field!r} to group by; {choices}")


def _look_up(fields: object, path: str) -> object:
    """The value at `path`. `meta.model` is a field of that name, or else `model` within `meta`."""
    if not isinstance(fields, Mapping):
        return _ABSENT
    if path in fields:
        return fields[path]
    head, dot, rest = path.partition(".")
    return _look_up(fields.get(head), rest) if dot else _ABSENT


def write_report(
    sources: Mapping[str, Iterable[dict[str, Any]]], out: Destination, *, by: str | None = None
) -> None:
    """Draw the scored rows of each named run. A failure leaves an existing `out` as it was.

    Args:
        by: A field of the rows' `input` whose values are compared, such as `generator`.

    Raises:
        UsageError: If no row has the field `by`.
    """
    grouping = None if by is None else Grouping(by)
    repeats = Repeats()

    def about() -> str:
        if grouping:
            grouping.require_field()
        return script_safe_json({"by": by, "runs": [{"name": name} for name in sources]})

    runs = [_lines(rows, grouping, repeats) for rows in sources.values()]
    write_page(_PAGE, out, title=", ".join(sources), runs=runs, about=about)


def _lines(
    rows: Iterable[dict[str, Any]], grouping: Grouping | None, repeats: Repeats
) -> Iterator[str]:
    for row in rows:
        record = to_record(row)
        if grouping:
            record["group"] = grouping.group_of(row)
        repeats.drop_from(record)
        yield script_safe_json(record)
