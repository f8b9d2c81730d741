"""What a long job reads and writes, and what it would cost."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from misstep.core import Cost, Listener
from misstep.data.containers.detection import suffix_of
from misstep.data.containers.shards import is_on_disk, pack
from misstep.data.containers.writer import write_rows
from misstep.data.records import BadRow, ReadOptions
from misstep.data.runner.batches import RowWorker
from misstep.data.runner.executors import Executor
from misstep.data.runner.inputs import check_destinations
from misstep.data.runner.job import journaled, open_sink
from misstep.data.runner.journal import find_kept, is_begun, journal, scratch, whole_rows
from misstep.data.runner.paths import STANDARD_STREAM, expand_folders, writing
from misstep.data.runner.row_order import indices_ahead
from misstep.data.runner.shards import write_shards
from misstep.data.runner.sinks import Row, Sink, Working, stream_sink

if TYPE_CHECKING:
    from misstep.data.runner.ray import Cluster

_Item = TypeVar("_Item")
_ROWS_ESTIMATED_TOGETHER = 1024  # a question that they share is counted once

ReportWriter: TypeAlias = Callable[[Mapping[str, Iterable[Row]], Path], object]
"""Writes the rows of each named run as a page."""


@dataclass(frozen=True)
class Run:
    inputs: Sequence[Path]
    _: KW_ONLY
    options: ReadOptions = field(default_factory=ReadOptions)
    out: Path | None = None
    report: Path | None = None
    limit: int | None = None
    resume: bool = False
    workers: int | None = None
    cluster: "Cluster | None" = None
    shard_rows: int | None = None
    """The rows in a shard, if `out` is a folder."""
    listener: Listener = field(default_factory=Listener)
    holds_objects: bool = False
    """Whether it runs Python objects, which may have been edited since a run broke."""

    @cached_property
    def files(self) -> list[Path]:
        return expand_folders(self.inputs)

    def executor(
        self,
        copy_job: Callable[[], RowWorker],
        *,
        is_plain_program: bool,
    ) -> Executor | None:
        workers, cluster, say = self.workers, self.cluster, self.listener.warn
        return Executor.of(copy_job, workers, cluster, say, is_plain_program=is_plain_program)

    def report_row(self, row: Row) -> None:
        """Tell the listener of a finished output row, which it may keep if no file does."""
        self.listener.advance()
        if "error" in row:
            self.listener.warn(row["error"])
        self.listener.row(row)
        if self.out is None:
            self.listener.keep([row])

    def write(self, rows: Iterable[Row], sink: Sink) -> None:
        """Write the output, where that is not just the partial file under a new name."""
        if self.out is None:
            self.listener.keep(rows)
            return
        if sink.working is None:
            write_rows(rows, None if self.out == STANDARD_STREAM else self.out)
            return
        with scratch(sink) as folder, writing(self.out):
            if self.shard_rows is not None:
                write_shards(rows, self.out, self.shard_rows, folder)
                return
            write_rows(rows, fresh := folder / self.out.name)
            if (target := Path(os.path.realpath(self.out))).exists():
                shutil.copymode(target, fresh)
            fresh.replace(target)


@dataclass(frozen=True)
class Plan(Generic[_Item]):
    """A run that is ready for a job. Making one refuses outputs that cannot be written."""

    run: Run
    _: KW_ONLY
    protected: Sequence[Path]
    """What the job reads besides the input."""
    read: Callable[[], Iterator[_Item]]
    fingerprint: Callable[[], Mapping[str, object]]
    """All that decides the rows. It reads whole files, weights too, so it is called at need."""
    checks_whole_items: bool = True
    """Whether the job's `made_from` sees any change to an item. A pipe has no other check."""

    def __post_init__(self) -> None:
        run = self.run
        check_destinations(
            run.out,
            run.report,
            protected=[*run.files, *self.protected],
            is_folder=run.shard_rows is not None,
        )

    @cached_property
    def settings(self) -> Mapping[str, object]:
        return self.fingerprint() if journaled(self.run.out, resume=self.run.resume) else {}

    @property
    def _is_comparable(self) -> bool:
        """Whether equal settings prove that a broken run was making the same rows."""
        knows_rows = self.checks_whole_items or all(map(is_on_disk, self.run.files))
        return knows_rows and not self.run.holds_objects

    @contextmanager
    def open_sink(self) -> Iterator[Sink]:
        """The sink for the output's rows. The output is written when the block ends well."""
        run = self.run
        is_parquet = run.out is not None and suffix_of(run.out) == ".parquet"
        if is_parquet or run.shard_rows is not None:
            with self.open_entries() as sink:
                yield sink
                run.write(pack(sink.rows) if is_parquet else sink.rows(), sink)
        else:
            keep, comparable = run.report is not None, self._is_comparable
            with open_sink(
                run.out, self.settings, resume=run.resume, keep=keep, is_comparable=comparable
            ) as sink:
                yield sink

    def open_entries(self) -> AbstractContextManager[Sink]:
        """A sink for entries from which the block makes the output, and writes it, at its end."""
        if file := journaled(self.run.out, resume=self.run.resume):
            resume, comparable = self.run.resume, self._is_comparable
            return journal(
                file, self.settings, resume=resume, renames=False, is_comparable=comparable
            )
        return stream_sink(None, keep=True)

    def likely_cost(
        self, cost_of: Callable[[Sequence[_Item]], Cost], on_problem: Callable[[str], None]
    ) -> Cost:
        """The estimate for the rows that resuming would not keep. It calls and writes nothing."""
        items, (written, ahead) = self.read(), self._kept()
        left = (item for i, item in enumerate(items) if i >= written and i not in ahead)
        cost = Cost()
        while batch := list(islice(left, _ROWS_ESTIMATED_TOGETHER)):
            cost += cost_of(batch)
            for item in batch:
                if isinstance(item, BadRow):
                    on_problem(str(item))
        return cost

    def _kept(self) -> tuple[int, set[int]]:
        """How many rows a broken run has in order, and which it has ahead of their turn."""
        resume = self.run.resume
        if (out := journaled(self.run.out, resume=resume)) is None or not is_begun(out):
            return 0, set()
        with writing(out):
            kept = find_kept(out, self.settings, resume=resume, is_comparable=self._is_comparable)
            if kept is None:
                return 0, set()
            written = sum(1 for _ in whole_rows(kept.path)) if kept.path.is_file() else 0
        return written, indices_ahead(Working(kept.path, self.settings))
