"""Keep a second run away from an output that one run is writing."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import IO

from misstep.core.errors import OutputError
from misstep.formats.atomic import hidden_beside, remove_leftovers


def try_lock(file: IO[bytes]) -> bool:
    """The system drops the lock when the process dies, so none is ever stale."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)  # some network disks have no locks
    return True


def open_locked(path: Path, out: Path) -> FileIO:
    """`path`, open for appending, whose lock stands for the output `out`."""
    if path.is_symlink():
        raise OutputError(f"cannot write {path}: it is a link; remove it")
    while True:
        file = FileIO(path, "ab")
        if not try_lock(file):
            file.close()
            raise OutputError(f"another run is writing {out}; wait for it, or choose another name")
        # The run that held the lock may have renamed or removed this very file in the meantime.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Sole use of a file or folder, which need not exist yet, by whatever link it is reached.

    The lock is on a hidden file beside it, since the output itself is replaced. That file is
    removed at the end, or after a kill by the next run, as are half-written copies of the output.
    """
    real = Path(os.path.realpath(out))
    path, lock = hidden_beside(real, "lock"), None
    try:
        try:
            lock = open_locked(path, out)
            remove_leftovers(real)
        except OutputError:
            raise
        except OSError as error:
            # Where no file can be made, the job says what is wrong with the output, or makes
            # a folder that has a lock of its own.
            if lock is None and os.path.lexists(path):
                raise OutputError(
                    f"cannot write {out}: another user's run holds or has left {path}"
                ) from error
        yield
    finally:
        if lock is not None:
            if sys.platform == "win32":
                lock.close()  # an open file cannot be removed there
            with lock, suppress(OSError):
                path.unlink()
