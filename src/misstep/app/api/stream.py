"""The job of `misstep score` as a stream of results."""

import logging
import multiprocessing
import pickle
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from misstep.app.api.progress import tracked
from misstep.app.api.results import Result, result_of
from misstep.core.budget import metering
from misstep.core.errors import UsageError
from misstep.core.failures import VerdictCounts
from misstep.core.printable import counted, printable
from misstep.core.scored import ScoredTrace
from misstep.data.records import SourcedExample
from misstep.data.runner.executors import Executor
from misstep.data.runner.inputs import Item
from misstep.data.runner.paths import small_digests
from misstep.data.runner.sinks import Row, stream_sink
from misstep.scorers.jobs.score import ScoringJob
from misstep.scorers.portable import Portable, is_plain_program
from misstep.scorers.recipe import LoadedScorer

_log = logging.getLogger("misstep")
_MAX_BAD_ROWS_TOLD = 3
_MESSAGE_WIDTH = 500


class _FreshRow(dict[str, Any]):
    """A row that was made in this process, whose verdicts need not be read back from it."""

    scored: ScoredTrace


class _LocalJob(ScoringJob):
    def row(self, item: SourcedExample, scored: ScoredTrace) -> Row:
        row, trace = _FreshRow(super().row(item, scored)), item.example.trace
        # Without its reference, like the trace of a worker's row.
        row.scored = scored if scored.trace is trace else replace(scored, trace=trace)
        return row


def stream_results(
    items: Iterator[Item],
    recipe: LoadedScorer,
    workers: int | None,
    budget: int | None,
    progress: bool | None,
) -> Iterator[Result]:
    for name, value in ("workers", workers), ("budget", budget):
        if value is not None and (not isinstance(value, int) or value < 1):
            raise UsageError(f"{name} must be a whole number from 1, not {value!r}")
    with metering(budget):
        spread, context = _executor(recipe, workers), copy_context()

    def stream() -> Iterator[Result]:
        # In a context of its own, or the caller's code between two rows would share the budget.
        results = _results(items, recipe, spread, progress)
        try:
            while (result := context.run(next, results, None)) is not None:
                yield result
        finally:
            context.run(results.close)

    return stream()


def _results(
    items: Iterator[Item], recipe: LoadedScorer, spread: Executor | None, progress: bool | None
) -> Generator[Result, None, None]:
    job, verdicts, bad_rows = _LocalJob(recipe, guards_stdout=False), VerdictCounts(), 0
    with (
        stream_sink(None, keep=False) as sink,
        closing(job.run(items, sink, spread)) as rows,
        closing(tracked(rows, progress)) as shown,
    ):
        for row in shown:
            result = result_of(dict(row), row.scored if isinstance(row, _FreshRow) else None)
            verdicts.add(recipe.scorer.info.name, result.steps)
            if result.error is not None and (bad_rows := bad_rows + 1) <= _MAX_BAD_ROWS_TOLD:
                _log.warning("%s", printable(result.error, _MESSAGE_WIDTH))
            yield result
    if bad_rows:
        _log.warning("%s could not be scored; see Result.error", counted(bad_rows, "bad row"))
    verdicts.require_verdicts()
    for line in verdicts.cause_lines() if verdicts.broken.total() else ():
        _log.warning("%s", line)


def _executor(recipe: LoadedScorer, workers: int | None) -> Executor | None:
    is_plain = is_plain_program(recipe)
    if workers == 1 or (workers is None and not is_plain):
        return None
    if obstacle := _why_no_workers(recipe):
        if workers is None:
            return None
        raise UsageError(f"cannot use {workers} workers: {obstacle}")
    return Executor.of(_job_copier(recipe), workers, None, _log.warning, is_plain_program=is_plain)


def _why_no_workers(recipe: LoadedScorer) -> str | None:
    if multiprocessing.current_process().daemon:
        return "this process is a pool's worker itself, and may start no others"
    if recipe.table and recipe.digests and recipe.digests != small_digests(recipe.files):
        return "the scorer's files have changed since it was loaded; load it again"
    return None


def _job_copier(recipe: LoadedScorer) -> Callable[[], ScoringJob]:
    if recipe.table is not None:
        return partial(_built_job, Portable.of(recipe))
    import cloudpickle  # unlike pickle, it copies what a script or a notebook defines

    try:
        return partial(_copied_job, cloudpickle.dumps(recipe))
    except Exception as error:
        raise UsageError(
            f"scorer {recipe.scorer.info.name} cannot be copied to workers ({error}); "
            "name it as py:MODULE:NAME, or leave out workers"
        ) from error


def _built_job(recipe: Portable) -> ScoringJob:
    return ScoringJob(recipe.build())


def _copied_job(recipe: bytes) -> ScoringJob:
    return ScoringJob(pickle.loads(recipe))
