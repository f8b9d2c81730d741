"""An output file that survives a kill.

Rows are appended to `OUT.partial`, which becomes `OUT` only on success. `OUT.partial.settings`
records what they were made from, and a lock on the partial file keeps a second run out.
"""

import glob
import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice
from pathlib import Path

from misstep.core import UsageError, setting
from misstep.data.containers.writer import open_output
from misstep.data.runner.paths import writing
from misstep.data.runner.run_state import RunState, advice_to_restart
from misstep.data.runner.sinks import Row, Sink, Working, encode_rows

AHEAD, REPLIES, LEARNED, _SCRATCH = "ahead", "replies", "learned", "scratch"
_INCOMPARABLE = "piped input, or a Python object, cannot be compared with its own"
_FOREIGN_ROW = "row {} came from another input or other settings"


def working_files(out: Path) -> tuple[Path, Path]:
    """The partial file and its settings. They lie beside the real file, so a rename is atomic."""
    state = _state_of(out)
    return state.path, state.record


def _state_of(out: Path) -> RunState:
    return RunState(
        Path(f"{_real(out)}.partial"),
        record_suffix=".settings",
        lock_suffix="",
        work_suffixes=(f".{AHEAD}", f".{REPLIES}", f".{LEARNED}", ""),
    )


@contextmanager
def journal(
    out: Path,
    settings: Mapping[str, object],
    *,
    resume: bool,
    renames: bool = True,
    is_comparable: bool = True,
) -> Iterator[Sink]:
    """A sink for `out`. If the block fails, `out` stays as it was and finished rows are kept.

    It goes on from a broken run with the same settings. One with others is set aside, or with
    `resume` refused. Unless the settings prove that it `is_comparable`, only `resume` goes on.
    Unless it `renames`, the block writes `out` itself, and the partial file is then removed.
    """
    state = _state_of(out)
    partial, record = state.path, state.record
    working = Working(partial, settings)
    with writing(out):
        file = state.lock(out)
    try:
        with writing(partial):
            shutil.rmtree(working.beside(_SCRATCH), ignore_errors=True)
            if not resume and _has_finished(out):
                working.beside(AHEAD).unlink(missing_ok=True)
            wanted = find_kept(out, settings, resume=resume, is_comparable=is_comparable)
            if wanted != state and (wanted or state.work):
                file.close()  # it is about to be renamed or replaced
                why = state.objection(settings) or _INCOMPARABLE
                try:
                    state.make_way_for(wanted, why)
                finally:
                    file = state.lock(out)
            if wanted and record.exists():
                # As that run spelt them, unset ones included, since its rows ahead have their hash.
                working = Working(partial, json.loads(record.read_bytes()))
            sink = _Partial(file, working, state, resume=resume)
            sink.keep_only(None)
            if not (wanted and (_size(file) or record.exists())):
                _start(file, out, state, settings)
        if wanted and not resume:
            logging.getLogger("misstep").warning(
                f"Going on from {partial}, which a broken run with the same settings has left. "
                f"To start afresh instead, remove {record} first."
            )
        yield sink
        with writing(out):
            _publish(file, partial, record, out if renames else None)
    except BaseException as error:
        if file.closed and sys.platform != "win32":
            raise  # the files are another run's by now
        work = state.work
        if not work:
            record.unlink(missing_ok=True)
        if not (rows := [path for path in (partial, working.beside(AHEAD)) if path in work]):
            partial.unlink(missing_ok=True)
        elif not isinstance(error, UsageError):
            resuming = setting("resume", True)
            error.add_note(f"Finished rows are kept in {rows[0]}; {resuming} goes on from them.")
        raise
    finally:
        file.close()


def find_kept(
    out: Path, settings: Mapping[str, object], *, resume: bool, is_comparable: bool
) -> RunState | None:
    """The run that `journal` goes on from. Raises where it would refuse these settings."""
    state = _state_of(out)
    if not (resume or is_comparable):
        return None
    if resume and state.work and not state.record.exists():
        return state  # the partial file was moved alone; the job still checks each of its rows
    return state.find(settings, resume=resume)


def is_begun(out: Path) -> bool:
    """Whether any run has left files, which is known without hashing the input and the weights."""
    partial, _ = working_files(out)
    return any(partial.parent.glob(f"{glob.escape(partial.name)}*"))


def _has_finished(out: Path) -> bool:
    """Whether the last run ended well. It may have left its rows, for a resumed one to complete."""
    partial, record = working_files(out)
    return out.exists() and not record.exists() and not partial.stat().st_size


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


class _Partial:
    """The sink that appends to `OUT.partial`."""

    def __init__(self, file: FileIO, working: Working, state: RunState, *, resume: bool) -> None:
        self._file, self._path, self.working = file, working.partial, working
        self._state, self._resume, self._is_copied = state, resume, False

    def rows(self) -> Iterator[Row]:
        return (row for _, row in whole_rows(self._path))

    def append(self, rows: Sequence[Row]) -> None:
        data = memoryview(encode_rows(rows))
        with writing(self._path):
            while data:
                data = data[self._file.write(data) :]

    def keep_only(self, count: int | None) -> None:
        """Cut the file after `count` rows, or with None after the last whole one."""
        with writing(self._path):
            self._file.truncate(sum(len(line) for line, _ in islice(whole_rows(self._path), count)))

    def reject(self, index: int) -> None:
        if self._resume:
            why = _FOREIGN_ROW.format(index + 1)
            raise UsageError(f"cannot resume: {why}; {advice_to_restart()}")
        self.pass_over(index)
        self.keep_only(index)

    def pass_over(self, index: int) -> None:
        if not (self._resume or self._is_copied):
            with writing(self._path):
                self._state.set_copy_aside(_FOREIGN_ROW.format(index + 1))
            self._is_copied = True


def _real(out: Path) -> Path:
    return Path(os.path.realpath(out)) if out.is_symlink() else out


def _size(file: FileIO) -> int:
    return os.fstat(file.fileno()).st_size


def _start(file: FileIO, out: Path, state: RunState, settings: Mapping[str, object]) -> None:
    state.record.unlink(missing_ok=True)  # it may be a link
    state.write_record(settings)
    if out.is_file():
        with suppress(OSError):
            shutil.copymode(out, file.name)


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
