"""A job's batches on a Ray cluster.

This process reads the input and writes the output, as in a local run, so ids, errors and resuming
are the same.
"""

import pickle
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from operator import methodcaller
from typing import Any

from misstep.core.printable import counted
from misstep.core.processes.pool import Builder, WorkerDied, WorkerProcess
from misstep.core.settings import setting
from misstep.data.records import SourcedExample
from misstep.data.runner.batches import BATCH_ROWS, MAX_ROWS_IN_FLIGHT, Finished, Numbered
from misstep.data.runner.groups import GroupedFile
from misstep.data.runner.journal import scratch
from misstep.data.runner.ray_cluster import Cluster
from misstep.data.runner.ray_driver import Driver, Pipeline
from misstep.data.runner.sinks import Sink

_BATCHES_A_WORKER = 4
"""The fewest batches for each worker, so that the workers end at about the same time."""


def on_ray(
    left: Iterator[Numbered],
    build: Builder,
    cluster: Cluster,
    workers: int | None,
    sink: Sink,
    say: Callable[[str], None],
) -> Generator[Finished, None, None]:
    holds_model = "torch" in sys.modules  # the job was opened here too, to check its settings
    with (
        scratch(sink) as folder,
        closing(WorkerProcess(partial(Driver, cluster), restarts=False)) as driver,
    ):

        def ask(method: str, *arguments: object) -> Any:
            try:
                return driver(methodcaller(method, *arguments))
            except WorkerDied:
                raise WorkerDied(
                    f"{setting('ray', cluster.address)}: the connection to the cluster, or this "
                    "node of it, was lost (set MISSTEP_DEBUG=1 to see what Ray says)"
                ) from None

        nodes, free = ask("resources")
        share = cluster.share(nodes, workers, holds_model=holds_model)
        is_busy = free.get("CPU", 0) < share.cpus or free.get("GPU", 0) < share.gpus
        say(
            f"Ray: {counted(share.workers, 'worker')} with cpus={share.cpus:g} and "
            f"gpus={share.gpus:g}{'; the cluster is busy, so they wait for room' * is_busy}"
        )
        grouped_file = GroupedFile(folder / "input.sqlite")
        rows = grouped_file.fill(
            (_problem_of(item), pickle.dumps((index, item))) for index, item in left
        )
        if not rows:
            return
        each = min(MAX_ROWS_IN_FLIGHT, rows // _BATCHES_A_WORKER) // share.workers
        ask("start", Pipeline(grouped_file, min(max(each, 1), BATCH_ROWS), build, share))
        while reply := ask("next_reply"):
            yield pickle.loads(reply).taken()


def _problem_of(item: object) -> str | None:
    return item.example.trace.problem if isinstance(item, SourcedExample) else None
