"""The job of `misstep score` as a stream of results."""

from collections.abc import Generator, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from misstep.app.api.jobs import PythonListener
from misstep.app.api.results import Result, result_of
from misstep.app.api.rows import items_of
from misstep.core import ScoredTrace, VerdictCounts, counted, metering
from misstep.data import SourcedExample
from misstep.data.runner import Item, Row, stream_sink
from misstep.scorers.jobs import ScoreConfig, ScoreJob, ScoringJob

_MAX_BAD_ROWS_TOLD = 3


class _FreshRow(dict[str, Any]):
    """A row that was made in this process, whose verdicts need not be read back from it."""

    scored: ScoredTrace


class _LocalJob(ScoringJob):
    def row(self, item: SourcedExample, scored: ScoredTrace) -> Row:
        row, trace = _FreshRow(super().row(item, scored)), item.example.trace
        # Without its reference, like the trace of a worker's row.
        row.scored = scored if scored.trace is trace else replace(scored, trace=trace)
        return row


def stream_results(source: Any, config: ScoreConfig, progress: bool | None) -> Iterator[Result]:
    items = items_of(source, config.read_options(), config.limit)
    with metering(config.budget):
        listener = PythonListener(progress)
        job, context = config.build(listener), copy_context()

    def stream() -> Iterator[Result]:
        # In a context of its own, or the caller's code between two rows would share the budget.
        results = _results(items, job, listener)
        try:
            while (result := context.run(next, results, None)) is not None:
                yield result
        finally:
            context.run(results.close)

    return stream()


def _results(
    items: Iterator[Item], job: ScoreJob, listener: PythonListener
) -> Generator[Result, None, None]:
    verdicts, bad_rows, name = VerdictCounts(), 0, job.scorer.info.name
    with (
        listener,
        stream_sink(None, keep=False) as sink,
        closing(_LocalJob(job.scorer).run(items, sink, job.executor)) as rows,
    ):
        for row in rows:
            listener.advance()
            result = result_of(dict(row), row.scored if isinstance(row, _FreshRow) else None)
            verdicts.add(name, result.steps)
            if result.error is not None and (bad_rows := bad_rows + 1) <= _MAX_BAD_ROWS_TOLD:
                listener.warn(result.error)
            yield result
    if bad_rows:
        listener.warn(f"{counted(bad_rows, 'bad row')} could not be scored; see Result.error")
    verdicts.require_verdicts()
    for line in verdicts.cause_lines() if verdicts.broken.total() else ():
        listener.warn(line)
