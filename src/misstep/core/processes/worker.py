"""A function that runs in a child process, so that a call which never returns can be killed.

The child is a fresh `python -m`, not a `multiprocessing` process: it never imports the user's
script, which therefore needs no `__main__` guard. This bounds time and memory. It is no sandbox.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from misstep.core.errors import MisstepError

# The limit is on processor time, which a busy machine does not use up. The wall clock only
# catches a child that waits for ever, and stands in where there are no processor timers.
_WALL_FACTOR = 30 if hasattr(signal, "SIGPROF") else 1
_START_SECONDS = 300


class CallStopped(MisstepError):
    """The call ran past its limits, or took the process down. The worker can be used again."""


class _ChildDied(Exception):
    pass


class Worker:
    """Calls `MODULE:FUNCTION` with JSON values, one call at a time, from any thread.

    The process starts at the first call, is replaced after a kill, and dies with this one.
    """

    def __init__(self, target: str, *, cpu_seconds: float) -> None:
        self._target = target
        self._cpu_seconds = cpu_seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline: int | None = None
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def call(self, *arguments: object) -> Any:
        with self._lock:
            # A child that something else killed says nothing about this call, so try once more.
            for _ in range(2):
                with suppress(_ChildDied):
                    return self._call_once(arguments)
        raise CallStopped(f"{self._target} ended its process")

    def close(self) -> None:
        process, self._process = self._process, None
        lifeline, self._lifeline = self._lifeline, None
        if process is not None:
            process.kill()
            with suppress(OSError), process:
                pass  # leaving the block closes the pipes and collects the exit status
        if lifeline is not None:
            os.close(lifeline)

    def _call_once(self, arguments: tuple[object, ...]) -> Any:
        request = json.dumps(arguments).encode() + b"\n"
        try:
            process = self._process or self._start()
            reply = _exchange(process, request, self._cpu_seconds * _WALL_FACTOR)
            if reply is None:
                raise _ChildDied
        except BaseException:  # Ctrl-C too: a late reply must never answer the next call
            self.close()
            raise
        if "error" in reply:
            raise MisstepError(f"{self._target} failed: {reply['error']}")
        return reply["value"]

    def _start(self) -> "subprocess.Popen[bytes]":
        watched, self._lifeline = os.pipe()
        command = [sys.executable, "-P", "-m", "misstep.core.processes.child", self._target]
        here = ("", str(Path.cwd()))  # a `random.py` beside the user's data must not be imported
        path = os.pathsep.join(str(entry) for entry in sys.path if entry not in here)
        try:
            self._process = subprocess.Popen(
                [*command, str(self._cpu_seconds), str(watched)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "0"},
                pass_fds=[watched] if os.name == "posix" else [],
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            greeting = _exchange(self._process, b"", _START_SECONDS) or {"error": "it exited"}
        except (OSError, CallStopped) as error:
            raise MisstepError(f"cannot start a process for {self._target}: {error}") from error
        finally:
            os.close(watched)
        if "error" in greeting:
            raise MisstepError(f"cannot start a process for {self._target}: {greeting['error']}")
        return self._process

    def _disown(self) -> None:
        """After a fork, the child process and its pipes are still the parent's."""
        if self._lifeline is not None:
            os.close(self._lifeline)
        self._lock, self._process, self._lifeline = threading.Lock(), None, None


def _exchange(
    process: "subprocess.Popen[bytes]", request: bytes, seconds: float
) -> dict[str, Any] | None:
    """The child's reply, or None if it died of something other than its time limit."""
    assert process.stdin is not None and process.stdout is not None
    overdue = threading.Event()

    def stop() -> None:
        overdue.set()
        process.kill()

    clock = threading.Timer(seconds, stop)
    clock.daemon = True
    clock.start()
    try:
        process.stdin.write(request)
        process.stdin.flush()
        line = process.stdout.readline()
    except BrokenPipeError:
        line = b""
    finally:
        clock.cancel()
    if line.endswith(b"\n"):
        return dict(json.loads(line))
    if -process.wait() == getattr(signal, "SIGPROF", None) or overdue.is_set():
        raise CallStopped("the call ran past its time limit")
    return None
