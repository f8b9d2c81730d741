"""One example from the arguments of `score`: texts, steps or an SDK's messages."""

import json
import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Example, Step, Trace, TraceId


def example_of(
    problem: Any,
    steps_or_text: Any,
    answer: Any,
    split: str,
    min_step_chars: int,
    trace_id: TraceId,
    tools: Any,
    passages: Any,
    gold: Any,
) -> Example:
    trace = _as_trace(problem, steps_or_text, tools, split, min_step_chars)
    given = [passages] if isinstance(passages, str) else passages or ()
    trace = replace(trace, id=trace_id, passages=_as_texts(given, "passage"))
    if gold is not None:
        gold = tuple(step.text for step in _as_steps(gold, split, min_step_chars, "gold step"))
    if answer is not None:
        from misstep.app.api.rows import plain
        from misstep.data.layouts.references import to_reference

        answer = to_reference(answer if hasattr(answer, "dtype") else plain(answer))
    return Example(trace, answer, gold=gold)


def _as_trace(problem: Any, given: Any, tools: Any, rule: str, min_chars: int) -> Trace:
    from misstep.data.layouts.agents.run import read_run
    from misstep.data.layouts.row import Row

    problem, given = _listed(problem), _listed(given)
    row = {} if tools is None else {"tools": _as_tools(tools)}
    if given is None and _are_messages(problem):
        return _read_messages(row | {"messages": _plain(problem)}, rule, min_chars)
    if not isinstance(problem, str):
        raise InputError(
            f"the problem must be text, or messages given alone, not {reprlib.repr(problem)}"
        )
    if _are_messages(given):
        asked = [{"role": "user", "content": problem}] if problem else []
        return _read_messages(row | {"messages": asked + _plain(given)}, rule, min_chars)
    steps = _as_steps(given, rule, min_chars, "step", problem)
    if run := read_run(Row(row), "steps", given):  # ReAct text, or calls in tags
        return Trace(problem, run.steps, is_agent_run=True, tools=run.tools)
    return Trace(problem, steps)


def _read_messages(row: dict[str, Any], rule: str, min_chars: int) -> Trace:
    from misstep.data.layouts.detection import read_row
    from misstep.data.layouts.row import Row
    from misstep.data.records import ReadOptions, SourcedExample

    options = ReadOptions(solution_column="messages", split=rule, min_step_chars=min_chars)
    read = read_row(Row(row), "", 0, "", options)
    if len(read) != 1 or not isinstance(read[0], SourcedExample):
        raise InputError("the messages must be one conversation, each with a role and content")
    return read[0].example.trace


def _as_tools(tools: Any) -> Any:
    from misstep.data.layouts.agents.tools import listed_tools

    plain = _plain(_listed(tools))
    if plain and listed_tools(plain) is None:
        raise InputError(f"give the tools as definitions or names, not {reprlib.repr(tools)}")
    return plain


def _listed(given: Any) -> Any:
    is_ordered = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set)
    return list(given) if is_ordered else given


def _are_messages(given: Any) -> bool:
    first = given[0] if isinstance(given, list) and given else None
    return isinstance(first, Mapping) or hasattr(first, "model_dump")


def _plain(given: Any) -> Any:
    """As JSON would hold it. The clients of OpenAI and Anthropic reply with pydantic models."""

    def dumped(thing: Any) -> Any:
        if isinstance(thing, Mapping):
            return dict(thing)
        if not hasattr(thing, "model_dump"):
            raise TypeError(f"{reprlib.repr(thing)} is not JSON")
        return thing.model_dump(mode="json")

    try:
        return json.loads(json.dumps(given, default=dumped))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the messages or tools: {error}") from None


def _as_steps(
    given: Any, rule: str, min_chars: int, noun: str, prompt: str = ""
) -> tuple[Step, ...]:
    if isinstance(given, str):
        from misstep.core.text.splitting import split_steps
        from misstep.core.text.thinking import opens_thinking

        opened = opens_thinking(prompt)
        return tuple(split_steps(given, rule=rule, min_chars=min_chars, in_thinking=opened))
    return tuple(map(Step, _as_texts(given, noun)))


def _as_texts(given: Any, noun: str) -> tuple[str, ...]:
    texts = _listed(given)
    if not isinstance(texts, list):
        raise InputError(
            f"give the {noun}s as a text or a list of texts, not {reprlib.repr(given)}"
        )
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"{noun} {number} must be text, not {reprlib.repr(text)}")
    return tuple(map(str, texts))
