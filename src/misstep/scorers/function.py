"""A user's own scorer: an object, a class or a plain function, given directly or by name."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from misstep.core.contract import as_list, blaming, checked_info, on_trace
from misstep.core.errors import UsageError
from misstep.core.importing import find_member, import_module
from misstep.core.scorer import Scorer, ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Verdict


@dataclass(frozen=True, slots=True)
class FunctionScorer:
    """Wraps `function(problem, steps)`, which gives a number, None or a `Verdict` per step.

    The calls of an `async def` for the traces of one batch run at the same time.
    """

    function: Callable[[str, list[str]], Any]
    info: ScorerInfo
    takes_batches: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "takes_batches", _is_async(self.function))

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        if not self.takes_batches:
            return [self._score_one(trace) for trace in traces]
        from misstep.core.awaiting import all_of, run_coroutine  # asyncio is slow to import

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
        who = f"scorer {self.info.name}{on_trace(trace)}"
        values = as_list(result, who, "a list with one score per step")
        return [value if isinstance(value, Verdict) else Verdict(value) for value in values]


class AsyncScorer:
    """Wraps a scorer whose `score` is `async def`. Its other members are passed through."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.info = scorer, scorer.info

    def score(self, traces: Sequence[Trace]) -> Any:
        return _awaited(self._scorer.score(traces), self.info.name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "only_for":  # which would give an unwrapped scorer
            raise AttributeError(name)
        return getattr(self._scorer, name)


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _awaited(result: Any, name: str) -> Any:
    """A lambda or a decorator may give a coroutine without being `async def` itself."""
    if type(result) is list or not isinstance(result, Awaitable):
        return result
    from misstep.core.awaiting import run_coroutine

    async def settled() -> Any:
        with blaming(name):  # here, or a `sys.exit` would end the event loop
            return await result

    return run_coroutine(settled())


def as_scorer(thing: object, info: ScorerInfo) -> Scorer:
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
        return AsyncScorer(thing) if is_async else thing
    if callable(thing):
        return FunctionScorer(thing, info)
    raise UsageError(
        f"scorer {info.name} is of type {type(thing).__name__}; it must be a function "
        "(problem, steps) -> scores, or have `info` (a misstep.ScorerInfo) and `score(traces)`"
    )


def import_scorer(
    module_name: str, name: str, info: ScorerInfo, folder: Path
) -> tuple[Scorer, Path | None]:
    """The scorer `name` of a module in `folder` or an installed one, and the module's file."""
    with blaming(info.name, " to load"):
        module = import_module(module_name, folder)
    thing, file = find_member(module, module_name, name, folder, f"scorer {info.name}")
    return as_scorer(thing, info), file
