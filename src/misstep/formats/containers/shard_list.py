"""The list by which a folder is known as Misstep's shards, which are read as one file."""

import json
from pathlib import Path

from misstep.core.errors import InputError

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
    """Whether it can be looked into and then read, which a pipe cannot."""
    return str(path) != "-" and (path.is_file() or is_sharded(path))


def shard_sizes(folder: Path) -> dict[str, int]:
    """By name, in order. There are none in a folder that Misstep did not write."""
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
    """A copy that stopped half way must not read as a smaller data set."""
    sizes = shard_sizes(folder)
    for name, size in sizes.items():
        shard = folder / name
        if not shard.is_file() or shard.stat().st_size != size:
            fault = "has changed size" if shard.is_file() else "is missing"
            raise InputError(
                f"{folder}: the shard {name} {fault}; to read what is there, delete {SHARD_LIST}"
            )
    return [folder / name for name in sizes]
