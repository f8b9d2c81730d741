"""The list by which a folder is known as Misstep's shards, and as a whole set of them."""

import json
from pathlib import Path

from misstep.core.errors import InputError

SHARD_LIST = ".misstep-shards.json"
"""Hidden, so that other tools' readers pass over it."""
_FORMAT_VERSION = 1


def list_shards(folder: Path) -> None:
    names = sorted((file.name for file in folder.iterdir()), key=lambda name: (len(name), name))
    listing = {"format_version": _FORMAT_VERSION, "shards": names}
    (folder / SHARD_LIST).write_text(json.dumps(listing), encoding="utf-8")


def shard_names(folder: Path) -> list[str]:
    """In order. There are none in a folder that Misstep did not write."""
    path = folder / SHARD_LIST
    try:
        listing = json.loads(path.read_bytes())
        if listing["format_version"] != _FORMAT_VERSION:
            raise InputError(f"{path}: its format version is not known here; upgrade misstep")
        return [Path(name).name for name in listing["shards"]]
    except FileNotFoundError:
        return []
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        raise InputError(f"cannot read {path}, the list of the folder's shards") from None


def check_whole(folder: Path) -> None:
    """A copy that stopped half way must not read as a smaller data set."""
    for name in shard_names(folder):
        if not (folder / name).exists():
            raise InputError(
                f"{folder}: the shard {name} is missing; to read the others, delete {SHARD_LIST}"
            )
