"""A flywheel's folder. A stage's output appears whole or not at all, so it marks the stage done."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError, UsageError
from misstep.data.outputs import atomic_write, try_lock
from misstep.data.runner.paths import writing
from misstep.training.prm.folder import Workspace

FORMAT_VERSION = 1
_HALF_WRITTEN = (
    ".flywheel.json",
    ".results.*",
    "held-out/.*",
    "validation/.*",
    "round-*/**/.*.json*",
)


@dataclass(frozen=True, slots=True)
class Data:
    """The files that lead from problems to labels."""

    path: Path

    @property
    def problems(self) -> Path:
        return self.path / "problems.jsonl"

    @property
    def search(self) -> Path:
        return self.path / "search.jsonl"

    @property
    def traces(self) -> Path:
        return self.path / "traces.jsonl"

    @property
    def labels(self) -> Path:
        return self.path / "labels.jsonl"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.held_out = path, Data(path / "held-out")
        self.results, self.table = path / "results.json", path / "results.txt"
        self._record = path / "flywheel.json"
        self._check_again: Callable[[], None] = lambda: None

    def round(self, number: int) -> Path:
        return self.path / f"round-{number}"

    def policy(self, number: int) -> Path:
        return self.round(number) / "policy"

    def prm(self, number: int) -> Path:
        return self.round(number) / "prm"

    def fooled(self, number: int) -> Path:
        return self.round(number) / "fooled.jsonl"

    def figures(self, number: int) -> Path:
        return self.round(number) / "figures.json"

    @property
    def has_trained(self) -> bool:
        """Whether anything kept here depends on `[train]`."""
        return self.prm(1).exists() or Workspace(self.prm(1)).checkpoint.exists()

    def check(self, identity: Mapping[str, Any], rounds: int, *, resume: bool) -> None:
        self._check_again = lambda: self.check(identity, rounds, resume=resume)
        if self.path == Path("-"):
            raise UsageError("a run needs a folder, so it cannot go to standard output")
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"cannot write {self.path}: it is a file, and a run needs a folder")
        if not self._record.exists():
            if any(not file.name.startswith(".") for file in self.path.glob("*")):
                raise OutputError(
                    f"{self.path} holds files, but no {self._record.name}; choose a new folder"
                )
            return
        if not resume:
            raise UsageError(f"{self.path} holds a flywheel; add --resume, or choose a new folder")
        earlier, now = read_json(self._record).get("settings"), json.loads(_encoded(identity))
        if not isinstance(earlier, dict):
            raise UsageError(f"cannot resume: {self._record} is damaged")
        binding = (key for key in earlier | now if self.has_trained or not key.startswith("train."))
        if changed := [key for key in binding if earlier.get(key) != now.get(key)]:
            raise UsageError(
                f"cannot resume {self.path}: it was made with another {' and '.join(changed)}; "
                f"put back what {self._record} has, or choose a new folder"
            )
        if self.figures(rounds + 1).exists():
            raise UsageError(f"{self.path} has finished more than flywheel.rounds = {rounds}")

    @contextmanager
    def claimed(self, identity: Mapping[str, Any]) -> Iterator[None]:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".misstep-flywheel").open("ab")
        with lock:
            if not try_lock(lock):
                raise OutputError(f"another flywheel is writing {self.path}")
            self._check_again()  # another flywheel may have come and gone since
            for pattern in _HALF_WRITTEN:
                for leftover in self.path.glob(f"{pattern}.*.tmp"):
                    leftover.unlink()
            write_json(self._record, {"settings": identity})
            yield


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(_encoded({"format_version": FORMAT_VERSION, **content}).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
        version = content.pop("format_version")
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"cannot resume: {path} is damaged") from None
    if version != FORMAT_VERSION:
        raise UsageError(f"cannot resume: {path} is from a newer Misstep; upgrade it")
    return content


def _encoded(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1, default=str)
