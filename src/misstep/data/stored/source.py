"""The `source` of a scored row: how to rebuild the input row, and what was read from it.

Rebuilding knows no layouts. Each original column is a copy of a field of the scored row, kept
whole in `source`, or in `input`; so a file stays restorable whatever later releases recognise.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Example
from misstep.data.containers.writer import write_rows
from misstep.data.layouts.labels import Neutral
from misstep.data.stored.traces import messages_to_json, turn_to_json

# Long tool results stand once in a scored row: with their calls, and cut out of `source.kept`.


_WORTH_CUTTING = 200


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


# The `source` of a scored row: how to rebuild the input row, and what was read from it.


def make_source(cells: Mapping[str, Any], example: Example) -> dict[str, Any]:
    """For the row `cells`, of which `example.fields` are the columns that go under `input`."""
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


# Writing scored rows back in the layout that they were read from.


def write_originals(rows: Iterable[Mapping[str, Any]], out: Path | None) -> None:
    """Write in the container that `out`'s extension names, or JSON Lines to standard output."""
    write_rows(restore(rows), out)


def restore(rows: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The input rows. Neighbours that came from one pool become one row again."""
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
