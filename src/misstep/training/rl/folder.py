"""A run's folder: its logs, its curves, the checkpoint that it resumes from, and the model."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from misstep.core.errors import OutputError, UsageError
from misstep.core.settings import setting
from misstep.data.charts import Chart, Line, draw_charts
from misstep.data.runner.paths import writing
from misstep.data.runner.run_state import RunState
from misstep.data.runner.sinks import Row, encode_rows


class RunFolder:
    """The files of a run of `misstep rl`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log, self.samples = path / "log.jsonl", path / "samples.jsonl"
        self.curves, self.model = path / "curves.svg", path / "model"
        self.checkpoint = path / "checkpoint.pt"
        self.state = RunState(
            path, record_suffix="/run.json", lock_suffix="/.misstep-rl", format_version=1
        )

    def check(self, fingerprint: Mapping[str, Any], *, resume: bool) -> None:
        """Refuse a folder that this run may not write. `fingerprint` decides the run's results."""
        state = self.state
        state.require_folder()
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
            raise UsageError(
                f"{self.path} holds a run; add {setting('resume', True)}, or choose a new folder"
            )
        if state.read_record() is None:
            raise UsageError(f"cannot resume: {state.record} is missing or damaged")
        if objection := state.objection(fingerprint):
            raise state.refusal(objection, f"{state.record} has the settings")

    def _is_ours(self) -> bool:
        """Whether the folder is empty, or that of a run, even one that was killed at any point."""
        is_empty = all(file.name.startswith(".") for file in self.path.iterdir())
        if is_empty or self.state.lock_file.exists():
            return True
        with suppress(OSError, ValueError, TypeError):  # a copy may lack the hidden files
            return set(json.loads(self.state.record.read_bytes())) == {"format_version", "settings"}
        return False

    @contextmanager
    def claimed(self, fingerprint: Mapping[str, Any], check: Callable[[], None]) -> Iterator[None]:
        """Sole use of the folder, cleared of half-written files."""
        with self.state.holding_folder(fingerprint, check):
            for own in self.checkpoint, self.curves, self.state.record:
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
