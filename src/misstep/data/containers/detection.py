"""Opening an input and telling its container: from the content, and from the name in doubt.

An input is a file, a folder of shards, standard input, or rows that Python has spooled to disk. It
may be gzipped.
"""

import gzip
import io
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from misstep.core import InputError, setting
from misstep.core.text import DecodedText, line_of_misfit
from misstep.data.containers.json_rows import read_json
from misstep.data.containers.shards import is_sharded, whole_shards
from misstep.data.containers.table_rows import find_header, read_table, with_decimal_points
from misstep.data.records import ColumnNames, Record, notify, unread
from misstep.data.values import MAX_ROW_CHARS, to_plain

SPOOL_SUFFIX = ".misstep-rows"
"""Of a temporary file with rows that Python gave a job. Jobs read their input more than once, hash
it to resume, and share it with workers, and a file lets them do all that in flat memory."""
SPOOL_NAME = "input"
LINK_SUFFIX = ".misstep-link"
"""Of a temporary link, by which Python gives a file another name among a job's inputs."""

HEAD_BYTES = 1 << 18
"""How much of a file is looked at to tell its container."""

_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an old Office document; save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"%PDF-": "a PDF; save its text as a .txt file",
    b"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
}

_JSON_START = re.compile(
    r'[\s\ufeff]*+(?:```jsonl?\s++)?(?:\[\s*+){0,2}\{\s*+["}]|\s*+\[\s*+\]\s*+\Z'
)
_JSON_LINE = re.compile(r'^\{\s*+"[^"\n]*+"\s*+:', re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_TEXT_SUFFIXES = (".txt", ".md", ".tex")


class Bytes(io.RawIOBase):
    """A stream whose start can be looked at, even in a pipe.

    Damage ends the stream early and is noted in `damage`, so the rows before it are still read.
    """

    def __init__(self, file: IO[bytes] | gzip.GzipFile) -> None:
        self._read = getattr(file, "read1", file.read)
        self.damage: str | None = None
        head = bytearray()
        while len(head) < HEAD_BYTES and (chunk := self._next(HEAD_BYTES)):
            head += chunk
        self.head = bytes(head)
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._unread.read(len(buffer)) or self._next(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _next(self, size: int) -> bytes:
        try:
            return b"" if self.damage else self._read(size)
        except EOFError:
            self.damage = "the gzip data is cut off"
        except (zlib.error, gzip.BadGzipFile) as error:
            self.damage = f"the gzip data is damaged ({error})"
        except OSError as error:
            self.damage = f"reading failed ({error.strerror or error})"
        return b""


def read_records(
    path: str | Path, vocabulary: ColumnNames, encoding: str | None = None
) -> Iterator[Record]:
    """The rows of a file, its shards, or standard input for `-`, with memory for one at a time."""
    path = _unlinked(path)
    if is_spooled(path):
        yield from read_spooled(path)
        return
    for file in whole_shards(Path(path)) if is_sharded(path) else [path]:
        yield from _read_file(file, vocabulary, encoding)


def _read_file(path: str | Path, vocabulary: ColumnNames, encoding: str | None) -> Iterator[Record]:
    name = name_of(path)
    with ExitStack() as stack:
        content, on_disk = open_bytes(path, name, stack)
        if content.head.startswith(b"PAR1"):
            from misstep.data.containers.parquet import read_parquet  # slow to import

            yield from read_parquet(on_disk or _seekable(content, stack), name)
            return
        file, head = open_text(content, name, encoding)
        records = _read_text_records(file, head, name, suffix_of(path), vocabulary)
        # The last row before damage may be a part of a row that still parses.
        last = None
        for record in records:
            if last:
                yield last
            last = record
        if content.damage:
            cause = f"{content.damage}, so nothing from here on was read"
            yield Record(last.place, last.cells, cause) if last else unread(name, cause)
        elif last:
            yield last
        # Bytes in most other encodings fit this one too, so only the user can tell.
        if encoding is None and file.source_encoding == "cp1252":
            notify(f"Read {name} as Windows-1252; name any other with {setting('encoding')}")


def _seekable(content: Bytes, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content, copy)
    return copy


def _read_text_records(
    file: DecodedText, head: str, name: str, suffix: str, vocabulary: ColumnNames
) -> Iterator[Record]:
    if _JSON_START.match(head):
        return read_json(file, name, vocabulary)
    # JSON Lines whose first line is something else, unless they are a solution's code block.
    may_be_json = suffix not in _TABLE_SUFFIXES + _TEXT_SUFFIXES
    if may_be_json and (line := _JSON_LINE.search(head)) and "```" not in head[: line.start()]:
        return read_json(file, name, vocabulary)
    if 100 * (len(_CONTROL.findall(head)) - 1) > len(head):
        raise InputError(
            f"cannot read {name}: it is not text, gzip or Parquet, "
            f"or needs another {setting('encoding')}"
        )
    header = find_header(head, vocabulary)
    is_table = header is not None and header.is_unmistakable(vocabulary)
    if suffix in _JSON_SUFFIXES and not (header and is_table and header.last_line == 1):
        return read_json(file, name, vocabulary)
    if header and (is_table or suffix in _TABLE_SUFFIXES or vocabulary.demands_columns):
        rows = read_table(file, name, header, vocabulary)
        return with_decimal_points(rows, vocabulary, has_semicolons=header.delimiter == ";")
    if suffix == ".parquet":
        raise InputError(f"cannot read {name}: it is not a Parquet file")
    return _read_solution(file, name)


def _read_solution(file: DecodedText, name: str) -> Iterator[Record]:
    text = file.read(MAX_ROW_CHARS + 1)
    if len(text) > MAX_ROW_CHARS:
        raise InputError(f"{name} is longer than the limit of {MAX_ROW_CHARS:,} characters")
    if cause := file.misfit(text):
        raise InputError(f"{name}:{line_of_misfit(text)}: {cause}")
    if text.strip():
        yield Record(f"{name}:1", {"solution": to_plain(text)}, None, "text")


def name_of(path: str | Path) -> str:
    """What messages call an input. It is never the path of a temporary file."""
    path = _unlinked(path)
    if name := given_name(path):
        return "the input" if name == SPOOL_NAME else name
    return "<stdin>" if str(path) == "-" else str(to_plain(str(path)))


def suffix_of(path: str | Path) -> str:
    """The extension that names the container: `.csv` for `a.CSV.gz`."""
    return Path(Path(_unlinked(path)).name.lower().removesuffix(".gz")).suffix


def _unlinked(path: str | Path) -> str | Path:
    return Path(path).readlink() if str(path).endswith(LINK_SUFFIX) else path


def is_spooled(path: str | Path) -> bool:
    return str(path).endswith(SPOOL_SUFFIX)


def given_name(path: str | Path) -> str | None:
    """The name that Python gave a temporary file or link. None for any other path."""
    return unquote(Path(path).stem) if str(path).endswith((SPOOL_SUFFIX, LINK_SUFFIX)) else None


def spool(records: Iterable[Record], path: Path) -> None:
    """Write records to a temporary file, from which `read_records` gives them back."""
    with path.open("w", encoding="ascii") as file:
        for record in records:
            file.write(json.dumps([record.place, record.cells, record.error, record.is_padded]))
            file.write("\n")


def read_spooled(path: str | Path) -> Iterator[Record]:
    with Path(path).open("rb") as file:
        for place, cells, error, is_padded in map(json.loads, file):
            yield Record(place, cells, error, is_padded=is_padded)


def open_bytes(path: str | Path, name: str, stack: ExitStack) -> tuple[Bytes, Path | None]:
    """The unpacked content, and the path at which exactly that content lies, if there is one."""
    try:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    except IsADirectoryError:
        raise InputError(f"{name} is a folder; name a file in it") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from error
    content = Bytes(file)
    on_disk = Path(path) if str(path) != "-" and Path(path).is_file() else None
    if content.head.startswith(b"\x1f\x8b"):
        content, on_disk = Bytes(gzip.GzipFile(fileobj=io.BufferedReader(content))), None
    if content.damage and not content.head:
        raise InputError(f"cannot read {name}: {content.damage}")
    for magic, what in _FOREIGN.items():
        if content.head.startswith(magic):
            raise InputError(f"cannot read {name}: it is {what}")
    return content, on_disk


def open_text(content: Bytes, name: str, encoding: str | None = None) -> tuple[DecodedText, str]:
    """The content as text, and a copy of its start."""
    head = DecodedText(io.BytesIO(content.head), name, encoding).read()
    return DecodedText(io.BufferedReader(content), name, encoding), head
