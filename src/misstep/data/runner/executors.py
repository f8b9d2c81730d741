"""A job's batches on several cores, or on a Ray cluster."""

import contextvars
import multiprocessing
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from misstep.core import UsageError, current_meter, setting
from misstep.core.processes import Builder, WorkerProcess, pickled, usable_cores
from misstep.data.runner.batches import (
    BATCH_ROWS,
    MAX_ROWS_IN_FLIGHT,
    Finished,
    Numbered,
    RowWorker,
    processor,
)
from misstep.data.runner.sinks import Sink

if TYPE_CHECKING:
    from misstep.data.runner.ray import Cluster

SECONDS_ALONE = 2.0
"""How long a job stays in this process. A shorter one is over before workers could start."""
_BATCHES_A_WORKER = 2
_MAX_WORKERS = MAX_ROWS_IN_FLIGHT // _BATCHES_A_WORKER


@dataclass(frozen=True, slots=True)
class Executor:
    build: Builder
    workers: int | None
    """The user's choice, if there was one."""
    cluster: "Cluster | None"
    say: Callable[[str], None]

    @classmethod
    def of(
        cls,
        copy_job: Callable[[], RowWorker],
        workers: int | None,
        cluster: "Cluster | None",
        say: Callable[[str], None],
        *,
        is_plain_program: bool,
    ) -> "Executor | None":
        """The executor, or None to stay in this process. Only a plain program is copied unasked.

        `copy_job` is pickled, and builds the job in each worker.
        """
        asked = setting("ray" if cluster else "workers")
        if cluster is None and (workers or 0) > _MAX_WORKERS:
            raise UsageError(f"{asked} is at most {_MAX_WORKERS} without {setting('ray')}")
        may_start = not multiprocessing.current_process().daemon
        unasked = usable_cores() if is_plain_program and may_start else 1
        if cluster is None and (workers or unasked) == 1:
            return None
        if cluster is None and not may_start:
            raise UsageError(
                f"cannot use {workers} workers: this process is a pool's worker itself, and may "
                "start no others"
            )
        if workers or cluster:
            _check_copyable(copy_job, asked)
        if not is_plain_program and current_meter().budget is not None:
            raise UsageError(
                f"{setting('budget')} does not go with {asked}, since workers cannot share one "
                f"account; size the run with {setting('dry_run')} and {setting('limit')}"
            )
        return cls(partial(processor, copy_job), workers, cluster, say)

    @property
    def at_once(self) -> bool:
        return self.workers is not None or self.cluster is not None

    def finish(self, left: Iterator[Numbered], sink: Sink) -> Generator[Finished, None, None]:
        if self.cluster is None:
            return _on_cores(left, self.build, self.workers or min(usable_cores(), _MAX_WORKERS))
        from misstep.data.runner.ray import on_ray

        return on_ray(left, self.build, self.cluster, self.workers, sink, self.say)


def _check_copyable(copy_job: Callable[[], RowWorker], asked: str) -> None:
    try:
        pickled(partial(processor, copy_job))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"the scorer or policy cannot be copied to workers ({error}); name it as "
            f"py:MODULE:NAME, or leave out {asked}"
        ) from error


@contextmanager
def worker_processes(
    build: Builder, size: int
) -> Iterator[tuple[list[WorkerProcess], Callable[..., Future[Any]]]]:
    """Worker processes, and a way to wait for each of them in a thread."""
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(size)
        stack.callback(threads.shutdown, cancel_futures=True)  # last, once the processes are gone
        start = partial(WorkerProcess, build, among=size, restarts=False)
        processes = [stack.enter_context(closing(start())) for _ in range(size)]
        yield (
            processes,
            lambda work, batch: threads.submit(contextvars.copy_context().run, work, batch),
        )


def _on_cores(
    left: Iterator[Numbered], build: Builder, workers: int
) -> Generator[Finished, None, None]:
    most = min(MAX_ROWS_IN_FLIGHT // (_BATCHES_A_WORKER * workers), BATCH_ROWS)
    # They start small, so that a short input of slow rows keeps every worker busy too.
    sizes = (min(1 + number // workers, most) for number in count())
    idle, pending = SimpleQueue[WorkerProcess](), set[Future[Finished]]()

    def work(batch: list[Numbered]) -> Finished:
        process = idle.get()
        try:
            return list(process(batch))
        finally:
            idle.put(process)

    with worker_processes(build, workers) as (processes, submit):
        for process in processes:
            idle.put(process)
        while (batch := list(islice(left, next(sizes)))) or pending:
            if batch:
                pending.add(submit(work, batch))
            has_room = batch and len(pending) < _BATCHES_A_WORKER * workers
            done, pending = wait(pending, 0 if has_room else None, FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield future.result()
