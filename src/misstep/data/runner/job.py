"""The runner for every long command: items in, one row each out, in order and in flat memory."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from itertools import chain, islice
from pathlib import Path
from typing import Protocol, TypeVar

from misstep.core import Cost, UsageError, current_meter, setting
from misstep.data.runner.batches import BATCH_ROWS, Finished, Numbered, paced, processed
from misstep.data.runner.executors import SECONDS_ALONE, Executor
from misstep.data.runner.journal import journal
from misstep.data.runner.paths import is_stream
from misstep.data.runner.row_order import Reordering, keep_all_but
from misstep.data.runner.sinks import Row, Sink, stream_sink

Item = TypeVar("Item", contravariant=True)


class RowJob(Protocol[Item]):
    def process(self, items: Sequence[Item]) -> list[Row]:
        """One row for each item."""

    def made_from(self, row: Row, item: Item) -> bool:
        """Whether this job made `row` of `item`. With no settings file, it is the only check."""


def open_sink(
    out: Path | None,
    settings: Mapping[str, object],
    *,
    resume: bool,
    keep: bool = False,
    is_comparable: bool = True,
) -> AbstractContextManager[Sink]:
    """A journal for a file, or else a stream, which with `keep` can be read back too.

    `settings` is all that decides the rows.
    """
    if file := journaled(out, resume=resume):
        return journal(file, settings, resume=resume, is_comparable=is_comparable)
    return stream_sink(out, keep=keep)


def journaled(out: Path | None, *, resume: bool) -> Path | None:
    """`out` if it is a file, as it must be to resume."""
    if out is not None and not is_stream(out):
        return out
    if resume:
        raise UsageError(
            f"{setting('resume', True)} goes on from OUT.partial, so it needs {setting('output')} "
            "with a file"
        )
    return None


def run_job(
    job: RowJob[Item],
    items: Iterable[Item],
    sink: Sink,
    *,
    batch_rows: int = BATCH_ROWS,
    cost_of: Callable[[Sequence[Item]], Cost] = lambda items: Cost(),
    executor: Executor | None = None,
) -> Generator[Row, None, None]:
    """`in_order` for a job that works in batches. With `cost_of`, they are `paced`."""

    def finish(left: Iterator[Numbered]) -> Generator[Finished, None, None]:
        started = time.monotonic()
        batches = paced(left, batch_rows, lambda batch: cost_of([item for _, item in batch]))
        for batch in batches:
            if executor and (executor.at_once or time.monotonic() - started > SECONDS_ALONE):
                yield from executor.finish(chain(batch, chain.from_iterable(batches)), sink)
                return
            yield processed(job.process, batch)

    return in_order(sink, items, job.made_from, finish)


def in_order(
    sink: Sink,
    items: Iterable[Item],
    made_from: Callable[[Row, Item], bool],
    finish: Callable[[Iterator[Numbered]], Generator[Finished, None, None]],
) -> Generator[Row, None, None]:
    """Every row of the run, once it is written, starting with those that `sink` has already.

    What the caller derives from them is thus the same whether or not the run was ever broken.
    `finish` gets the items that have no row yet, and gives their rows in any order.
    """
    remaining, written = iter(items), 0
    for row in sink.rows():
        taken = list(islice(remaining, 1))
        if not (taken and made_from(row, taken[0])):
            sink.reject(written)
            remaining = chain(taken, remaining)
            break
        written += 1
        yield row
    with (
        closing(Reordering(sink, written)) as order,
        closing(finish(order.left(remaining, made_from))) as results,
    ):
        for finished in results:
            yield from order.add(finished)
        yield from order.end()
    if not written:
        _protect_earlier_output(sink)


def _protect_earlier_output(sink: Sink) -> None:
    """Keep an existing output from being replaced by a run that got no verdict at all."""
    out = sink.working and sink.working.partial.with_suffix("")
    if out and out.exists() and (verdicts := current_meter().verdicts).without_verdict():
        sink.keep_only(0)
        verdicts.require_verdicts(f"; {out} is as it was")


def retry_failed(sink: Sink, is_failed: Callable[[Row], bool]) -> None:
    """Have a resumed run do again the rows that got no verdict.

    The others wait as if they had ended ahead of their turn, so that none is paid for twice.
    """
    first = next((index for index, row in enumerate(sink.rows()) if is_failed(row)), None)
    if first is not None:
        keep_all_but(sink, is_failed)
        sink.keep_only(first)
