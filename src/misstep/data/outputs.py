"""Output files: written so that a failure leaves the old one, and held against a second run."""

import glob
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from io import FileIO
from pathlib import Path
from typing import IO, BinaryIO, TextIO

from misstep.core import OutputError

_reserved_stdout: TextIO | None = None


@contextmanager
def reserving_stdout() -> Iterator[None]:
    """Keep stdout for rows: whatever else is printed, such as by a scorer, goes to stderr."""
    global _reserved_stdout
    before, _reserved_stdout = _reserved_stdout, standard_output()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved_stdout = before


def standard_output() -> TextIO:
    """Where the output `-` leads."""
    return _reserved_stdout or sys.stdout


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error.

    A link is followed and an existing file keeps its permissions. A pipe or a device cannot be
    replaced, so it is written directly.
    """
    path = Path(path)
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
        else:
            with _replacement(Path(os.path.realpath(path))) as replacement:
                yield replacement
    except (OutputError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def hidden_beside(target: Path, ending: str) -> Path:
    """A hidden path beside `target`, with a name that is short and that no other target gives."""
    name = target.name
    return target.parent / f".{name[:50]}.{zlib.crc32(os.fsencode(name)):08x}.{ending}"


def remove_leftovers(target: Path) -> None:
    """Remove the half-written copies that kills have left. No other run may be writing `target`."""
    for leftover in target.parent.glob(f"{glob.escape(hidden_beside(target, '').name)}*.tmp"):
        leftover.unlink()


@contextmanager
def _replacement(target: Path) -> Iterator[BinaryIO]:
    temporary = hidden_beside(target, f"{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def try_lock(file: IO[bytes]) -> bool:
    """Lock an open file, or return False if another run has it.

    The system drops the lock when the file is closed or the process dies, so none is ever stale.
    """
    from filelock import lock_descriptor

    try:
        return lock_descriptor(file.fileno(), blocking=False)
    except OSError:  # some network disks have no locks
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
