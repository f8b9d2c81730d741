"""Writing a file so that a failure leaves the old one as it was."""

import glob
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from misstep.core.errors import OutputError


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
    """A name that is short enough, and that no other target has."""
    name = target.name
    return target.parent / f".{name[:50]}.{zlib.crc32(os.fsencode(name)):08x}.{ending}"


def remove_leftovers(target: Path) -> None:
    """The half-written copies that kills have left. No other run may be writing `target`."""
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
