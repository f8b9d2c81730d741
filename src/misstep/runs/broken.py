"""What a broken run has left. A later run goes on from it or sets it aside."""

import json
import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from misstep.core.errors import UsageError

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
