"""Misstep's folders of shards, which are read as one file, and its rows as Parquet's columns."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from misstep.core import InputError

SHARD_LIST = ".misstep-shards.json"
"""Hidden, so that other tools' readers pass over it."""
_FORMAT_VERSION = 1


def list_shards(folder: Path) -> None:
    files = sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))
    sizes = {file.name: file.stat().st_size for file in files}
    listing = {"format_version": _FORMAT_VERSION, "shards": sizes}
    (folder / SHARD_LIST).write_text(json.dumps(listing), encoding="utf-8")


def is_sharded(path: str | Path) -> bool:
    return str(path) != "-" and Path(path, SHARD_LIST).is_file()


def is_on_disk(path: Path) -> bool:
    """Whether an input can be read twice, which a pipe cannot."""
    return str(path) != "-" and (path.is_file() or is_sharded(path))


def shard_sizes(folder: Path) -> dict[str, int]:
    """The size of each shard by its name, in order.

    Empty for a folder that Misstep did not write.
    """
    path = folder / SHARD_LIST
    try:
        listing = json.loads(path.read_bytes())
        if listing["format_version"] != _FORMAT_VERSION:
            raise InputError(f"{path}: its format version is not known here; upgrade misstep")
        return {Path(name).name: size for name, size in listing["shards"].items()}
    except FileNotFoundError:
        return {}
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"cannot read {path}, the list of the folder's shards") from None


def whole_shards(folder: Path) -> list[Path]:
    """The files of a folder's shards. Raises InputError if one is missing or has changed size.

    A copy that stopped half way must not read as a smaller data set.
    """
    sizes = shard_sizes(folder)
    for name, size in sizes.items():
        shard = folder / name
        if not shard.is_file() or shard.stat().st_size != size:
            fault = "has changed size" if shard.is_file() else "is missing"
            raise InputError(
                f"{folder}: the shard {name} {fault}; to read what is there, delete {SHARD_LIST}"
            )
    return [folder / name for name in sizes]


_ABSENT, _JSON = "absent", "_json"
_SIMPLE = (bool, int, float, str)


def pack(replay: Callable[[], Iterable[Mapping[str, Any]]]) -> Iterator[dict[str, Any]]:
    """Stored rows as flat columns, from which `unpack` gives them back exactly.

    A field that is always of one simple type is a column of its own. Any other is JSON text in the
    column `NAME_json`. A null cannot tell a missing field from an empty one, so `absent` lists the
    fields that a row lacks. All of it is in the cells, and so survives a trip through a data frame.
    """
    kinds: dict[str, set[type]] = {}
    for row in replay():
        for name, value in row.items():
            kinds.setdefault(name, set()).update(() if value is None else [_kind(value)])
    simple = {name for name, found in kinds.items() if len(found) <= 1 and object not in found}
    for row in replay():
        cells = {
            name if name in simple else name + _JSON: (
                row.get(name) if name in simple else json.dumps(row.get(name), ensure_ascii=False)
            )
            for name in kinds
        }
        # Text, since a column of empty lists has no type that every reader of Parquet knows.
        yield cells | {_ABSENT: " ".join(name for name in kinds if name not in row)}


def _kind(value: object) -> type:
    is_huge = isinstance(value, int) and abs(value) >= 2**63
    return type(value) if type(value) in _SIMPLE and not is_huge else object


def is_packed(columns: Iterable[str]) -> bool:
    return {"format_version", _ABSENT} <= set(columns)


def unpack(cells: Mapping[str, Any]) -> dict[str, Any]:
    row, absent = {}, str(cells[_ABSENT] or "").split()
    for column, value in cells.items():
        if column != _ABSENT and (name := column.removesuffix(_JSON)) not in absent:
            try:
                row[name] = value if name == column else json.loads(value)
            except (TypeError, ValueError, RecursionError):
                raise InputError(f"the column {column} does not hold JSON") from None
    return row
