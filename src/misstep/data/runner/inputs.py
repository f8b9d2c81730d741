"""What every job over input files does before its first row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Protocol, TypeAlias

from misstep.core import UsageError, __version__, setting
from misstep.data.containers.detection import given_name, suffix_of
from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.runner.journal import working_files
from misstep.data.runner.paths import STANDARD_STREAM, check_outputs, digest, id_prefixes, is_stream
from misstep.data.runner.run_state import stored_key
from misstep.data.runner.shards import check_folder

Item: TypeAlias = SourcedExample | BadRow

_OTHER_FORMATS = {".csv", ".tsv", ".html", ".xlsx"}


class Reader(Protocol):
    def __call__(self, path: Path, options: ReadOptions, *, id_prefix: str) -> Iterator[Item]: ...


def check_destinations(
    out: Path | None,
    report: Path | None,
    protected: list[Path],
    *,
    is_folder: bool = False,
) -> None:
    outputs = {setting("output"): None if is_folder else out, setting("report"): report}
    if report == STANDARD_STREAM:
        raise UsageError(f"{setting('report')} needs a file, such as report.html")
    if out is not None and not is_stream(out):
        if is_folder:
            check_folder(out, protected, report)
        partial, record = working_files(out)
        outputs |= {"the partial file": partial, "the settings file": record}
    elif is_folder:
        raise UsageError(f"{setting('output', out)}: shards need a folder")
    check_outputs(outputs, protected=protected)
    check_ending(out)


def check_ending(out: Path | None) -> None:
    if out is None:
        return
    if out.name.lower().endswith(".parquet.gz"):
        raise UsageError(
            f"{setting('output', out)}: Parquet is compressed already, so leave out .gz"
        )
    if suffix_of(out) in _OTHER_FORMATS:
        raise UsageError(
            f"{setting('output', out)}: the rows are JSON Lines or Parquet, so end the name in "
            ".jsonl or .parquet"
        )


def run_settings(
    files: Sequence[Path], scoring: Mapping[str, object], options: ReadOptions, limit: int | None
) -> dict[str, object]:
    """All that decides the rows, under the names by which a refusal to resume calls it."""
    reading = asdict(options)
    if options.encoding is None:
        del reading["encoding"]  # stored runs lack it, and their waiting rows hash these settings
    return {
        "input": [[file.name, digest(file)] for file in files],
        **scoring,
        stored_key("limit"): limit,
        "version of Misstep": __version__,
        **{stored_key(name): value for name, value in reading.items()},
    }


def policy_weights(settings: Mapping[str, object]) -> dict[str, object]:
    """A setting for a policy in a folder, which may be trained on between two runs."""
    folder = Path(str(settings.get("policy"))).expanduser()
    files = sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
    return {"state of the policy's weights": list(map(digest, files))} if files else {}


def read_items(
    files: Sequence[Path], options: ReadOptions, limit: int | None, read: Reader = read_examples
) -> Iterator[Item]:
    """The items of the files, in order.

    The first is read now, so that an unreadable input fails before a partial file is replaced.
    """
    pairs = zip(files, id_prefixes(files), strict=True)
    items = chain.from_iterable(read(file, options, id_prefix=prefix) for file, prefix in pairs)
    limited = islice(items, limit)
    return chain(list(islice(limited, 1)), limited)


def run_name(inputs: Sequence[Path]) -> str:
    names = [
        "standard input" if p == STANDARD_STREAM else given_name(p) or p.resolve().name
        for p in inputs
    ]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
