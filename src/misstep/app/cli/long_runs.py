"""The flags of the commands that run long and large: score, label and search."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.core.errors import OutputError, UsageError
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import STANDARD_STREAM, is_standard_output

if TYPE_CHECKING:
    from misstep.data.runner.run import Run

_SHARD_ROWS = 100_000


def _option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Large runs", **more)


# fmt: off
_Output = Annotated[str | None, typer.Option(  # a Path would drop the slash
    "-o", "--output", metavar="OUT",
    help="Write rows to OUT.jsonl, OUT.parquet, shards in a folder OUT/, or - for stdout.")]
_ShardRows = Annotated[int | None, _option(
    "N", f"With -o OUT/, how many rows fill a shard, which holds whole problems ({_SHARD_ROWS:,}).",
    min=1)]
_Workers = Annotated[int | None, _option(
    "N", "How many processes do the work, each with its own copy of any model. By default the "
    "checks use every core, and with --ray the workers fill the cluster.", min=1, max=10_000)]
_Ray = Annotated[str | None, _option(
    "ADDRESS", "Run on the Ray cluster at HOST:PORT. What each worker takes of it may follow: "
    "HOST:PORT,cpus=4,gpus=1.")]
# fmt: on


@dataclass(frozen=True, slots=True)
class LongRun:
    output: _Output = None
    resume: options.Resume = False
    workers: _Workers = None
    ray: _Ray = None
    shard_rows: _ShardRows = None

    @property
    def to_stdout(self) -> bool:
        return self.output is not None and is_standard_output(Path(self.output))

    @property
    def file(self) -> Path | None:
        return None if self.output is None or self.to_stdout else Path(self.output)

    def run(
        self,
        inputs: Sequence[Path],
        reading: ReadOptions,
        *,
        limit: int | None,
        report: Path | None = None,
    ) -> "Run":
        from misstep.data.runner.ray_cluster import Cluster
        from misstep.data.runner.run import Run

        is_folder = self.file is not None and options.names_folder(str(self.output))
        if self.shard_rows and not is_folder:
            raise UsageError("--shard-rows needs -o with a folder, which ends in /, such as out/")
        if self.file is not None and not is_folder and self.file.is_dir():
            raise OutputError(
                f"cannot write {self.file}: it is a folder; name a file, or {self.file}/ for shards"
            )
        return Run(
            inputs,
            options=reading,
            out=STANDARD_STREAM if self.to_stdout else self.file,
            report=report,
            limit=limit,
            resume=self.resume,
            workers=self.workers,
            cluster=None if self.ray is None else Cluster.parse(self.ray),
            shard_rows=self.shard_rows or (_SHARD_ROWS if is_folder else None),
        )
