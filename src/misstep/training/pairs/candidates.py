"""The traces that can be paired: from a scored row or a search tree, and where they fork.

An agent's run is also laid out here as chat messages, in the form that TRL and chat templates take
for tools. Training and annotation use the forks too.
"""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias, TypeVar

from misstep.core import (
    AGGREGATES,
    Aggregation,
    InputError,
    ScoredStep,
    ScoredTrace,
    Status,
    Step,
    Tool,
    ToolCall,
    Trace,
    Verdict,
    setting,
)
from misstep.data import decode_cell, describe
from misstep.data.layouts import Row as Cells, is_chat, prompted_tools
from misstep.data.runner import passages_of
from misstep.data.stored import BLANK_LINE, Written, step_from_json, to_scored_trace
from misstep.models import with_passages
from misstep.scorers import unwrapped

Row: TypeAlias = Mapping[str, Any]
ChatTurn: TypeAlias = dict[str, Any]
_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A trace that may be one side of a pair."""

    scored: ScoredTrace
    written: Written
    correct: bool | None = None
    confidence: float | None = None
    is_finished: bool = True

    @property
    def texts(self) -> list[str]:
        return [step.text for step in self.scored.steps]


def was_chat(row: Row) -> bool:
    source = row.get("source") or {}
    cells = (decode_cell(v) if isinstance(v, str) else v for v in source.get("kept", {}).values())
    return bool(source.get("context")) or any(map(is_chat, cells))


def confidence_in(row: Row, column: str) -> float | None:
    credited = {"trace_reward": row["trace_reward"]} if "trace_reward" in row else {}
    cells = Cells({**row["input"], **credited})  # as `credit --method confidence` writes it
    value = unwrapped(cells.flagged(column, setting("confidence_column"))[1])
    if value is not None and (type(value) not in (int, float) or not 0 <= value <= 1):
        raise InputError(f"{describe(value)} in {column!r} is not a confidence from 0 to 1")
    return None if value is None else float(value)


def from_scored(row: Row) -> Candidate:
    scored = to_scored_trace(row)
    return Candidate(
        scored=scored,
        written=Written.found_in((row.get("source") or {}).get("kept"), scored.trace.steps),
        correct=row.get("correct"),
    )


def from_searched(row: Row, *, grades: bool) -> Iterator[Candidate]:
    """A candidate for each end of a branch. A step that was cut off is left out."""
    from misstep.data.answers import is_correct  # its patterns compile slowly

    tree, settings = row["tree"], row["searched_by"]
    whole = [index for index, node in enumerate(tree) if node["state"] != "cut_off"]
    parents = {tree[index]["parent"] for index in whole}
    verdicts = [_node_step(node) for node in tree]
    separator, reference = settings.get("separator"), row.get("reference_answer")
    passages = tuple(passages_of(row))
    for end in whole:
        if end in parents:
            continue
        path = [end]
        while (parent := tree[path[-1]]["parent"]) is not None:
            path.append(parent)
        steps = tuple(verdicts[index] for index in reversed(path))
        texts = tuple(Step(step.text) for step in steps)
        trace = Trace(row["problem"], texts, f"{row['id']}#{end}", passages=passages)
        is_finished = tree[end]["state"] == "finished"
        yield Candidate(
            scored=ScoredTrace(trace=trace, steps=steps, score=_aggregate(steps, settings)),
            written=Written.joined(
                trace.steps, separator if isinstance(separator, str) else BLANK_LINE
            ),
            correct=is_correct(trace, reference) if grades and is_finished and reference else None,
            is_finished=is_finished,
        )


def _aggregate(steps: tuple[ScoredStep, ...], settings: Row) -> float | None:
    """A branch's score. A search file records no weights, so under `weighted` there is none."""
    name = settings.get("aggregate")
    if name not in AGGREGATES or name == "weighted":
        return None
    counted = (None if step.status == Status.CORRECTED else step.score for step in steps)
    return Aggregation(name)([Verdict(score) for score in counted])


def _node_step(node: Row) -> ScoredStep:
    blank = {"start": None, "end": None, "evidence": (), "depends_on": (), "corrected_in": None}
    verdict = {key: node.get(key) for key in ("text", "score", "abstention")}
    said = {"status": node.get("status") or Status.ABSTAINED, "reason": node.get("reason") or ""}
    return step_from_json({**blank, "parts": {}, **verdict, **said})


def forks(
    traces: Iterable[_Item], texts_of: Callable[[_Item], Iterable[str]]
) -> Iterator[tuple[int, list[list[_Item]]]]:
    """Each place where different steps follow the same steps.

    It is given as the index of the step that differs, and the traces along each branch.
    """
    nodes: dict[tuple[int, str], int] = {}
    branches: dict[tuple[int, int], dict[str, list[_Item]]] = defaultdict(dict)
    for trace in traces:
        node = -1
        for index, text in enumerate(texts_of(trace)):
            branches[node, index].setdefault(text, []).append(trace)
            node = nodes.setdefault((node, text), len(nodes))
    for (_, index), siblings in branches.items():
        if len(siblings) > 1:
            yield index, list(siblings.values())


def at_most(count: int, items: Sequence[_Item], *, seed: int, problem_key: str) -> list[_Item]:
    """A seeded sample of one problem's items, which no other problem affects."""
    return random.Random(f"{seed}/{problem_key}").sample(items, min(len(items), count))


def prompt_before(trace: Trace, index: int) -> list[ChatTurn]:
    """All that the policy had seen when it began step `index`."""
    turns = [_said(message.role, message.text) for message in trace.context]
    if not _is_asked_later(trace, index):
        turns.append(_said("user", with_passages(trace)))
    for number, step in enumerate(trace.steps[:index]):
        turns += [written(step, number), *_answers(step, number)]
    return turns


def written(step: Step, number: int) -> ChatTurn:
    """A step as the assistant's message. Calls that no template could write back stay text."""
    turn = _said("assistant", step.text) | ({"name": step.speaker} if step.speaker else {})
    if not _has_structured_calls(step):
        return turn
    edges = [0, *(edge for call in step.calls for edge in call.span), len(step.text)]
    prose = (step.text[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True))
    calls = [
        {"id": id_, "type": "function", "function": {"name": c.name, "arguments": _arguments(c)}}
        for id_, c in zip(_ids(number), step.calls, strict=False)
    ]
    return turn | {"content": "\n\n".join(filter(None, prose)), "tool_calls": calls}


def exchanges(trace: Trace) -> Iterator[str]:
    """Two keys for each step: what it was given, and what it wrote. The log's ids play no part."""
    given: list[ChatTurn] = []
    for number, step in enumerate(trace.steps):
        yield json.dumps([step.speaker, given])
        turn = written(step, number)
        yield json.dumps(turn | {"content": turn["content"].split()}, sort_keys=True)
        given = list(_answers(step, number))


def tools_cell(trace: Trace) -> str:
    """The tools as JSON text, since schemas share no type. It omits those that the prompt lists."""
    is_prompted = prompted_tools(turn.text for turn in trace.context if turn.role == "system")
    tools = () if is_prompted else trace.tools or ()
    return json.dumps(list(map(_definition, tools)), ensure_ascii=False)


def _definition(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description}
    schema = {} if tool.schema is None else {"parameters": _object_or_text(tool.schema)}
    return {"type": "function", "function": function | schema}


def _answers(step: Step, number: int) -> Iterator[ChatTurn]:
    is_structured = _has_structured_calls(step)
    for id_, call in zip(_ids(number), step.calls, strict=False):
        if call.result is None:
            continue
        result = _said("tool", call.result.text) | {"name": call.name}
        result |= {"is_error": True} if call.result.is_error else {}
        if is_structured:
            yield result | {"tool_call_id": id_}
        elif _is_tagged(step, call):
            yield result
        else:
            yield _said("user", f"Observation: {call.result.text}")
    yield from (_said(reply.role, reply.text) for reply in step.replies)


def _is_asked_later(trace: Trace, index: int) -> bool:
    """In a log that opens with a greeting, the problem is the user's reply to it."""
    first = trace.steps[0].message
    told = (r.text for step in trace.steps[:index] for r in step.replies if r.role == "user")
    opens = first is not None and first <= len(trace.context)
    return opens and next(told, None) == with_passages(trace)


def _has_structured_calls(step: Step) -> bool:
    return bool(step.calls) and all(
        step.text[slice(*call.span)] == f"{call.name}({call.arguments})"
        or (_is_tagged(step, call) and isinstance(_object_or_text(call.arguments), dict))
        for call in step.calls
    )


def _is_tagged(step: Step, call: ToolCall) -> bool:
    return step.text.startswith("<tool_call>", call.span[0])


def _arguments(call: ToolCall) -> dict[str, Any] | str:
    return _object_or_text(call.arguments.strip() or "{}")


def _object_or_text(text: str) -> dict[str, Any] | str:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            json.dumps(value, allow_nan=False)  # or the output would not be JSON
            return value
    return text


def _ids(number: int) -> Iterator[str]:
    """Ids for a step's calls, of nine letters and digits, as Mistral's templates demand."""
    return (f"c{number:05}{place:03}" for place in count())


def _said(role: str, text: str) -> ChatTurn:
    return {"role": role, "content": text}
