"""The files of a run, checked before any work is done."""

import hashlib
import os
import re
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

from misstep.core import InputError, OutputError, UsageError
from misstep.data.containers.detection import given_name
from misstep.data.containers.shards import is_sharded, whole_shards
from misstep.data.stored.files import holds_scores
from misstep.data.values import to_plain

STANDARD_STREAM = Path("-")
_DATA_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".txt")
_MAX_HASHED_BYTES = 64_000_000


def expand_folders(paths: Sequence[Path]) -> list[Path]:
    """`paths`, with each folder replaced by the data files directly in it, in order of name.

    Stored scores that lie beside traces are left out. A run's shards are one input, and stay so.
    """
    if list(paths).count(STANDARD_STREAM) > 1:
        raise UsageError("standard input (-) can be read only once")
    files: list[Path] = []
    for path in paths:
        with _reading(path):
            if path == STANDARD_STREAM or not stat.S_ISDIR(path.stat().st_mode):
                files.append(path)
                continue
            if is_sharded(path):
                whole_shards(path)
                files.append(path if path.name else path.resolve())
                continue
            found = sorted(file for file in path.iterdir() if _is_data(file))
        if not found:
            raise InputError(f"{path}: the folder has no {', '.join(_DATA_SUFFIXES)} files")
        files += [file for file in found if not holds_scores(file)] or found
    return files


def scores_in_folders(paths: Sequence[Path]) -> list[Path]:
    """The files of stored scores that `expand_folders` leaves out."""
    folders = dict.fromkeys(path for path in paths if path.is_dir())
    found = (file for folder in folders for file in sorted(folder.iterdir()) if _is_data(file))
    return list(filter(holds_scores, found))


def _is_data(file: Path) -> bool:
    name = file.name.lower().removesuffix(".gz")
    aside = name.startswith((".", "readme.", "license."))
    return name.endswith(_DATA_SUFFIXES) and not aside and not file.is_dir()


def digest(path: Path) -> str | None:
    """The SHA-256 of a file, or None for a pipe, which reading would use up."""
    with _reading(path):
        if is_sharded(path):
            parts = "".join(str(digest(shard)) for shard in whole_shards(path))
            return hashlib.sha256(parts.encode()).hexdigest()
        if path == STANDARD_STREAM or not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def small_digests(files: Sequence[Path]) -> dict[str, str | None]:
    """Each file's digest by its name or path. None for a file as large as a model's weights."""
    files = list(dict.fromkeys(files))
    uses = Counter(file.name for file in files)
    return {
        to_plain(file.name if uses[file.name] == 1 else str(file)): (
            digest(file) if _is_small(file) else None
        )
        for file in files
    }


def _is_small(path: Path) -> bool:
    if is_sharded(path):
        return sum(shard.stat().st_size for shard in whole_shards(path)) <= _MAX_HASHED_BYTES
    return path.is_file() and path.stat().st_size <= _MAX_HASHED_BYTES


def is_standard_output(path: Path) -> bool:
    return path in (STANDARD_STREAM, Path("/dev/stdout"), Path("/dev/fd/1"))


def destination(output: Path | None) -> Path | None:
    """`output`, with every name of standard output made `STANDARD_STREAM`."""
    return STANDARD_STREAM if output is not None and is_standard_output(output) else output


def is_stream(path: Path) -> bool:
    """Whether `path` is standard output, a pipe or a device: written to, but never replaced."""
    if path == STANDARD_STREAM:
        return True
    with writing(path):
        return path.exists() and not path.is_file() and not path.is_dir()


def check_outputs(outputs: Mapping[str, Path | None], *, protected: Sequence[Path]) -> None:
    """Refuse outputs that are one another, or a protected file, or cannot be written.

    The keys name the outputs in messages. Files are compared by identity, so links fool nothing.
    """
    named = {label: path for label, path in outputs.items() if path is not None}
    check_unread(named.items(), protected)
    for (first, one), (second, other) in combinations(named.items(), 2):
        if _same_file(one, other):
            raise UsageError(f"{first} and {second} are both {other}; give each its own file")
    for path in named.values():
        if not is_stream(path):
            _check_writable(path)


def check_files(outputs: Mapping[str, Path | None], protected: Sequence[Path]) -> None:
    """`check_outputs` for a command whose standard output is taken by its result."""
    for label, path in outputs.items():
        if path is not None and is_standard_output(path):
            raise UsageError(f"{label} needs a file, since the result goes to standard output")
    check_outputs(outputs, protected=protected)


def check_unread(outputs: Iterable[tuple[str, Path]], protected: Sequence[Path]) -> None:
    """Refuse an output that the run reads. Each file is looked at once: there may be thousands."""
    files = {_identity(source, 0): source for source in reversed(protected)}
    folders = {source.resolve(): source for source in protected if is_sharded(source)}
    for label, path in outputs:
        if (identity := _identity(path, 1)) and (source := files.get(identity)):
            shown = "the file on standard input" if source == STANDARD_STREAM else source
            raise UsageError(f"{label} {path} would write over {shown}, which this run reads")
        if path != STANDARD_STREAM and (source := folders.get(Path(os.path.realpath(path)).parent)):
            raise UsageError(f"{label} {path} lies in {source}, shards which this run reads")


def _same_file(output: Path, other: Path) -> bool:
    first, second = _identity(output, 1), _identity(other, 1)
    return first is not None and first == second


def _identity(path: Path, stream: int) -> tuple[int, int] | str | None:
    try:
        status = os.fstat(stream) if path == STANDARD_STREAM else path.stat()
    except OSError:
        return None if path == STANDARD_STREAM else os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _check_writable(path: Path) -> None:
    with writing(path):
        folder = Path(os.path.realpath(path)).parent
        if path.is_dir():
            raise OutputError(f"cannot write {path}: it is a folder; name a file")
        if not folder.is_dir():
            raise OutputError(f"cannot write {path}: the folder {folder} does not exist")
        if path.exists() and not os.access(path, os.W_OK):
            raise OutputError(f"cannot write {path}: the file is read-only")
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\n")  # fails now on a full disk, rather than after the work


class writing:
    """Report a failed write with the file's name. A closed pipe is not a failure.

    It is a class since it surrounds each row, where a generator would cost more than the write.
    """

    def __init__(self, path: Path | str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and not isinstance(error, OutputError | BrokenPipeError):
            shown = "standard output" if self._path == STANDARD_STREAM else self._path
            raise OutputError(f"cannot write {shown}: {error.strerror or error}") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "; only local and mounted files are read" * bool(re.match(r"\w\w+:/", str(path)))
        raise InputError(f"cannot read {path}: {error.strerror or error}{hint}") from error


def distinct_names(files: Sequence[Path]) -> list[str]:
    """Names without folders or extension. Those that collide get their folder, then a number."""
    names = [given_name(f) or ("stdin" if str(f) == "-" else _without_gzip(f).stem) for f in files]
    in_folder = [
        f"{file.absolute().parent.name}/{name}" for file, name in zip(files, names, strict=True)
    ]
    uses, folder_uses = Counter(names), Counter(in_folder)
    distinct: list[str] = []
    for short, long in zip(names, in_folder, strict=True):
        name = wanted = long if uses[short] > folder_uses[long] else short
        number = 1
        while name in distinct or (name != wanted and name in uses):
            number += 1
            name = f"{wanted}-{number}"
        distinct.append(name)
    return distinct


def id_prefixes(files: Sequence[Path]) -> list[str]:
    """What goes before the index of a row that has no id, so that several files never share one."""
    return [f"{name}-" for name in distinct_names(files)] if len(files) > 1 else [""] * len(files)


def _without_gzip(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path
