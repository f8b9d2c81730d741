"""A process that builds a function once, such as a scorer, and then answers calls to it."""

import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection, wait
from typing import Any

from misstep.workers.answering import Answerer, Builder, WorkerDied


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Hand:
    """One call at a time. A process that died is replaced at the next call."""

    def __init__(self, build: Builder, *, among: int = 1) -> None:
        """`among` is how many hands share the cores."""
        self._build, self._is_closed = build, False
        self._threads = max(usable_cores() // among, 1)
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._build, self._threads, theirs))
        self._process.start()
        theirs.close()

    def __call__(self, argument: Any) -> Any:
        if not self._process.is_alive() and not self._is_closed:
            self._pipe.close()
            self._start()
        try:
            self._pipe.send(argument)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            self._process.kill()
            self._process.join()
            raise WorkerDied(f"a worker process {_fate(self._process.exitcode)}") from None
        return reply.taken()

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()
        self._process.join()


def _fate(status: int | None) -> str:
    if status is not None and status < 0:
        hint = "; memory may have run out, so try fewer --workers" * (status == -9)
        return f"was killed by {signal.Signals(-status).name}{hint}"
    return f"exited with status {status}"


def _serve(build: Builder, threads: int, pipe: Connection) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    for number in signal.SIGINT, signal.SIGTERM:  # the parent decides what is still to be finished
        signal.signal(number, signal.SIG_IGN)
    os.dup2(2, 1)  # what a scorer prints must not land among the rows
    threading.Thread(target=_die_with_parent, daemon=True).start()
    answer = Answerer(build)
    while True:
        try:
            argument = pipe.recv()
        except (EOFError, OSError):
            return
        pipe.send(answer(argument))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
