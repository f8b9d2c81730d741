"""What a run keeps so that it can be resumed: a lock, a record of its settings, and its work."""

import json
import logging
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from io import FileIO
from pathlib import Path
from typing import Any, Self

from misstep.core import OutputError, UsageError, setting
from misstep.data.outputs import atomic_write, open_locked, remove_leftovers
from misstep.data.runner.paths import STANDARD_STREAM, writing

_ASIDE = ".earlier-"
_SETTING_MARK = "--"
_log = logging.getLogger("misstep")


def stored_key(keyword: str) -> str:
    """The key of a setting in a stored record. A refusal to resume spells it by `setting`."""
    return _SETTING_MARK + keyword.replace("_", "-")


def advice_to_restart() -> str:
    return f"leave out {setting('resume')} to set it aside and start again"


@dataclass(frozen=True, slots=True)
class RunState:
    """The files of a run that may be resumed. Each is named by what follows `path`."""

    path: Path
    _: KW_ONLY
    record_suffix: str
    """Of the JSON file with the settings that the work was made with."""
    lock_suffix: str
    work_suffixes: tuple[str, ...] = ()
    """Of the files and folders that are set aside if a run with other settings begins."""
    format_version: int | None = None
    """If there is one, the record holds it beside the settings."""
    record_ending: str = ""

    @property
    def record(self) -> Path:
        return self._file(self.record_suffix)

    @property
    def lock_file(self) -> Path:
        return self._file(self.lock_suffix)

    @property
    def work(self) -> list[Path]:
        """The files and folders of work that are not empty."""
        return [path for path in map(self._file, self.work_suffixes) if _holds_anything(path)]

    def lock(self, output: Path) -> FileIO:
        """The open lock file, which keeps a second run off `output` until it is closed."""
        if sys.platform == "win32" and self.lock_suffix in self.work_suffixes:
            return FileIO(self.lock_file, "ab")  # a lock there would also refuse our own reads
        return open_locked(self.lock_file, output)

    def write_record(self, settings: Mapping[str, object]) -> None:
        version = self.format_version
        content = settings if version is None else {"format_version": version, "settings": settings}
        remove_leftovers(self.record)
        with atomic_write(self.record) as file:
            file.write((_encoded(content) + self.record_ending).encode())

    def read_record(self) -> dict[str, Any] | None:
        """The recorded settings, or None if the record is missing or damaged."""
        try:
            content = dict(json.loads(self.record.read_bytes()))
            if self.format_version is None:
                return content
            if content["format_version"] == self.format_version:
                return dict(content["settings"])
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
            return None
        raise UsageError(f"cannot resume: {self.record} is from a newer Misstep; upgrade it")

    def objection(
        self, settings: Mapping[str, object], may_change: Callable[[str], bool] = lambda key: False
    ) -> str | None:
        """Why a run with these settings cannot go on from this one, or None if it can."""
        if (earlier := self.read_record()) is None:
            return f"{self.record} is missing or damaged"
        now = json.loads(_encoded(settings))
        changed = [
            _named(key, earlier.get(key))
            for key in earlier | now
            if earlier.get(key) != now.get(key) and not may_change(key)
        ]
        return f"it was made with another {' and '.join(changed)}" if changed else None

    def refusal(self, objection: str | None, advice: str | None = None) -> UsageError:
        advice = advice or f"repeat the first command, or {advice_to_restart()}"
        return UsageError(f"cannot resume {self.path}: {objection}; {advice}")

    def require_folder(self) -> None:
        """Refuse a `path` that cannot be a folder."""
        if self.path == STANDARD_STREAM:
            raise UsageError("a run needs a folder, so it cannot go to standard output")
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"cannot write {self.path}: it is a file, and a run needs a folder")

    @contextmanager
    def holding_folder(
        self, settings: Mapping[str, object], check: Callable[[], None], written: Iterable[str] = ()
    ) -> Iterator[None]:
        """Make the folder `path`, lock it, and record the settings in it.

        `check` is repeated under the lock, since another run may have come and gone meanwhile.
        Half-written copies of the hidden names that match `written` are removed.
        """
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self.lock(self.path)
        with lock:
            check()
            for pattern in written:
                for leftover in self.path.glob(f"{pattern}.*.tmp"):
                    leftover.unlink()
            self.write_record(settings)
            yield

    def find(self, settings: Mapping[str, object], *, resume: bool) -> Self | None:
        """The run to go on from: this one, or the last with these settings that was set aside.

        With `resume`, other work in this place is refused.
        """
        runs = [self, *map(self._aside, sorted(self._aside_numbers(), reverse=True))]
        found = next((run for run in runs if run.work and not run.objection(settings)), None)
        if resume and found is None and self.work:
            raise self.refusal(self.objection(settings))
        return found

    def make_way_for(self, wanted: Self | None, why: str | None) -> None:
        """Set other work aside, so that this place holds the work of `wanted`, or none."""
        if wanted == self:
            return
        if self.work:
            self._announce(self._move_to(self._next_aside()), why)
        if wanted is not None:
            wanted._move_to(self)
            if wanted.path.is_dir() and not any(wanted.path.iterdir()):
                wanted.path.rmdir()

    def set_copy_aside(self, why: str) -> None:
        """Copy the work without its record, whose settings would not tell it from this run."""
        aside = self._next_aside()
        for path in filter(Path.is_file, self.work):
            shutil.copy2(path, self._counterpart(path, aside))
        self._announce(aside, why)

    def _announce(self, aside: Self, why: str | None) -> None:
        names = " and ".join(map(str, aside.work))
        renaming = "" if aside.record.exists() else f"take {_ASIDE}N out of the name, and "
        _log.warning(
            f"Set the work of a broken run aside in {names}, since {why}. To go on from it, "
            f"{renaming}repeat its command with {setting('resume', True)}, in the version of "
            "Misstep that made it."
        )

    def _move_to(self, other: Self) -> Self:
        # In this order, work never lies beside another run's record.
        other.record.parent.mkdir(exist_ok=True)
        other.record.unlink(missing_ok=True)
        if self.record.exists():
            shutil.copyfile(self.record, other.record)
        for path in self.work:
            path.replace(self._counterpart(path, other))
        self.record.unlink(missing_ok=True)
        return other

    def _file(self, suffix: str) -> Path:
        return Path(f"{self.path}{suffix}")

    def _counterpart(self, path: Path, other: Self) -> Path:
        return other._file(str(path).removeprefix(str(self.path)))

    def _aside(self, number: int) -> Self:
        return replace(self, path=self._file(f"{_ASIDE}{number}"))

    def _next_aside(self) -> Self:
        return self._aside(max(self._aside_numbers(), default=0) + 1)

    def _aside_numbers(self) -> set[int]:
        start = f"{self.path.name}{_ASIDE}"
        names = (path.name for path in self.path.parent.glob(f"*{_ASIDE}*"))
        ends = (name.removeprefix(start).split(".")[0] for name in names if name.startswith(start))
        return {int(end) for end in ends if end.isdecimal()}


def _named(key: str, earlier: object) -> str:
    """A changed key for a message: with its earlier value, as defaults differ between machines."""
    if not key.startswith(_SETTING_MARK):
        return key
    name = setting(key.removeprefix(_SETTING_MARK).replace("-", "_"))
    return f"{name} ({earlier})" if isinstance(earlier, str | int | float) else name


def _encoded(content: Mapping[str, object]) -> str:
    return json.dumps(content, indent=1, default=str)


def _holds_anything(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0
