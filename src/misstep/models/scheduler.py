"""Running many problems' searches at once, so that the policy and the scorer get full batches.

Problems are let in while the next call has room. The first goes alone and each that ends makes
room for one more, so that a failure or a budget does not catch every problem half done.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeAlias, TypeVar

from misstep.core import ModelError, Policy, Request, ScoredTrace, Trace, current_meter


@dataclass(frozen=True, slots=True)
class SampleCall:
    """What a search yields to be sent an `Extension` for each request."""

    requests: list[Request]


@dataclass(frozen=True, slots=True)
class ScoreCall:
    """What a search yields to be sent a `ScoredTrace` for each trace."""

    traces: list[Trace]


_Result = TypeVar("_Result")
Work: TypeAlias = Generator[SampleCall | ScoreCall, Any, _Result]
MAX_PROBLEMS = 256
"""The most problems in flight, and so the most that a kill can lose."""


@dataclass(slots=True, eq=False)
class _Task(Generic[_Result]):
    work: Work[_Result]
    need: SampleCall | ScoreCall | None = None

    @property
    def size(self) -> int:
        return len(self.need.requests) if isinstance(self.need, SampleCall) else 0


class Scheduler(Generic[_Result]):
    """Drives many searches, each a generator, and answers their calls in batches."""

    def __init__(
        self,
        policy: Policy,
        score: Callable[[Sequence[Trace]], list[ScoredTrace]],
        *,
        eager: bool = False,
    ) -> None:
        """With `eager`, and no budget, the calls are full from the start."""
        self._at_first = MAX_PROBLEMS if eager and current_meter().budget is None else 1
        self._policy, self._score = policy, score
        self._tasks: list[_Task[_Result]] = []
        self._ended = 0
        self._failure: ModelError | None = None

    def run(self, works: Iterable[Work[_Result]]) -> Iterator[_Result]:
        """The results, in the order in which the searches end."""
        waiting = iter(works)
        while True:
            while self._has_room() and (work := next(waiting, None)) is not None:
                self._tasks.append(task := _Task(work))
                yield from self._advance(task, None)
            if not self._tasks:
                break
            scoring = [task for task in self._tasks if isinstance(task.need, ScoreCall)]
            yield from self._call_scorer(scoring) if scoring else self._call_policy()
        if self._failure is not None:
            raise self._failure

    def _has_room(self) -> bool:
        most = min(self._at_first + self._ended, MAX_PROBLEMS)
        if self._failure is not None or len(self._tasks) >= most:
            return False
        if any(isinstance(task.need, ScoreCall) for task in self._tasks):
            return False  # the size of their next requests is not known yet
        # Under a budget, a few whole searches are better than many halves.
        meter = current_meter()
        each = meter.spent.tokens / max(self._ended, 1)
        if self._tasks and meter.tokens_left < each * (len(self._tasks) + 1):
            return False
        return sum(task.size for task in self._tasks) < self._policy.batch_size

    def _call_scorer(self, tasks: list[_Task[_Result]]) -> Iterator[_Result]:
        batches = [task.need.traces for task in tasks if isinstance(task.need, ScoreCall)]
        scored = iter(self._score([trace for batch in batches for trace in batch]))
        for task, batch in zip(tasks, batches, strict=True):
            yield from self._advance(task, list(islice(scored, len(batch))))

    def _call_policy(self) -> Iterator[_Result]:
        tasks = list(self._tasks)
        for group in [tasks] if self._policy.takes_batches else [[task] for task in tasks]:
            batches = [task.need.requests for task in group if isinstance(task.need, SampleCall)]
            try:
                extensions = iter(self._policy.extend([r for batch in batches for r in batch]))
            except ModelError as error:
                # The other problems in flight may still end, and are then kept.
                self._failure = self._failure or error
                self._tasks = [task for task in self._tasks if task not in group]
                continue
            for task, batch in zip(group, batches, strict=True):
                yield from self._advance(task, list(islice(extensions, len(batch))))

    def _advance(self, task: _Task[_Result], answer: Any) -> Iterator[_Result]:
        try:
            task.need = task.work.send(answer)
        except StopIteration as end:
            self._tasks.remove(task)
            self._ended += 1
            yield end.value
