"""A job's batches as a Ray Data pipeline.

This process reads the input and writes the output, as in a local run, so ids, errors and resuming
are the same. In between, a task on this node feeds whole problems to a pool of actors.
"""

import logging
import os
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from misstep.core.errors import UsageError
from misstep.core.printable import counted
from misstep.core.spending import Meter
from misstep.core.version import __version__
from misstep.formats.records import SourcedExample
from misstep.runs.cluster import Cluster, Share
from misstep.runs.journal import scratch
from misstep.runs.numbered import BATCH_ROWS, MOST_ROWS_IN_FLIGHT, Finished, Numbered
from misstep.runs.shelf import Shelf
from misstep.runs.sinks import Sink
from misstep.workers.answering import Answerer, Builder, Reply, WorkerDied

MOST_ROWS_OF_A_PROBLEM = 256
"""In one batch."""
_RETRIES = 2
_BATCHES_A_WORKER = 4
"""At the least, so that the workers end at about the same time."""
_Block = Mapping[str, Any]


def on_ray(
    left: Iterator[Numbered], build: Builder, cluster: Cluster, workers: int | None, sink: Sink
) -> Generator[Finished, None, None]:
    holds_model = "torch" in sys.modules  # the job was opened here too, to check its settings
    with cluster.connected(), scratch(sink) as folder:
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        share = cluster.share(nodes, workers, holds_model=holds_model)
        shelf = Shelf(folder / "input.sqlite")
        rows = shelf.fill((_problem_of(item), pickle.dumps((index, item))) for index, item in left)
        each = min(MOST_ROWS_IN_FLIGHT, rows // _BATCHES_A_WORKER) // share.workers
        size = min(max(each, 1), BATCH_ROWS)
        try:
            for reply in _replies(shelf, size, build, share) if rows else ():
                yield pickle.loads(reply).taken()
        except ray.exceptions.RayError as error:
            raise WorkerDied(f"--ray {cluster}: {_explain(error)}") from error


def _problem_of(item: object) -> str | None:
    return item.example.trace.problem if isinstance(item, SourcedExample) else None


def _replies(shelf: Shelf, size: int, build: Builder, share: Share) -> Iterator[bytes]:
    import ray

    context = ray.data.DataContext.get_current()
    context.target_max_block_size = 1  # a row is a whole batch, so each is a block and a task
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # These take no processor, or the workers could hold them all and wait for ever.
    here = {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    retries = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, **here)(Retries).remote()
    start = ray.data.from_items([{"start": 0}])
    batches = start.map_batches(_feed, fn_args=(shelf, size), batch_size=None, num_cpus=0, **here)
    replies = batches.map_batches(
        _Worker,
        fn_constructor_args=(pickle.dumps(build), Path.cwd(), __version__, retries),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=share.workers),
        num_cpus=share.cpus,
        num_gpus=share.gpus,
    )
    for block in replies.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from block["reply"].to_pylist()


def _feed(_: _Block, shelf: Shelf, size: int) -> Iterator[_Block]:
    """It gives the same batches each time, so Ray can run it again if it dies."""
    rows = shelf.rows()
    for length in shelf.cuts(size, most=MOST_ROWS_OF_A_PROBLEM):
        yield _column("batch", [pickle.dumps(list(islice(rows, length)))])


def _column(name: str, values: list[bytes]) -> Any:
    import pyarrow as pa

    return pa.table({name: pa.array(values, pa.large_binary())})


class Retries:
    """Ray Data gives a dead worker's batch to its successor for ever, unless somebody counts."""

    def __init__(self) -> None:
        self._tries = Counter[int]()

    def allow(self, first_row: int) -> bool:
        self._tries[first_row] += 1
        return self._tries[first_row] <= _RETRIES


class _Worker:
    def __init__(self, build: bytes, folder: Path, version: str, retries: Any) -> None:
        self._answer = Answerer(partial(_settled, build, folder, version))
        self._retries = retries

    def __call__(self, block: _Block) -> Any:
        batches = map(pickle.loads, block["batch"].to_pylist())
        return _column("reply", [pickle.dumps(self._reply(batch)) for batch in batches])

    def _reply(self, batch: list[bytes]) -> Reply:
        import ray

        if ray.get_runtime_context().was_current_actor_reconstructed:
            index, item = pickle.loads(batch[0])
            if not ray.get(self._retries.allow.remote(index)):
                cause = (
                    f"Ray workers keep dying on the {counted(len(batch), 'row')} from "
                    f"{item.place}; memory may have run out, so try fewer --workers"
                )
                return Reply(None, WorkerDied(cause), Meter())
        return self._answer(batch)


def _settled(build: bytes, folder: Path, version: str) -> Callable[[list[bytes]], Finished]:
    if version != __version__:
        raise UsageError(f"a Ray worker has Misstep {__version__}, but this machine has {version}")
    if folder.is_dir():  # if not, a scorer that needs one of its files names that file
        os.chdir(folder)
    process = pickle.loads(build)()
    return lambda batch: list(process(list(map(pickle.loads, batch))))


def _explain(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"workers keep failing: {lines[-1]}"
