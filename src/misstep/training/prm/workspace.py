"""The output folder, and `DIR.partial` beside it, which holds a run until it has succeeded."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from misstep.core.errors import OutputError
from misstep.data.runner.run_state import RunState

SUMMARY, LOG, CURVE, CARD = "training.json", "training-log.jsonl", "loss.svg", "README.md"


def is_follower() -> bool:
    """Whether a launcher has started this process beside a first one, which does the writing."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK") != "0"


class Workspace:
    def __init__(self, out: Path) -> None:
        self.shown = out
        self.out = Path(os.path.realpath(out))
        self.partial = Path(f"{self.out}.partial")
        self.checkpoint = self.partial / "checkpoint.pt"
        self.log, self.curve = self.partial / LOG, self.partial / CURVE
        self.staged = self.partial / "model"
        self._replaced = self.partial / "replaced"
        self._state = RunState(
            self.partial,
            record_suffix="/settings.json",
            lock_suffix="/lock",
            work_suffixes=(f"/{self.checkpoint.name}",),
        )
        self._lock: BinaryIO | None = None

    @property
    def can_resume(self) -> bool:
        return self._lock is not None and self.checkpoint.exists()

    def check(self) -> None:
        """Refuse now what could not be written at the end."""
        if self.out.exists() and not self.out.is_dir():
            raise OutputError(f"cannot write {self.shown}: it is a file, and a model is a folder")
        if self.out.is_dir() and any(self.out.iterdir()) and _own_files(self.out) is None:
            raise OutputError(
                f"{self.shown} holds files that `misstep train` did not write; choose a new folder"
            )
        if self.partial.is_symlink() or self.partial.is_file():
            raise OutputError(f"cannot use {self.partial}: it is not a plain folder; remove it")
        is_used = self.partial.is_dir() and any(self.partial.iterdir())
        if is_used and not self._state.lock_file.exists():
            raise OutputError(f"{self.partial} holds files that `misstep train` did not write")

    def claim(self) -> None:
        self.partial.mkdir(parents=True, exist_ok=True)
        self._lock = self._state.lock(self.shown)
        self._finish_replacing()

    def begin(self, settings: Mapping[str, object], *, resume: bool) -> None:
        """Leaves a checkpoint in place only if it was made with these settings."""
        wanted = self._state.find(settings, resume=resume)
        self._state.make_way_for(wanted, self._state.objection(settings))
        if wanted is None:
            self.checkpoint.unlink(missing_ok=True)  # an empty one
            self._state.write_record(settings)
        for leftover in self.partial.glob(".*.tmp"):
            leftover.unlink()
        shutil.rmtree(self.staged, ignore_errors=True)

    def publish(self) -> None:
        """An earlier model is replaced, but files that were added to its folder are kept."""
        self.check()
        if self.out.exists() and _own_files(self.out) is None:
            # An empty folder may be a mount or someone's cwd. The summary marks it as ours.
            for path in sorted(self.staged.iterdir(), key=lambda path: path.name != SUMMARY):
                shutil.move(path, self.out / path.name)
        else:
            if self.out.exists():
                shutil.copymode(self.out, self.staged)
                self.out.rename(self._replaced)
            self.staged.rename(self.out)
            self._finish_replacing()
        self.checkpoint.unlink(missing_ok=True)

    def _finish_replacing(self) -> None:
        """Also mends what a kill between the renames left."""
        if not self._replaced.exists():
            return
        if not self.out.exists():
            self._replaced.rename(self.out)
            return
        if own := _own_files(self._replaced):
            for path in list(self._replaced.iterdir()):
                if path.name not in own and not (self.out / path.name).exists():
                    path.rename(self.out / path.name)
        shutil.rmtree(self._replaced)

    def release(self) -> None:
        """Whatever cannot be resumed is cleared away."""
        if self._lock is not None:
            self._lock.close()
            self._lock = None
            is_wanted = self.checkpoint.exists() or self._replaced.exists()
            shutil.rmtree(self.staged if is_wanted else self.partial, ignore_errors=True)


def _own_files(folder: Path) -> list[str] | None:
    try:
        return [*map(str, json.loads((folder / SUMMARY).read_bytes())["files"]), SUMMARY]
    except (OSError, ValueError, TypeError, KeyError):
        return None
