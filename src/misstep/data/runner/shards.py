"""An output that is a folder of shards, each of which holds whole problems."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from misstep.core import OutputError, UsageError, setting
from misstep.data.containers.shards import SHARD_LIST, list_shards, shard_sizes
from misstep.data.containers.writer import encode_row, write_rows
from misstep.data.runner.groups import GroupedFile
from misstep.data.runner.paths import check_outputs, check_unread, writing

_ENDINGS = (".parquet", ".jsonl.gz", ".jsonl")
_COPIED_ROWS = 1_000


def check_folder(out: Path, protected: Sequence[Path] = (), report: Path | None = None) -> None:
    """Refuse a folder that holds more than an earlier run's shards, as it is replaced whole."""
    with writing(out):
        if report is not None and out.resolve() in (report.resolve(), *report.resolve().parents):
            raise UsageError(
                f"{setting('report', report)} must lie outside {out}, which holds only shards"
            )
        if not out.exists():
            return
        if not out.is_dir():
            raise OutputError(f"cannot write shards to {out}: it is a file; name a folder")
        if os.path.ismount(out.resolve()) or out.samefile(Path()):
            raise OutputError(f"cannot write shards to {out} itself; name a folder in it")
        names = sorted(file.name for file in out.iterdir())
        ours = {*shard_sizes(out), SHARD_LIST}
        if foreign := [name for name in names if name not in ours]:
            raise OutputError(
                f"cannot write shards to {out}: it holds {foreign[0]}, which no earlier run wrote; "
                "name a new folder"
            )
        check_unread(((setting("output"), out / name) for name in names), protected)
        for name in names:
            check_outputs({setting("output"): out / name}, protected=())


def write_shards(rows: Iterable[Mapping[str, Any]], out: Path, size: int, scratch: Path) -> None:
    """Replace the folder if all goes well. Its name says the format, as a file's does."""
    ending = next((end for end in _ENDINGS if out.name.lower().endswith(end)), ".jsonl")
    grouped_file, fresh = GroupedFile(scratch / "output.sqlite"), scratch / "shards"
    grouped_file.fill((_problem_of(row), encode_row(row)) for row in rows)
    grouped = map(json.loads, grouped_file.rows())
    shards = (
        (fresh / f"part-{i:05}{ending}", length) for i, length in enumerate(grouped_file.cuts(size))
    )
    with writing(out):
        fresh.mkdir()
        if ending == ".parquet":
            # Cut from one file, so that all shards have the same columns and types.
            write_rows(grouped, whole := scratch / "whole.parquet")
            _cut_parquet(whole, shards)
        else:
            for path, length in shards:
                write_rows(islice(grouped, length), path)
        list_shards(fresh)
        check_folder(out)  # a run may take days
        target = Path(os.path.realpath(out))
        replaced = scratch / "replaced"
        try:
            if target.exists():
                shutil.copymode(target, fresh)
                target.rename(replaced)
            fresh.rename(target)
        finally:
            if replaced.exists() and not target.exists():  # interrupted between the two
                replaced.rename(target)


def _problem_of(row: Mapping[str, Any]) -> str | None:
    question = row.get("question")  # PRM800K's layout
    holder = question if isinstance(question, dict) else row
    problem = holder.get("prompt", holder.get("problem"))
    return str(problem) if problem else None


def _cut_parquet(whole: Path, shards: Iterator[tuple[Path, int]]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetFile(whole) as source:
        batches, batch = source.iter_batches(_COPIED_ROWS), None
        for path, length in shards:
            with pq.ParquetWriter(path, source.schema_arrow) as writer:
                while length:
                    batch = batch or next(batches)
                    writer.write_batch(batch[:length])
                    batch, length = batch[length:], max(length - len(batch), 0)
