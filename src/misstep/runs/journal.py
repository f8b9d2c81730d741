"""An output file that survives a kill.

Rows are appended to `OUT.partial`, which becomes `OUT` only on success. `OUT.partial.settings`
records what they were made from, and a lock on the partial file keeps a second run out.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from misstep.core.errors import OutputError, UsageError
from misstep.formats.containers.writing import open_output
from misstep.formats.locking import try_lock
from misstep.runs.paths import writing
from misstep.runs.sinks import Row, Sink, Working, encode_rows

START_AGAIN = "leave out --resume to start again"
AHEAD, _SCRATCH = "ahead", "scratch"


def working_files(out: Path) -> tuple[Path, Path]:
    """The partial file and its settings. They lie beside the real file, so a rename is atomic."""
    real = _real(out)
    return Path(f"{real}.partial"), Path(f"{real}.partial.settings")


@contextmanager
def journal(
    out: Path, settings: Mapping[str, object], *, resume: bool, renames: bool = True
) -> Iterator[Sink]:
    """A sink for `out`. If the block fails, `out` stays as it was and finished rows are kept.

    Unless it `renames`, the block writes `out` itself, and the partial file is then removed.
    """
    partial, record = working_files(out)
    working = Working(partial, settings)
    ahead = working.beside(AHEAD)
    with writing(out):
        file = _open_locked(partial, out)
    with file:
        try:
            with writing(partial):
                shutil.rmtree(working.beside(_SCRATCH), ignore_errors=True)
                if not resume:
                    ahead.unlink(missing_ok=True)
                elif _size(file) or ahead.exists():
                    _check_settings(record, settings, partial)
                if resume and _size(file):
                    file.truncate(sum(len(line) for line, _ in whole_rows(partial)))
                else:
                    _start(file, out, record, settings)
            yield _Partial(file, working)
            with writing(out):
                _publish(file, partial, record, out if renames else None)
        except BaseException as error:
            if not (_size(file) or ahead.exists()):
                record.unlink(missing_ok=True)
                partial.unlink(missing_ok=True)
            elif not isinstance(error, UsageError):
                kept = partial if _size(file) else ahead
                error.add_note(f"Finished rows are kept in {kept}; --resume goes on from them.")
            raise


@contextmanager
def scratch(sink: Sink) -> Iterator[Path]:
    """An empty folder on the output's disk. If a kill leaves it, the next run removes it."""
    with writing(sink.working.partial if sink.working else tempfile.gettempdir()):
        folder = sink.working.beside(_SCRATCH) if sink.working else Path(tempfile.mkdtemp())
        folder.mkdir(exist_ok=True)
    try:
        yield folder.absolute()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def count_kept(out: Path, settings: Mapping[str, object]) -> int:
    """How many rows resuming would keep. Raises where it would refuse these settings."""
    partial, record = working_files(out)
    with writing(partial):
        if not (partial.is_file() and partial.stat().st_size):
            return 0
        _check_settings(record, settings, partial)
        return sum(1 for _ in whole_rows(partial))


class _Partial:
    def __init__(self, file: FileIO, working: Working) -> None:
        self._file, self._path, self.working = file, working.partial, working

    def rows(self) -> Iterator[Row]:
        return (row for _, row in whole_rows(self._path))

    def append(self, rows: Sequence[Row]) -> None:
        data = memoryview(encode_rows(rows))
        with writing(self._path):
            while data:
                data = data[self._file.write(data) :]


def _real(out: Path) -> Path:
    return Path(os.path.realpath(out)) if out.is_symlink() else out


def _size(file: FileIO) -> int:
    return os.fstat(file.fileno()).st_size


def _open_locked(partial: Path, out: Path) -> FileIO:
    if partial.is_symlink():
        raise OutputError(f"cannot write {partial}: it is a link; remove it")
    while True:
        file = FileIO(partial, "ab")
        if not try_lock(file):
            file.close()
            raise OutputError(f"another run is writing {out}; wait for it, or choose another file")
        # The run that held the lock may have renamed this very file in the meantime.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), partial.stat()):
                return file
        file.close()


def _start(file: FileIO, out: Path, record: Path, settings: Mapping[str, object]) -> None:
    file.truncate(0)  # first, so that old rows never lie beside new settings
    record.unlink(missing_ok=True)
    record.write_text(json.dumps(settings, indent=1), encoding="utf-8")
    if out.is_file():
        with suppress(OSError):
            shutil.copymode(out, file.name)


def _check_settings(record: Path, settings: Mapping[str, object], partial: Path) -> None:
    try:
        earlier = dict(json.loads(record.read_bytes()))
    except FileNotFoundError:
        return  # the partial file was moved alone; the job still checks each of its rows
    except (ValueError, TypeError):
        raise UsageError(f"cannot resume: {record} is damaged; {START_AGAIN}") from None
    now = json.loads(json.dumps(settings))
    if changed := [key for key in {**earlier, **now} if earlier.get(key) != now.get(key)]:
        raise UsageError(
            f"cannot resume {partial}: it was made with another {' and '.join(changed)}; "
            f"repeat the first command, or {START_AGAIN}"
        )


def whole_rows(partial: Path) -> Iterator[tuple[bytes, Row]]:
    """The lines before the first that a kill or a power cut has torn."""
    with partial.open("rb") as lines:
        for line in lines:
            try:
                row = json.loads(line)
            except ValueError:
                return
            if not (line.endswith(b"\n") and isinstance(row, dict)):
                return
            yield line, row


def _publish(file: FileIO, partial: Path, record: Path, out: Path | None) -> None:
    os.fsync(file.fileno())
    if sys.platform == "win32":
        file.close()  # an open file cannot be renamed there
    if out is None:
        partial.unlink()
    elif out.suffix.lower() == ".gz":
        _compress(partial, out)
    else:
        partial.replace(_real(out))
    if not partial.exists():  # or the next run has begun, and the record is its own
        record.unlink(missing_ok=True)


def _compress(partial: Path, out: Path) -> None:
    with partial.open("rb") as plain, open_output(out) as packed:
        shutil.copyfileobj(plain, packed)
    partial.unlink()
