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
from dataclasses import dataclass, replace
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import Any

from misstep.core.errors import UsageError
from misstep.data.containers.writer import open_output
from misstep.data.outputs import open_locked
from misstep.data.runner.paths import writing
from misstep.data.runner.sinks import Row, Sink, Working, encode_rows

# What a broken run has left. A later run goes on from it or sets it aside.


START_AGAIN = "leave out --resume to set it aside and start again"
_ASIDE = ".earlier-"
_log = logging.getLogger("misstep")


@dataclass(frozen=True, slots=True)
class BrokenRun:
    """The place of a run's unfinished work. Its files are named by what follows `path`."""

    path: Path
    record_suffix: str
    """Of the JSON that says what the work was made from."""
    work_suffixes: tuple[str, ...]

    @property
    def record(self) -> Path:
        return Path(f"{self.path}{self.record_suffix}")

    @property
    def work(self) -> list[Path]:
        """The files and folders that hold any."""
        paths = (Path(f"{self.path}{suffix}") for suffix in self.work_suffixes)
        return [path for path in paths if _holds_anything(path)]

    def find(self, settings: Mapping[str, object]) -> "BrokenRun | None":
        """This run if it had these settings, or else the last such run that was set aside."""
        runs = [self, *map(self._aside, sorted(self._numbers(), reverse=True))]
        return next((run for run in runs if run.work and not run.objection(settings)), None)

    def objection(self, settings: Mapping[str, object]) -> str | None:
        try:
            earlier = dict(json.loads(self.record.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return f"{self.record} is missing or damaged"
        changed = changed_settings(earlier, settings)
        return f"it was made with another {' and '.join(changed)}" if changed else None

    def refusal(self, settings: Mapping[str, object]) -> UsageError:
        return UsageError(
            f"cannot resume {self.path}: {self.objection(settings)}; "
            f"repeat the first command, or {START_AGAIN}"
        )

    def make_way_for(self, wanted: "BrokenRun | None", why: str | None) -> None:
        """Afterwards this place holds the work of `wanted`, or none."""
        if wanted == self:
            return
        if self.work:
            self._announce(self._move_to(self._unused()), why)
        if wanted is not None:
            wanted._move_to(self)
            if wanted.path.is_dir() and not any(wanted.path.iterdir()):
                wanted.path.rmdir()

    def set_copy_aside(self, why: str) -> None:
        """Without its record, whose settings would not tell it from this run."""
        aside = self._unused()
        for path in filter(Path.is_file, self.work):
            shutil.copy2(path, self._counterpart(path, aside))
        self._announce(aside, why)

    def _announce(self, aside: "BrokenRun", why: str | None) -> None:
        names = " and ".join(map(str, aside.work))
        renaming = "" if aside.record.exists() else f"take {_ASIDE}N out of the name, and "
        _log.warning(
            f"Set the work of a broken run aside in {names}, since {why}. To go on from it, "
            f"{renaming}repeat its command with --resume, in the version of Misstep that made it."
        )

    def _move_to(self, other: "BrokenRun") -> "BrokenRun":
        """In an order such that work never lies beside another run's record."""
        other.record.parent.mkdir(exist_ok=True)
        other.record.unlink(missing_ok=True)
        if self.record.exists():
            shutil.copyfile(self.record, other.record)
        for path in self.work:
            path.replace(self._counterpart(path, other))
        self.record.unlink(missing_ok=True)
        return other

    def _counterpart(self, path: Path, other: "BrokenRun") -> Path:
        return Path(f"{other.path}{str(path).removeprefix(str(self.path))}")

    def _aside(self, number: int) -> "BrokenRun":
        return replace(self, path=Path(f"{self.path}{_ASIDE}{number}"))

    def _unused(self) -> "BrokenRun":
        return self._aside(max(self._numbers(), default=0) + 1)

    def _numbers(self) -> set[int]:
        start = f"{self.path.name}{_ASIDE}"
        names = (path.name for path in self.path.parent.glob(f"*{_ASIDE}*"))
        ends = (name.removeprefix(start).split(".")[0] for name in names if name.startswith(start))
        return {int(end) for end in ends if end.isdecimal()}


def changed_settings(earlier: Mapping[str, Any], settings: Mapping[str, object]) -> list[str]:
    """Their names, with a flag's earlier value, since a default can differ between machines."""
    now = json.loads(json.dumps(settings))
    return [
        f"{key} ({was})" if key.startswith("--") and isinstance(was, str | int | float) else key
        for key in {**earlier, **now}
        if (was := earlier.get(key)) != now.get(key)
    ]


def _holds_anything(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


# An output file that survives a kill.


AHEAD, REPLIES, _SCRATCH = "ahead", "replies", "scratch"
_FOREIGN_ROW = "row {} came from another input or other settings"


def working_files(out: Path) -> tuple[Path, Path]:
    """The partial file and its settings. They lie beside the real file, so a rename is atomic."""
    broken = _broken_run(out)
    return broken.path, broken.record


def _broken_run(out: Path) -> BrokenRun:
    return BrokenRun(Path(f"{_real(out)}.partial"), ".settings", (f".{AHEAD}", f".{REPLIES}", ""))


@contextmanager
def journal(
    out: Path,
    settings: Mapping[str, object],
    *,
    resume: bool,
    renames: bool = True,
    knows_input: bool = True,
) -> Iterator[Sink]:
    """A sink for `out`. If the block fails, `out` stays as it was and finished rows are kept.

    It goes on from a broken run with the same settings. One with others is set aside, or with
    `resume` refused. Unless the run `knows_input` to be that run's, only `resume` goes on.
    Unless it `renames`, the block writes `out` itself, and the partial file is then removed.
    """
    broken = _broken_run(out)
    partial, record = broken.path, broken.record
    working = Working(partial, settings)
    with writing(out):
        file = open_locked(partial, out)
    try:
        with writing(partial):
            shutil.rmtree(working.beside(_SCRATCH), ignore_errors=True)
            if not resume and _has_finished(out):
                working.beside(AHEAD).unlink(missing_ok=True)
            wanted = find_kept(out, settings, resume=resume, knows_input=knows_input)
            if wanted != broken and (wanted or broken.work):
                file.close()  # it is about to be renamed or replaced
                why = broken.objection(settings) or "piped input cannot be compared with its own"
                try:
                    broken.make_way_for(wanted, why)
                finally:
                    file = open_locked(partial, out)
            if wanted and record.exists():
                # As that run spelt them, unset ones included, since its rows ahead have their hash.
                working = Working(partial, json.loads(record.read_bytes()))
            sink = _Partial(file, working, broken, resume=resume)
            sink.keep_only(None)
            if not (wanted and (_size(file) or record.exists())):
                _start(file, out, record, settings)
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
        work = broken.work
        if not work:
            record.unlink(missing_ok=True)
        if not (rows := [path for path in (partial, working.beside(AHEAD)) if path in work]):
            partial.unlink(missing_ok=True)
        elif not isinstance(error, UsageError):
            error.add_note(f"Finished rows are kept in {rows[0]}; --resume goes on from them.")
        raise
    finally:
        file.close()


def find_kept(
    out: Path, settings: Mapping[str, object], *, resume: bool, knows_input: bool
) -> BrokenRun | None:
    """The run that `journal` goes on from. Raises where it would refuse these settings."""
    broken = _broken_run(out)
    if not (resume or knows_input):
        return None
    if resume and broken.work and not broken.record.exists():
        return broken  # the partial file was moved alone; the job still checks each of its rows
    wanted = broken.find(settings)
    if resume and wanted is None and broken.work:
        raise broken.refusal(settings)
    return wanted


def is_begun(out: Path) -> bool:
    """Whether any run has left files, which is known without hashing the input and the weights."""
    partial, _ = working_files(out)
    return any(partial.parent.glob(f"{glob.escape(partial.name)}*"))


def _has_finished(out: Path) -> bool:
    """Such a run may have left copies of its rows, for `--resume` to fill the gaps among them."""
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
    def __init__(self, file: FileIO, working: Working, broken: BrokenRun, *, resume: bool) -> None:
        self._file, self._path, self.working = file, working.partial, working
        self._broken, self._resume, self._is_copied = broken, resume, False

    def rows(self) -> Iterator[Row]:
        return (row for _, row in whole_rows(self._path))

    def append(self, rows: Sequence[Row]) -> None:
        data = memoryview(encode_rows(rows))
        with writing(self._path):
            while data:
                data = data[self._file.write(data) :]

    def keep_only(self, count: int | None) -> None:
        """With None, all that are whole."""
        with writing(self._path):
            self._file.truncate(sum(len(line) for line, _ in islice(whole_rows(self._path), count)))

    def reject(self, index: int) -> None:
        if self._resume:
            raise UsageError(f"cannot resume: {_FOREIGN_ROW.format(index + 1)}; {START_AGAIN}")
        self.pass_over(index)
        self.keep_only(index)

    def pass_over(self, index: int) -> None:
        if not (self._resume or self._is_copied):
            with writing(self._path):
                self._broken.set_copy_aside(_FOREIGN_ROW.format(index + 1))
            self._is_copied = True


def _real(out: Path) -> Path:
    return Path(os.path.realpath(out)) if out.is_symlink() else out


def _size(file: FileIO) -> int:
    return os.fstat(file.fileno()).st_size


def _start(file: FileIO, out: Path, record: Path, settings: Mapping[str, object]) -> None:
    record.unlink(missing_ok=True)
    record.write_text(json.dumps(settings, indent=1), encoding="utf-8")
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
