"""A scorer on the runner, for jobs that measure its scores and do not store them.

The runner paces batches by their cost, and spreads long work over worker processes.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic, TypeAlias, TypeVar

from misstep.core import Cost, Example, Listener, ScoredTrace, Verdict, checked_verdicts
from misstep.data.runner import BATCH_ROWS, Executor, Row, run_job, stream_sink
from misstep.scorers import LoadedScorer

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ROWS_ESTIMATED_TOGETHER = 1024  # a question that they share is counted once

Work: TypeAlias = Callable[[LoadedScorer, Sequence[Example]], Sequence[_Result]]
"""Scores a batch, with one result for each example. It is pickled for workers."""


def scored_traces(scorer: LoadedScorer, examples: Sequence[Example]) -> list[ScoredTrace]:
    return scorer.score([scorer.trace_of(example) for example in examples])


def step_verdicts(scorer: LoadedScorer, examples: Sequence[Example]) -> list[list[Verdict]]:
    """The verdicts alone: they are neither aggregated nor counted on the meter."""
    return checked_verdicts(scorer.scorer, [scorer.trace_of(example) for example in examples])


def for_step_metrics(scorer: LoadedScorer) -> LoadedScorer:
    """`scorer` for metrics that use no trace's score, so that its weights cannot fall short."""
    return scorer.with_settings(aggregate="mean")


@dataclass(frozen=True, slots=True)
class _BatchJob(Generic[_Result]):
    scorer: LoadedScorer
    work: Work[_Result]

    def process(self, items: Sequence[Example]) -> list[Row]:
        return [{"result": result} for result in self.work(self.scorer, items)]

    def made_from(self, row: Row, item: Example) -> bool:
        """No row is stored, so none can come from an earlier run."""
        return False


class ScorerRunner(Generic[_Result]):
    """Gives a scorer's results for a stream of examples, in order and in flat memory."""

    def __init__(
        self, scorer: LoadedScorer, work: Work[_Result], workers: int | None, listener: Listener
    ) -> None:
        """Raises UsageError if `workers` cannot be used with this scorer."""
        self.scorer, self._job = scorer, _BatchJob(scorer, work)
        copy_job, is_plain = partial(_BatchJob, scorer, work), scorer.is_plain_program
        self._executor = Executor.of(
            copy_job, workers, None, listener.warn, is_plain_program=is_plain
        )

    def results(
        self, examples: Iterable[Example], *, use_workers: bool = True
    ) -> Generator[_Result, None, None]:
        """Close it to end its workers, which each call starts afresh."""
        with stream_sink(None, keep=False) as sink:
            rows = run_job(
                self._job,
                examples,
                sink,
                batch_rows=BATCH_ROWS if self.scorer.takes_batches else 1,
                cost_of=self._batch_cost,
                executor=self._executor if use_workers else None,
            )
            with closing(rows):
                yield from (row["result"] for row in rows)

    def paired(
        self, items: Iterable[_Item], example_of: Callable[[_Item], Example]
    ) -> Generator[tuple[_Item, _Result], None, None]:
        """Each item with the result for its example."""
        waiting = deque[_Item]()

        def examples() -> Iterator[Example]:
            for item in items:
                waiting.append(item)
                yield example_of(item)

        with closing(self.results(examples())) as results:
            yield from ((waiting.popleft(), result) for result in results)

    def likely_cost(self, examples: Iterable[Example]) -> Cost:
        """What `results` would spend on language models. It calls none."""
        left, cost = iter(examples), Cost()
        while batch := list(islice(left, _ROWS_ESTIMATED_TOGETHER)):
            cost += self._batch_cost(batch)
        return cost

    def _batch_cost(self, examples: Sequence[Example]) -> Cost:
        scorer = self.scorer
        return scorer.likely_cost([scorer.trace_of(one) for one in examples if one.trace.steps])
