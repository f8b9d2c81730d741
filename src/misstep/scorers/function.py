"""A user's own scorer: an object, a class or a plain function, given directly or by name."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import Field

from misstep.core import (
    AdaptedScorer,
    BaseScorer,
    Scorer,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    adapted,
    blaming,
    checked_info,
    find_member,
    import_module,
    on_trace,
    step_list,
)
from misstep.scorers.config import BuildContext, NumbersConfig, ScorerConfig
from misstep.scorers.loaded import LoadedScorer

_ABSTAINED, _PASSED = Verdict(None), Verdict(1.0)


class FunctionScorer(BaseScorer):
    """A scorer made of `function(problem, steps)`, which gives a number, None or `Verdict` a step.

    The calls of an `async def` for the traces of one batch run at the same time.
    """

    def __init__(self, function: Callable[[str, list[str]], Any], info: ScorerInfo) -> None:
        self.function, self.info = function, info
        self.takes_batches = _is_async(function)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        if not self.takes_batches:
            return [self._score_one(trace) for trace in traces]
        from misstep.core import all_of, run_coroutine  # asyncio is slow to import

        return run_coroutine(all_of(map(self._await_one, traces)))

    def _score_one(self, trace: Trace) -> list[Verdict]:
        with blaming(self.info.name, on_trace(trace)):
            return self._verdicts(_awaited(self._call(trace), self.info.name), trace)

    async def _await_one(self, trace: Trace) -> list[Verdict]:
        with blaming(self.info.name, on_trace(trace)):
            return self._verdicts(await self._call(trace), trace)

    def _call(self, trace: Trace) -> Any:
        return self.function(trace.problem, [step.text for step in trace.steps])

    def _verdicts(self, result: object, trace: Trace) -> list[Verdict]:
        values = step_list(result, self.info, trace)
        return list(map(_as_verdict, values))


class AsyncScorer(AdaptedScorer):
    """A user's object whose `score` is `async def`."""

    def score(self, traces: Sequence[Trace]) -> Any:
        return _awaited(super().score(traces), self.info.name)


def _as_verdict(value: Any) -> Verdict:
    """The two commonest verdicts are shared, which saves making one for every step."""
    if value is None:
        return _ABSTAINED
    if type(value) in (float, int, bool):
        return _PASSED if value == 1 else Verdict(value)
    return value if isinstance(value, Verdict) else Verdict(value)


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _awaited(result: Any, name: str) -> Any:
    """`result`, awaited if need be: a lambda may give a coroutine without being `async def`."""
    if type(result) is list or not isinstance(result, Awaitable):
        return result
    from misstep.core import run_coroutine

    async def settled() -> Any:
        with blaming(name):  # here, or a `sys.exit` would end the event loop
            return await result

    return run_coroutine(settled())


def as_scorer(thing: object, info: ScorerInfo) -> BaseScorer:
    """`thing` as a scorer. `info` stands in for what a function cannot declare."""
    with blaming(info.name, " to start"):
        if isinstance(thing, type):
            thing = thing()
        declares = hasattr(thing, "info")
    if declares and isinstance(thing, Scorer):
        declared = checked_info(thing)
        asked = (info.meaning, info.range)
        default = ScorerInfo(info.name)
        if asked not in ((default.meaning, default.range), (declared.meaning, declared.range)):
            raise UsageError(f"scorer {info.name} declares its own meaning and range in `info`")
        is_async = _is_async(thing.score) or _is_async(inspect.unwrap(thing.score))
        return AsyncScorer(thing) if is_async else adapted(thing)
    if callable(thing):
        return FunctionScorer(thing, info)
    raise UsageError(
        f"scorer {info.name} is of type {type(thing).__name__}; it must be a function "
        "(problem, steps) -> scores, or have `info` (a misstep.ScorerInfo) and `score(traces)`"
    )


class ObjectConfig(ScorerConfig):
    """A function, a class or an object that was given from Python."""

    given: Any

    @property
    def name(self) -> str:
        if isinstance(info := getattr(self.given, "info", None), ScorerInfo):
            return info.name
        return str(getattr(self.given, "__name__", type(self.given).__name__))

    def build(self, context: BuildContext) -> BaseScorer:
        return as_scorer(self.given, ScorerInfo(self.name))


class PythonConfig(NumbersConfig):
    """`py:MODULE:NAME`. Only a plain function needs `meaning` and `range`."""

    module: str = Field(min_length=1)
    """A module's name, or the path of a Python file."""
    name: str = Field(min_length=1)
    """The function, the scorer or the scorer's class in that module."""

    def build(self, context: BuildContext) -> BaseScorer | LoadedScorer:
        info = self.info(f"py:{self.module}:{self.name}")
        with blaming(info.name, " to load"):
            module = import_module(self.module, context.folder)
        who = f"scorer {info.name}"
        thing, file = find_member(module, self.module, self.name, context.folder, who)
        context.files.extend([file] if file else [])
        if not isinstance(thing, LoadedScorer):
            return as_scorer(thing, info)
        if self.model_fields_set & {"meaning", "range"}:
            raise UsageError(f"{who} declares its own meaning and range in `info`")
        context.files.extend(thing.files)
        return thing
