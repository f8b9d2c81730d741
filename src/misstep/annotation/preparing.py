"""What `misstep annotate` does before it serves: find the store, and read the input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from misstep.annotation.desk import tidy_name
from misstep.annotation.gathering import Gathered, gather
from misstep.annotation.items import Item, Mode
from misstep.annotation.scale import on_one_scale
from misstep.annotation.store import Settings, Store, is_database
from misstep.core.errors import InputError, UsageError
from misstep.formats.reading import BadRow, ReadOptions, SourcedExample
from misstep.runs.naming import distinct_names
from misstep.runs.paths import expand_folders
from misstep.runs.preparing import read_items

_STORE_NAMES = {Mode.LABEL: "labels", Mode.TRACE: "trace-pairs", Mode.STEP: "step-pairs"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Wishes:
    """The flags that a store remembers. What is not given stays as it was."""

    compare: str | None = None
    annotators: int | None = None
    adjudicators: Sequence[str] = ()

    @property
    def mode(self) -> Mode:
        if self.compare not in (None, Mode.TRACE, Mode.STEP):
            raise UsageError(f"--pairs takes trace or step, not {self.compare!r}")
        return Mode(self.compare or Mode.LABEL)

    def settings(self, store: Path) -> Settings:
        before = Settings(mode=self.mode)
        if store.exists() and store.stat().st_size:
            with Store(store) as opened:
                before = opened.settings
        if self.compare and before.mode != self.mode:
            raise UsageError(
                f"{store} holds {_STORE_NAMES[before.mode].replace('-', ' ')}; "
                f"give --pairs {self.mode} a --store of its own"
            )
        return replace(
            before,
            annotators=self.annotators or before.annotators,
            adjudicators=tuple(map(tidy_name, self.adjudicators)) or before.adjudicators,
        )


def locate(inputs: Sequence[Path], store: Path | None, mode: Mode) -> tuple[list[Path], Path]:
    """The files of traces, which are none if the input is itself a store, and the store."""
    files = expand_folders(inputs)
    if stores := [file for file in files if is_database(file)]:
        if len(files) > 1 or store is not None:
            raise UsageError(f"give the store {stores[0]} alone, or after --store with the traces")
        return [], stores[0]
    name = distinct_names([inputs[0] if inputs[0].name else inputs[0].resolve()])[0]
    return files, store or Path(f"{name}.{_STORE_NAMES[mode]}.sqlite")


@dataclass(slots=True)
class Reader:
    options: ReadOptions
    mode: Mode
    pairs_per_problem: int
    warn: Callable[[str], None]
    bad_rows: int = 0

    def work(self, files: Sequence[Path], limit: int | None = None) -> list[Gathered]:
        return gather(self._rows(files, limit), self.mode, self.pairs_per_problem)

    def _rows(self, files: Sequence[Path], limit: int | None = None) -> list[SourcedExample]:
        rows: list[SourcedExample] = []
        for row in read_items(files, self.options, limit):
            if isinstance(row, BadRow):
                self.bad_rows += 1
                self.warn(str(row))
            else:
                rows.append(row)
        if not rows:
            raise InputError(f"{files[0]}: no row can be read, so there is nothing to label")
        return rows

    def practice(self, path: Path) -> list[Item]:
        rows = on_one_scale(self._rows(expand_folders([path])), self.options.label_column)
        found = gather(rows, self.mode, self.pairs_per_problem)
        items = [each.item for each in found if each.item.known]
        if not items:
            needed = "step labels" if self.mode == Mode.LABEL else "pairs with a known better side"
            raise InputError(f"--practice {path} has no {needed}, so it can give no feedback")
        return items
