"""Running a program that nobody has read, inside bubblewrap.

It sees the system's programs and this Python's libraries, read-only, and an empty scratch folder
in memory. It has no network, no other files and none of the environment. It shares the kernel, so
it is no defence against a kernel exploit, and memory is limited for each process, not in total.
"""

import os
import secrets
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from misstep.core.errors import UsageError
from misstep.core.settings import setting

SCRATCH = "/tmp"
_INSTALL = "install bubblewrap 0.8 or later on Linux: sudo apt-get install bubblewrap"
_SYSTEM = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_PACKAGES = "/packages"
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "HOME": SCRATCH,
    "LANG": "C.UTF-8",
    "PYTHONPATH": _PACKAGES,
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",  # threads count as processes
    "OPENBLAS_NUM_THREADS": "1",
}
_SPARE_USERS = range(60_578, 61_184)
"""Neither Debian nor systemd hands these ids out."""
# The first program in the sandbox. Limits set from outside would also count the user's processes.
_LAUNCHER = """
import os, resource as r, sys
user, seconds, memory, processes, size = map(int, sys.argv[1:6])
if user:
    os.setgroups([]); os.setgid(user); os.setuid(user)
for name, soft, hard in [
    (r.RLIMIT_CPU, seconds, seconds + 1), (r.RLIMIT_AS, memory, memory), (r.RLIMIT_CORE, 0, 0),
    (r.RLIMIT_NPROC, processes, processes), (r.RLIMIT_FSIZE, size, size), (r.RLIMIT_NOFILE, 64, 64),
]:
    r.setrlimit(name, (soft, hard))
os.execvp(sys.argv[6], sys.argv[6:])
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    cpu_seconds: int = 5
    wall_seconds: float = 30
    """Generous, so that a busy machine changes no result. It catches a program that waits."""
    memory_mb: int = 1024
    processes: int = 8
    scratch_mb: int = 16
    output_bytes: int = 16_384


@dataclass(frozen=True, slots=True)
class Outcome:
    output: str
    """Standard output and standard error together, up to the limit."""
    status: int | None
    """The exit status; None if the program was stopped."""
    stopped: Literal["time", "output"] | None = None
    """The limit that stopped it. Past any other limit, a call inside the program fails."""


@dataclass(frozen=True, slots=True)
class Extras:
    """What a program needs beyond the system's files."""

    paths: Sequence[str] = ()
    """Shown read-only, each at its own place."""
    environment: Mapping[str, str] = field(default_factory=dict)


class Stopped(Exception):
    """A program in a `Dialogue` gave no answer, and will give none."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Dialogue:
    """A running program that answers requests. The limits on time hold for all of them together."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", requests: socket.socket, limits: Limits
    ) -> None:
        self._requests = requests
        self._output = _Output(process, limits)

    def ask(self, request: str, end: str) -> str:
        """What the program writes before `end`. Raises `Stopped` at a limit, or if it exits."""
        self._requests.settimeout(max(self._output.seconds_left, 0.001))
        with suppress(OSError):  # reading will tell why
            self._requests.sendall(request.encode(errors="replace"), socket.MSG_NOSIGNAL)
        answer = self._output.read(end.encode())
        if isinstance(answer, Outcome):
            raise Stopped(answer)
        return answer


class Sandbox:
    """A fresh sandbox for each program. Raises `UsageError` if none works on this machine."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        program = shutil.which("bwrap") if sys.platform == "linux" else None
        if program is None:
            raise UsageError(f"{_only_in_a_sandbox()}; {_INSTALL}")
        self._bwrap = os.path.abspath(program)  # noqa: PTH100
        self.python = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
        trial = self.run([self.python, "-S", "-c", "print(6 * 7)"], limits=Limits())
        if (trial.status, trial.output) != (0, "42\n"):
            cause = trial.output.strip().rpartition("\n")[2] or "it gave no output"
            raise UsageError(
                f"{_only_in_a_sandbox()}, and bubblewrap does not work here "
                f"({cause}); it needs version 0.8 or later, and leave to create namespaces"
            )

    def run_python(self, source: str) -> Outcome:
        return self.run([self.python, "-"], stdin=source)

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: str = "",
        limits: Limits | None = None,
        extras: Extras | None = None,
    ) -> Outcome:
        """Run a program to its end. Safe to call from several threads."""
        limits = limits or self.limits
        with open(os.memfd_create("stdin"), "w+b") as source:  # noqa: PTH123
            source.write(stdin.encode(errors="replace"))
            source.seek(0)
            with self._started(command, source, limits, extras or Extras()) as process:
                outcome = _Output(process, limits).read(None)
        assert isinstance(outcome, Outcome)
        return outcome

    @contextmanager
    def talk(
        self, command: Sequence[str], *, limits: Limits | None = None, extras: Extras | None = None
    ) -> Iterator[Dialogue]:
        limits = limits or self.limits
        ours, theirs = socket.socketpair()  # unlike a pipe, it can be written with a time limit
        with ours, theirs, self._started(command, theirs.fileno(), limits, extras or Extras()) as p:
            theirs.close()
            yield Dialogue(p, ours, limits)

    @contextmanager
    def _started(
        self, command: Sequence[str], stdin: IO[bytes] | int, limits: Limits, extras: Extras
    ) -> Iterator["subprocess.Popen[bytes]"]:
        # The kernel does not hold root to a limit on processes, so root becomes another user.
        user = secrets.choice(_SPARE_USERS) if os.getuid() == 0 else 0
        numbers = (user, limits.cpu_seconds, limits.memory_mb << 20, limits.processes)
        launch = [self.python, "-I", "-S", "-c", _LAUNCHER, *map(str, numbers)]
        launch.append(str(limits.scratch_mb << 20))
        files = self._files(limits, extras.paths)
        try:
            process = subprocess.Popen(
                [self._bwrap, *_walls(user), *files, "--", *launch, *command],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**_ENVIRONMENT, **extras.environment},
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot start {self._bwrap}: {error.strerror}") from None
        with process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # all in the sandbox dies with it

    def _files(self, limits: Limits, paths: Sequence[str]) -> list[str]:
        # Only `lib`, not all of the prefix, which may be a home folder.
        own = (self.python, *(str(Path(sys.base_prefix, name)) for name in ("lib", "lib64")))
        size = str(limits.scratch_mb << 20)
        mounts = ["--perms", "1777", "--size", size, "--tmpfs", SCRATCH]
        for path in (*_SYSTEM, *(path for path in (*own, *paths) if not path.startswith("/usr/"))):
            for parent in reversed(Path(path).parents[:-1]):
                mounts += ["--dir", str(parent)]  # left to bubblewrap, only root could enter
            mounts += ["--ro-bind-try", path, path]
        mounts += ["--ro-bind-try", sysconfig.get_path("purelib"), _PACKAGES]
        mounts += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]
        return [*mounts, "--chdir", SCRATCH]


def _only_in_a_sandbox() -> str:
    return f"{setting('run_code', True)} runs programs only in a sandbox"


def _walls(user: int) -> list[str]:
    walls = [f"--unshare-{name}" for name in ("net", "pid", "ipc", "uts", "cgroup-try")]
    walls += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if user:  # the launcher loses these as it changes user
        return [*walls, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    return [*walls, "--unshare-user", "--disable-userns"]


class _Output:
    def __init__(self, process: "subprocess.Popen[bytes]", limits: Limits) -> None:
        self._process, self._most = process, limits.output_bytes
        self._deadline = time.monotonic() + limits.wall_seconds
        self._unread = b""

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def read(self, end: bytes | None) -> str | Outcome:
        """The text before `end`, or how the program ended without writing it."""
        assert self._process.stdout is not None
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while end is None or end not in self._unread[: self._most]:
                if len(self._unread) > self._most:
                    return self._outcome(None, "output")
                if self.seconds_left <= 0 or not selector.select(self.seconds_left):
                    return self._outcome(None, "time")
                if not (more := os.read(self._process.stdout.fileno(), 65_536)):
                    return self._ending()
                self._unread += more
        answer, _, self._unread = self._unread.partition(end)
        return answer.decode(errors="replace")

    def _ending(self) -> Outcome:
        try:
            status = self._process.wait(max(self.seconds_left, 0.1))
        except subprocess.TimeoutExpired:
            return self._outcome(None, "time")
        # A program that ignores the first signal is killed a second later.
        if status in (128 + signal.SIGXCPU, 128 + signal.SIGKILL):
            return self._outcome(None, "time")
        return self._outcome(status, None)

    def _outcome(self, status: int | None, stopped: Literal["time", "output"] | None) -> Outcome:
        return Outcome(self._unread[: self._most].decode(errors="replace"), status, stopped)
