"""A job's batches on a Ray cluster.

This process reads the input and writes the output, as in a local run, so ids, errors and resuming
are the same. In the Ray Data pipeline, a task on this node feeds whole problems to a pool of
actors. It runs in a process of its own, since Ray ends its driver silently if the cluster is lost.
"""

import importlib.util
import ipaddress
import math
import os
import pickle
import re
import socket
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import Any

from misstep.core import (
    Meter,
    UsageError,
    __version__,
    counted,
    install_command,
    setting,
    split_options,
)
from misstep.core.processes import (
    Answerer,
    Builder,
    WorkerDied,
    WorkerProcess,
    WorkerReply,
    pickled,
)
from misstep.data.records import SourcedExample
from misstep.data.runner.batches import BATCH_ROWS, MAX_ROWS_IN_FLIGHT, Finished, Numbered
from misstep.data.runner.groups import GroupedFile
from misstep.data.runner.journal import scratch
from misstep.data.runner.sinks import Sink

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")
_CONNECT_SECONDS = 10
# Ray reads these when it is imported.
_NO_OTHER_CONNECTION = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or any call after a lost connection would start a cluster
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
}


@dataclass(frozen=True, slots=True)
class Share:
    workers: int
    cpus: float
    gpus: float


@dataclass(frozen=True, slots=True)
class Cluster:
    host: str
    port: int
    cpus: float | None = None
    gpus: float | None = None

    @classmethod
    def parse(cls, spec: str) -> "Cluster":
        address, options = split_options(spec, f"{setting('ray')} ")
        if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found["port"]) < 2**16:
            raise UsageError(
                f"{setting('ray', address)}: give the HOST:PORT of a running cluster's head, as "
                "`ray start` prints it. Misstep starts no cluster and looks for none, and Ray Data "
                "does not work through ray://"
            )
        amounts = {name: _amount(name, text) for name, text in options.items()}
        if importlib.util.find_spec("ray") is None:
            raise UsageError(f"{setting('ray')} needs Ray: {install_command('ray')}")
        return cls(found["host"].strip("[]"), int(found["port"]), **amounts)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def _error(self, message: str) -> UsageError:
        return UsageError(f"{setting('ray', self.address)}: {message}")

    def share(
        self, nodes: Sequence[Mapping[str, float]], workers: int | None, *, holds_model: bool
    ) -> Share:
        """How many workers take what. Whatever the user left open is chosen to fill `nodes`."""
        cores = [node["CPU"] for node in nodes if node.get("CPU")]
        gpus = self.gpus
        if gpus is None:
            gpus = float(holds_model and any(node.get("GPU") for node in nodes))
        cpus = self.cpus or 1
        if self.cpus is None and holds_model and not gpus:  # a copy for each core would not fit
            cpus = max(min([*cores, sum(cores) // (workers or 1)]), 1)
        room = sum(
            int(min(node.get("CPU", 0) / cpus, node.get("GPU", 0) / gpus if gpus else math.inf))
            for node in nodes
        )
        if not room:
            raise self._error(
                f"no node has the cpus={cpus:g} and gpus={gpus:g} that a worker takes"
            )
        return Share(workers or room, cpus, gpus)

    def connect(self) -> None:
        """Join the cluster, for the rest of this process's life."""
        is_here = ipaddress.ip_address(self._reach()).is_loopback
        os.environ.update(_NO_OTHER_CONNECTION)
        if is_here:
            # Otherwise Ray looks up this machine's outside address, and connects to that.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        try:
            ray.init(address=self.address)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise self._error(
                f"cannot join the cluster: {cause}. The command must run on one of "
                "its nodes, with the same versions of Python and Ray"
            ) from None

    def _reach(self) -> str:
        """The head's IP address. Ray itself would try a closed port for minutes."""
        try:
            with socket.create_connection((self.host, self.port), _CONNECT_SECONDS) as probe:
                return str(probe.getpeername()[0])
        except OSError as error:
            cause = (error.strerror or str(error)).lower()
            raise self._error(f"no cluster answers there: {cause}") from None


def _amount(name: str, text: str) -> float:
    if name not in ("cpus", "gpus"):
        raise UsageError(
            f"{setting('ray')}: unknown option {name}; use cpus or gpus, for each worker"
        )
    if not re.fullmatch(r"[1-9][0-9]{0,3}|0?\.[0-9]{0,2}[1-9]" + "|0" * (name == "gpus"), text):
        raise UsageError(
            f"{setting('ray')}: {name} must be a whole number or a fraction of 1, not {text!r}"
        )
    return float(text)


MAX_ROWS_OF_A_PROBLEM = 256
"""The most rows of one problem that go into one batch."""
_RETRIES = 2
_Block = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Pipeline:
    grouped_file: GroupedFile
    batch_rows: int
    build: bytes
    """The job's builder, pickled so that the driver loads no model."""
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
    answer = Answerer(partial(_build_on_node, pipeline.build, Path.cwd(), __version__))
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
        ask("start", Pipeline(grouped_file, min(max(each, 1), BATCH_ROWS), pickled(build), share))
        while reply := ask("next_reply"):
            yield pickle.loads(reply).taken()


def _problem_of(item: object) -> str | None:
    return item.example.trace.problem if isinstance(item, SourcedExample) else None
