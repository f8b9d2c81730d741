"""The Ray Data pipeline: a task on this node feeds whole problems to a pool of actors.

It runs in a process of its own, since Ray ends its driver without a word when the cluster is lost.
"""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from misstep.core.budget import Meter
from misstep.core.errors import UsageError
from misstep.core.printable import counted
from misstep.core.processes.pool import Answerer, Builder, WorkerDied, WorkerReply
from misstep.core.settings import setting
from misstep.core.version import __version__
from misstep.data.runner.batches import Finished
from misstep.data.runner.groups import GroupedFile
from misstep.data.runner.ray_cluster import Cluster, Share

MAX_ROWS_OF_A_PROBLEM = 256
"""The most rows of one problem that go into one batch."""
_RETRIES = 2
_Block = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Pipeline:
    grouped_file: GroupedFile
    batch_rows: int
    build: Builder
    share: Share


class Driver:
    """Ray's driver, in a worker process. That takes one argument, so it gets a `methodcaller`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._replies = cluster, iter(list[bytes]())
        if not os.environ.get("MISSTEP_DEBUG"):  # Ray prints pages on a worker that it replaces
            with Path(os.devnull).open("wb") as nothing:
                os.dup2(nothing.fileno(), 1)
                os.dup2(nothing.fileno(), 2)
        cluster.connect()

    def __call__(self, call: Callable[["Driver"], Any]) -> Any:
        return call(self)

    def resources(self) -> tuple[list[Mapping[str, float]], Mapping[str, float]]:
        """The resources of each node, and those that are free in the whole cluster."""
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return nodes, ray.available_resources()

    def start(self, pipeline: Pipeline) -> None:
        self._replies = _replies(pipeline)

    def next_reply(self) -> bytes | None:
        import ray

        try:
            return next(self._replies, None)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2].strip()
            raise UsageError(
                f"{setting('ray', self._cluster.address)}: the pipeline failed: {cause}"
            ) from None


def _replies(pipeline: Pipeline) -> Iterator[bytes]:
    import ray

    grouped_file, size, share = pipeline.grouped_file, pipeline.batch_rows, pipeline.share
    context = ray.data.DataContext.get_current()
    context.target_max_block_size = 1  # a row is a whole batch, so each is a block and a task
    context.enable_progress_bars = context.print_on_execution_start = False
    # These take no processor, or the workers could hold them all and wait for ever.
    here = {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    retries = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, **here)(Retries).remote()
    answer = Answerer(
        partial(_build_on_node, pickle.dumps(pipeline.build), Path.cwd(), __version__)
    )
    start = ray.data.from_items([{"start": 0}])
    batches = start.map_batches(
        _feed, fn_args=(grouped_file, size), batch_size=None, num_cpus=0, **here
    )
    replies = batches.map_batches(
        _Worker,
        fn_constructor_args=(pickle.dumps(answer), retries),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=share.workers),
        num_cpus=share.cpus,
        num_gpus=share.gpus,
    )
    for block in replies.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from block["reply"].to_pylist()


def _feed(_: _Block, grouped_file: GroupedFile, size: int) -> Iterator[_Block]:
    """The batches, which are the same each time, so that Ray can run this again if it dies."""
    rows = grouped_file.rows()
    for length in grouped_file.cuts(size, max_rows=MAX_ROWS_OF_A_PROBLEM):
        yield _column("batch", [pickle.dumps(list(islice(rows, length)))])


def _column(name: str, values: list[bytes]) -> Any:
    import pyarrow as pa

    return pa.table({name: pa.array(values, pa.large_binary())})


class Retries:
    """A count of each batch's tries. Ray Data alone would retry a dead worker's batch for ever."""

    def __init__(self) -> None:
        self._tries = Counter[int]()

    def allow(self, first_row: int) -> bool:
        self._tries[first_row] += 1
        return self._tries[first_row] <= _RETRIES


class _Worker:
    def __init__(self, answer: bytes, retries: Any) -> None:
        self._answer: Answerer = pickle.loads(answer)
        self._retries = retries

    def __call__(self, block: _Block) -> Any:
        batches = map(pickle.loads, block["batch"].to_pylist())
        return _column("reply", [pickle.dumps(self._reply(batch)) for batch in batches])

    def _reply(self, batch: list[bytes]) -> WorkerReply:
        import ray

        if ray.get_runtime_context().was_current_actor_reconstructed:
            index, item = pickle.loads(batch[0])
            if not ray.get(self._retries.allow.remote(index)):
                cause = (
                    f"Ray workers keep dying on the {counted(len(batch), 'row')} from "
                    f"{item.place}; memory may have run out, so try fewer workers"
                )
                return WorkerReply(None, WorkerDied(cause), Meter())
        return self._answer(batch)


def _build_on_node(build: bytes, folder: Path, version: str) -> Callable[[list[bytes]], Finished]:
    if version != __version__:
        raise UsageError(f"a Ray worker has Misstep {__version__}, but this machine has {version}")
    if folder.is_dir():  # if not, a scorer that needs one of its files names that file
        os.chdir(folder)
    process = pickle.loads(build)()
    return lambda batch: list(process(list(map(pickle.loads, batch))))
