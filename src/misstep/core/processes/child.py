"""The child's side of a `Worker`: `python -m misstep.core.processes.child TARGET SECONDS LIFELINE`.

A huge integer power holds the interpreter lock and ignores Python's signal handlers, so both the
time limit and the parent's death arrive as signals whose default action ends the process.
"""

import json
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from typing import BinaryIO

MEMORY_BYTES = 4 << 30


def _die_with_parent(lifeline: int) -> None:
    """Ask for SIGIO when the parent's end of the pipe closes.

    Unlike `PR_SET_PDEATHSIG`, this does not fire when only the thread that started us ends. Where
    SIGIO is ignored (macOS), the time limit or the end of standard input ends us instead.
    """
    import fcntl

    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)


def _confine(lifeline: int) -> None:
    import resource

    fatal = {signal.SIGIO, signal.SIGPROF}
    for number in fatal:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal)
    with suppress(OSError):
        _die_with_parent(lifeline)
    with suppress(OSError, ValueError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def _allow(seconds: float) -> None:
    if os.name == "posix":
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _send(replies: BinaryIO, **message: object) -> None:
    replies.write(json.dumps(message).encode() + b"\n")
    replies.flush()


def serve(target: str, seconds: float, lifeline: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the function prints must not be taken for a reply
    if os.name == "posix":
        _confine(lifeline)
    try:
        function = pkgutil.resolve_name(target)
    except Exception as error:
        _send(replies, error=f"{type(error).__name__}: {error}")
        return
    _send(replies, ready=True)
    for request in sys.stdin.buffer:
        _allow(seconds)
        try:
            _send(replies, value=function(*json.loads(request)))
        except Exception as error:
            _send(replies, error=f"{type(error).__name__}: {error}")
        _allow(0)


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
