"""A process that builds a function once, such as a scorer, and then answers calls to it."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from multiprocessing import resource_tracker, util
from multiprocessing.connection import Connection, wait
from typing import Any

from misstep.core.budget import Meter, current_meter, metering
from misstep.core.errors import MisstepError
from misstep.core.settings import current_spelling, setting, spelling

Builder = Callable[[], Callable[[Any], Any]]
"""What builds a worker's function. It is pickled, as are that function's arguments and results."""

_COUNTS = [field.name for field in fields(Meter) if field.name != "budget"]
_charging = threading.Lock()


class WorkerDied(MisstepError):
    pass


@dataclass(frozen=True, slots=True)
class WorkerReply:
    result: Any
    failure: MisstepError | None
    meter: Meter

    def taken(self) -> Any:
        """The result, once the caller has been charged for it. A failure is raised."""
        meter = current_meter()
        with _charging:
            for name in _COUNTS:
                setattr(meter, name, getattr(meter, name) + getattr(self.meter, name))
        if self.failure is not None:
            raise self.failure
        return self.result


def pickled(build: Builder) -> bytes:
    import cloudpickle  # unlike pickle, it copies what a script or a notebook defines

    return bytes(cloudpickle.dumps(build))


class Answerer:
    """A worker's side of a call.

    Unpickling a scorer loads it. So the builder stays pickled until the first call: only the worker
    loads a model, and a failure to load is a reply like any other.
    """

    def __init__(self, build: Builder) -> None:
        self._build, self._spelling = pickled(build), current_spelling()
        self._function: Callable[[Any], Any] | None = None

    def __call__(self, argument: Any) -> WorkerReply:
        with metering() as meter, spelling(self._spelling):
            try:
                self._function = self._function or pickle.loads(self._build)()
                return WorkerReply(self._function(argument), None, meter)
            except MisstepError as error:
                return WorkerReply(None, error, meter)
            except Exception as error:  # it may not survive pickling
                cause = f"a worker process failed: {type(error).__name__}: {error}"
                return WorkerReply(None, MisstepError(cause), meter)


_SAFE_PATH, _ONLY_TO_START = "PYTHONSAFEPATH", "misstep"
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_starting = threading.Lock()


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class WorkerProcess:
    """A worker that takes one call at a time. If it `restarts`, a dead one is replaced."""

    def __init__(self, build: Builder, *, among: int = 1, restarts: bool = True) -> None:
        """`among` is how many workers share the cores."""
        self._build, self._restarts = build, restarts
        self._threads = max(usable_cores() // among, 1)
        self._lock = threading.Lock()  # another thread may close it during a call
        self._start()

    def _start(self) -> None:
        # A fork would copy other threads' locks, and `spawn` would run the user's script again.
        from loky.backend import get_context

        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        watched, self._lifeline = context.Pipe(duplex=False)
        arguments = (Answerer(self._build), self._threads, theirs, watched)
        self._process = context.Process(target=_serve, args=arguments)
        # At exit Python waits for its children, and a half-read stream has not closed them.
        self._kill = util.Finalize(self, _kill, (self._process,), exitpriority=0)
        try:
            with _shielded_start():
                self._process.start()
        except KeyboardInterrupt:  # held back until now, and nobody has this worker to close it
            self._kill()
            raise
        finally:
            theirs.close()
            watched.close()

    def __call__(self, argument: Any) -> Any:
        with self._lock:
            if self._restarts and not self._process.is_alive():
                self._pipe.close()
                self._start()
        try:
            self._pipe.send(argument)
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise WorkerDied(f"a worker process {_fate(self._end())}") from None
        return reply.taken()

    def close(self) -> None:
        self._restarts = False
        self._end()

    def _end(self) -> int | None:
        with self._lock:
            self._kill()
            self._process.join()
            status: int | None = self._process.exitcode
            return status


def _kill(process: Any) -> None:
    if process.is_alive():
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)


@contextmanager
def _shielded_start() -> Iterator[None]:
    """A block in which a new child ignores the current folder's modules, and interrupts."""
    from loky.backend import resource_tracker as loky_tracker

    with _starting, ExitStack() as stack:
        if not os.environ.get(_SAFE_PATH):
            os.environ[_SAFE_PATH] = _ONLY_TO_START
            stack.callback(os.environ.pop, _SAFE_PATH)
        if sys.platform != "win32":
            for tracker in resource_tracker, loky_tracker:
                tracker.ensure_running()  # now, as its start unblocks the signal
            before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _fate(status: int | None) -> str:
    if status is not None and status < 0:
        hint = f"; memory may have run out, so try fewer {setting('workers')}" * (status == -9)
        return f"was killed by {signal.Signals(-status).name}{hint}"
    return f"exited with status {status}"


def _serve(answer: Answerer, threads: int, pipe: Connection, lifeline: Connection) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    if os.environ.get(_SAFE_PATH) == _ONLY_TO_START:
        del os.environ[_SAFE_PATH]
    for number in _INTERRUPTS:  # the parent decides what is still to be finished
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":  # or a scorer's own children could never hear them
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    os.dup2(2, 1)  # what a scorer prints must not land among the rows
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    with suppress(EOFError, OSError):  # the parent is gone; a job's own errors are in the reply
        while True:
            pipe.send(answer(pipe.recv()))


def _die_with_parent(lifeline: Connection) -> None:
    wait([lifeline])
    os._exit(1)
