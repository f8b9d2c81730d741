"""Scoring one trace from Python."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from misstep.core.errors import InputError
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Reference, Step, Trace, TraceId

if TYPE_CHECKING:
    from misstep.scorers.specs import ScorerSpec


class _Displayed(ScoredTrace):
    """Adds the notebook view, which `core` cannot reach from below."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from misstep.app.report.notebook import trace_html

        return trace_html(self)


def score(
    problem: str | Iterable[Mapping[str, Any]],
    steps_or_text: str | Iterable[str] | Iterable[Mapping[str, Any]] | None = None,
    *,
    scorer: ScorerSpec | Sequence[ScorerSpec] = "checks",
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    split: str = "auto",
    min_step_chars: int = 0,
    id: TraceId = "",
    run_code: bool = False,
    tools: Sequence[Mapping[str, Any] | str] | None = None,
    rules: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    passages: str | Iterable[str] = (),
    gold: str | Iterable[str] | None = None,
) -> ScoredTrace:
    """Give every step of one solution or run a score and a reason. Safe to call from any thread.

    >>> score("What is 14 × 6?", ["14 × 6 = 86"]).first_error
    0

    Args:
        problem: What was asked. Or, with no second argument, the messages of a chat or a run.
        steps_or_text: The steps, one text to split into steps, or the messages that followed.
        scorer: A spec as for `--scorer`, a `Scorer`, or a function `(problem, steps) -> scores`.
            With a list of `"checks"` and another scorer, the checks veto the other.
        aggregate: min, product, last, mean or weighted. The default follows the scorer's meaning.
        weights: One per step, for the weighted aggregate.
        threshold: A step that scores below this is a fault. By default, the middle of the range.
        split: The rule by which a text is split, as for `--split`.
        min_step_chars: When a text is split, shorter steps are merged with a neighbour.
        id: The id under which a `file:` scorer finds this trace.
        run_code: Let the scorer run programs, in a bubblewrap sandbox.
        tools: The tools that were offered, as they were sent to the model, or their names.
        rules: A rules file, or several. A step that breaks a rule is a fault.
        passages: Texts on which the steps should rest.
        gold: A solution known to be right, for a scorer that reads references.

    Raises:
        MisstepError: If the input or a setting is wrong, or the scorer fails.
    """
    from misstep.scorers.specs import load_scorer, with_rules  # to keep `import misstep` quick

    trace = _as_trace(problem, steps_or_text, tools, split, min_step_chars)
    given = [passages] if isinstance(passages, str) else passages or ()
    trace = replace(trace, id=id, passages=_as_texts(given, "passage"))
    if gold is not None:
        steps = _as_steps(gold, split, min_step_chars, "gold step")
        trace = replace(trace, reference=Reference(steps=tuple(step.text for step in steps)))
    specs = [scorer] if isinstance(scorer, str) or not isinstance(scorer, Sequence) else scorer
    recipe = load_scorer(
        specs, aggregate=aggregate, weights=weights, threshold=threshold, run_code=run_code
    )
    recipe = with_rules(recipe, [rules] if isinstance(rules, str | os.PathLike) else rules or ())
    [scored] = recipe.score([trace])
    return _Displayed(trace=scored.trace, steps=scored.steps, score=scored.score)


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
    from misstep.data.layouts.examples import read_row
    from misstep.data.layouts.row import Row
    from misstep.data.records import ReadOptions, SourcedExample

    options = ReadOptions(solution_column="messages", split=rule, min_step_chars=min_chars)
    read = list(read_row(Row(row), "", 0, "", options))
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
