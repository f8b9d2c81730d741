"""Telling the container from the content, and from the name only where that leaves doubt."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from misstep.core.errors import InputError
from misstep.formats import limits
from misstep.formats.containers.decimals import with_decimal_points
from misstep.formats.containers.json_rows import read_json
from misstep.formats.containers.record import Record, Vocabulary, unread
from misstep.formats.containers.shard_list import is_sharded, whole_shards
from misstep.formats.containers.streams import Bytes, open_bytes, open_text
from misstep.formats.containers.table_rows import find_header, read_table
from misstep.formats.values import to_plain

_JSON_START = re.compile(
    r'[\s\ufeff]*+(?:```jsonl?\s++)?(?:\[\s*+){0,2}\{\s*+["}]|\s*+\[\s*+\]\s*+\Z'
)
_JSON_LINE = re.compile(r'^\{\s*+"[^"\n]*+"\s*+:', re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_TEXT_SUFFIXES = (".txt", ".md", ".tex")


def name_of(path: str | Path) -> str:
    return "<stdin>" if str(path) == "-" else str(to_plain(str(path)))


def suffix_of(path: str | Path) -> str:
    """The extension that names the container: `.csv` for `a.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_records(path: str | Path, vocabulary: Vocabulary) -> Iterator[Record]:
    """The rows of a file, its shards, or standard input for `-`, with memory for one at a time."""
    for file in whole_shards(Path(path)) if is_sharded(path) else [path]:
        yield from _read_file(file, vocabulary)


def _read_file(path: str | Path, vocabulary: Vocabulary) -> Iterator[Record]:
    name = name_of(path)
    with ExitStack() as stack:
        content, on_disk = open_bytes(path, name, stack)
        if content.head.startswith(b"PAR1"):
            from misstep.formats.containers.parquet_rows import read_parquet  # slow to import

            yield from read_parquet(on_disk or _seekable(content, stack), name)
            return
        records = _read_text_records(content, name, suffix_of(path), vocabulary)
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


def _seekable(content: Bytes, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content, copy)
    return copy


def _read_text_records(
    content: Bytes, name: str, suffix: str, vocabulary: Vocabulary
) -> Iterator[Record]:
    file, head = open_text(content)
    if _JSON_START.match(head):
        return read_json(file, name, vocabulary)
    # JSON Lines whose first line is something else, unless they are a solution's code block.
    may_be_json = suffix not in _TABLE_SUFFIXES + _TEXT_SUFFIXES
    if may_be_json and (line := _JSON_LINE.search(head)) and "```" not in head[: line.start()]:
        return read_json(file, name, vocabulary)
    if 100 * (len(_CONTROL.findall(head)) - 1) > len(head):
        raise InputError(f"cannot read {name}: it is not text, gzip or Parquet")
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


def _read_solution(file: IO[str], name: str) -> Iterator[Record]:
    text = file.read(limits.ROW_CHARS + 1)
    if len(text) > limits.ROW_CHARS:
        raise InputError(f"{name} is longer than the limit of {limits.ROW_CHARS:,} characters")
    if text.strip():
        yield Record(f"{name}:1", {"solution": to_plain(text)}, None, "text")
