"""Rows that Python gave a job, in a temporary file.

Jobs read their input more than once, hash it to resume, and share it with workers. A file lets
them do all that in one way, and in flat memory.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from misstep.data.containers.record import Record

SUFFIX = ".misstep-rows"
DEFAULT_NAME = "input"


def is_spooled(path: str | Path) -> bool:
    return str(path).endswith(SUFFIX)


def spooled_name(path: str | Path) -> str:
    """What messages call such rows."""
    stem = Path(path).stem
    return "the input" if stem == DEFAULT_NAME else stem


def spool(records: Iterable[Record], path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        for record in records:
            file.write(json.dumps([record.place, record.cells, record.error, record.is_padded]))
            file.write("\n")


def read_spooled(path: str | Path) -> Iterator[Record]:
    with Path(path).open("rb") as file:
        for place, cells, error, is_padded in map(json.loads, file):
            yield Record(place, cells, error, is_padded=is_padded)
