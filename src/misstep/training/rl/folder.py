"""A run's folder: its logs, its curves, the checkpoint that it resumes from, and the model."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError, UsageError
from misstep.data.charts import Chart, Line, draw_charts
from misstep.data.outputs import atomic_write, open_locked
from misstep.data.runner.journal import changed_settings
from misstep.data.runner.paths import writing
from misstep.data.runner.sinks import Row, encode_rows

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log, self.samples = path / "log.jsonl", path / "samples.jsonl"
        self.curves, self.model = path / "curves.svg", path / "model"
        self.checkpoint = path / "checkpoint.pt"
        self._record, self._lock = path / "run.json", path / ".misstep-rl"
        self._check_again: Callable[[], None] = lambda: None

    def check(self, identity: Mapping[str, Any], *, resume: bool) -> None:
        """`identity` is all that decides the run's results."""
        self._check_again = lambda: self.check(identity, resume=resume)
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"cannot write {self.path}: it is a file, and a run needs a folder")
        if self.path.is_dir() and not self._is_ours():
            raise OutputError(
                f"{self.path} holds files that `misstep rl` did not write; choose a new folder"
            )
        if not self.checkpoint.exists():
            if self.model.exists():
                raise UsageError(
                    f"{self.path} holds a trained model, but no checkpoint to resume from; "
                    f"choose a new folder. To train on from it, set rl.model to {self.model}"
                )
            return
        if not resume:
            raise UsageError(f"{self.path} holds a run; add --resume, or choose a new folder")
        try:
            record = json.loads(self._record.read_bytes())
            version, earlier = record["format_version"], dict(record["settings"])
        except (OSError, ValueError, TypeError, KeyError):
            raise UsageError(f"cannot resume: {self._record} is missing or damaged") from None
        if version != FORMAT_VERSION:
            raise UsageError(f"cannot resume: {self._record} is from a newer Misstep; upgrade it")
        if changed := changed_settings(earlier, identity):
            raise UsageError(
                f"cannot resume {self.path}: it was made with another {' and '.join(changed)}; "
                f"{self._record} has the settings"
            )

    def _is_ours(self) -> bool:
        """An empty folder is, and so is that of a run that was killed at any point."""
        if self._lock.exists() or all(file.name.startswith(".") for file in self.path.iterdir()):
            return True
        with suppress(OSError, ValueError, TypeError):  # a copy may lack the hidden files
            return set(json.loads(self._record.read_bytes())) == {"format_version", "settings"}
        return False

    @contextmanager
    def claimed(self, identity: Mapping[str, Any]) -> Iterator[None]:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = open_locked(self._lock, self.path)
        with lock:
            self._check_again()  # another run may have come and gone while torch was loading
            record = {"format_version": FORMAT_VERSION, "settings": identity}
            with atomic_write(self._record) as file:
                file.write(json.dumps(record, indent=1).encode())
            for own in self.checkpoint, self.curves, self._record:
                for leftover in self.path.glob(f".{own.name}.*.tmp"):
                    leftover.unlink()
            yield

    def append(self, path: Path, rows: Iterable[Row]) -> None:
        with writing(path), path.open("ab") as file:
            file.write(encode_rows(list(rows)))

    def sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in (self.log, self.samples)}

    def rewind(self, sizes: Mapping[str, int]) -> None:
        """Drops what was logged after the checkpoint, since those updates are made again."""
        for path in self.log, self.samples:
            with writing(path):
                path.touch()
                os.truncate(path, min(sizes.get(path.name, 0), path.stat().st_size))

    def read_log(self) -> list[Row]:
        with suppress(ValueError):
            log = [json.loads(line) for line in self.log.read_bytes().splitlines()]
            if all(isinstance(entry, dict) and "update" in entry for entry in log):
                return log
        raise UsageError(f"cannot resume: {self.log} is damaged; remove it to go on")

    @contextmanager
    def replacing_model(self) -> Iterator[Path]:
        """The checkpoint is written first, so a kill in here loses nothing."""
        staged = self.path / ".model.tmp"
        with writing(self.model):
            shutil.rmtree(staged, ignore_errors=True)
            try:
                yield staged
                self.model.mkdir(exist_ok=True)
                for saved in staged.iterdir():
                    if saved.is_dir():  # as for a tokenizer with several chat templates
                        shutil.rmtree(self.model / saved.name, ignore_errors=True)
                    saved.replace(self.model / saved.name)
            finally:
                shutil.rmtree(staged, ignore_errors=True)


# A run's log as charts.


_CHARTS = {
    "Reward and true accuracy": ("reward", "accuracy", "held_out_accuracy"),
    "Reward less accuracy": ("gap",),
    "Steps a trace": ("steps",),
    "Tokens a trace": ("tokens",),
    "Entropy a token, in nats": ("planning_entropy", "execution_entropy"),
    "Shares of steps and of traces": ("faults", "coverage", "cut_off", "dropped"),
    "KL from the starting model": ("kl",),
}


def draw_curves(log: Sequence[Mapping[str, Any]]) -> str:
    def line(key: str) -> Line:
        points = [(entry["update"], entry[key]) for entry in log if entry.get(key) is not None]
        return Line(key.replace("_", " "), points)

    charts = [Chart(title, "update", list(map(line, keys))) for title, keys in _CHARTS.items()]
    passes: dict[str, list[tuple[float, float]]] = {}
    for entry in log:
        for k, rate in entry.get("pass_at", {}).items():
            passes.setdefault(f"pass@{k}", []).append((entry["update"], rate))
    charts.insert(2, Chart("pass@k", "update", [Line(*pair) for pair in passes.items()]))
    return draw_charts(charts)
