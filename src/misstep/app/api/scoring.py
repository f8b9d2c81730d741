"""Scoring one trace from Python, directly or under asyncio, and loading a scorer."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from misstep.app.api.results import Result, result_of
from misstep.core import Example, InputError, Step, Trace, TraceId, UsageError

if TYPE_CHECKING:
    from misstep.scorers import LoadedScorer, RuleFiles, Scorers


def load_scorer(
    scorer: Scorers = "checks",
    *,
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    run_code: bool = False,
    rules: RuleFiles = (),
    ensemble: str | None = None,
    outcome_scorer: Scorers | None = None,
    combine: str | None = None,
) -> LoadedScorer:
    """A scorer with its settings, loaded once, to give as `scorer=` any number of times.

    A setting that a later call gives wins, for that call, except `run_code`. The arguments are
    those of `score`, and these three.

    Args:
        ensemble: How a list of scorers is combined: mean, min, mean-less-spread or log-odds. Any
            checks and rules among them veto the result.
        outcome_scorer: A scorer of whole solutions, to combine with the step scorer.
        combine: How those two are combined: cascade (the default), `filter,threshold=T` or
            `sum,weight=W`.
    """
    from misstep.data.runner import small_digests
    from misstep.scorers import specs

    loaded = specs.load_scorer(
        () if scorer is None else scorer,
        ensemble=ensemble,
        rules=rules,
        aggregate=aggregate,
        weights=weights,
        threshold=threshold,
        outcome_scorer=outcome_scorer,
        combine=combine,
        run_code=run_code,
    )
    if loaded.digests is None and loaded.files:
        return replace(loaded, digests=small_digests(loaded.files))
    return loaded


def _load(
    scorer: Scorers, aggregate: Any, weights: Any, threshold: Any, run_code: bool, rules: RuleFiles
) -> LoadedScorer:
    settings = {"aggregate": aggregate, "weights": weights, "threshold": threshold}
    return load_scorer(scorer, run_code=run_code, rules=rules, **settings)


def score(
    problem: str | Iterable[Mapping[str, Any]],
    steps_or_text: str | Iterable[str] | Iterable[Mapping[str, Any]] | None = None,
    *,
    answer: Any = None,
    scorer: Scorers = "checks",
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    split: str = "auto",
    min_step_chars: int = 0,
    id: TraceId = "",
    run_code: bool = False,
    tools: Sequence[Mapping[str, Any] | str] | None = None,
    rules: RuleFiles = (),
    passages: str | Iterable[str] = (),
    gold: str | Iterable[str] | None = None,
) -> Result:
    """Give every step of one solution or run a score and a reason. Safe to call from any thread.

    >>> score("What is 14 × 6?", ["14 × 6 = 86"]).first_error
    0

    Args:
        problem: What was asked. Or, with no second argument, the messages of a chat or a run.
        steps_or_text: The steps, one text to split into steps, or the messages that followed.
        answer: The reference answer, by which the result's `correct` is decided.
        scorer: A spec such as `"prm:FOLDER"`, a `Scorer`, a function `(problem, steps) -> scores`,
            or what `load_scorer` gave. In a list with another scorer, `"checks"` veto it.
        aggregate: min, product, last, mean or weighted. The default follows the scorer's meaning.
        weights: One per step, for the weighted aggregate.
        threshold: A step that scores below this is a fault. By default, the middle of the range.
        split: The rule by which a text is split into steps.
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
    example = _example_of(
        problem, steps_or_text, answer, split, min_step_chars, id, tools, passages, gold
    )
    return _results(_load(scorer, aggregate, weights, threshold, run_code, rules), [example])[0]


async def ascore(
    problem: str | Iterable[Mapping[str, Any]],
    steps_or_text: str | Iterable[str] | Iterable[Mapping[str, Any]] | None = None,
    *,
    answer: Any = None,
    scorer: Scorers = "checks",
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    split: str = "auto",
    min_step_chars: int = 0,
    id: TraceId = "",
    run_code: bool = False,
    tools: Sequence[Mapping[str, Any] | str] | None = None,
    rules: RuleFiles = (),
    passages: str | Iterable[str] = (),
    gold: str | Iterable[str] | None = None,
) -> Result:
    """`score`, without blocking the event loop.

    Calls that overlap in time and name the same scorer and settings are scored in batches. One
    that fails or is cancelled leaves the others alone.
    """
    from misstep.app.api.batching import score_in_batch

    settings = (scorer, aggregate, weights, threshold, run_code, rules)
    given = (problem, steps_or_text, answer, split, min_step_chars, id, tools, passages, gold)
    load, example = partial(_load, *settings), partial(_example_of, *given)
    return await score_in_batch(settings, load, example, _results)


def _results(loaded: LoadedScorer, examples: Sequence[Example]) -> list[Result]:
    from misstep.data.stored import as_read
    from misstep.scorers.jobs import ScoringJob

    job, reads = ScoringJob(loaded), loaded.info.reads_references
    traces = [
        one.trace_for(reads_references=reads and (one.answer, one.gold) != (None, None))
        for one in examples
    ]
    pairs = zip(examples, loaded.score(traces), strict=True)
    return [result_of(job.row(as_read(example), scored), scored) for example, scored in pairs]


def _example_of(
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
    if not isinstance(min_step_chars, Integral):
        raise UsageError(f"`min_step_chars` must be a whole number, not {min_step_chars!r}")
    trace = _as_trace(problem, steps_or_text, tools, split, min_step_chars)
    given = [passages] if isinstance(passages, str) else () if passages is None else passages
    trace = replace(trace, id=_as_id(trace_id), passages=_as_texts(given, "passage"))
    if gold is not None:
        gold = tuple(step.text for step in _as_steps(gold, split, min_step_chars, "gold step"))
    if answer is not None:
        from misstep.app.api.rows import plain
        from misstep.data.layouts import to_reference

        answer = to_reference(answer if hasattr(answer, "dtype") else plain(answer))
    return Example(trace, answer, gold=gold)


def _as_id(given: Any) -> TraceId:
    if not isinstance(given, str | Integral | None):
        raise InputError(f"the id must be text or a whole number, not {reprlib.repr(given)}")
    return int(given) if isinstance(given, Integral) else str(given or "")


def _as_trace(problem: Any, given: Any, tools: Any, rule: str, min_chars: int) -> Trace:
    from misstep.data.layouts import Row, read_run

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
    from misstep.data import ReadOptions, SourcedExample
    from misstep.data.layouts import Row, read_row

    options = ReadOptions(solution_column="messages", split=rule, min_step_chars=min_chars)
    read = read_row(Row(row), "", 0, "", options)
    if len(read) != 1 or not isinstance(read[0], SourcedExample):
        raise InputError("the messages must be one conversation, each with a role and content")
    return read[0].example.trace


def _as_tools(tools: Any) -> Any:
    from misstep.data.layouts import listed_tools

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
        from misstep.core.text import opens_thinking, split_steps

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
