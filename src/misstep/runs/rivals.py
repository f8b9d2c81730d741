"""Traces of one problem are rivals only if the policy was given the same things for them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from misstep.formats.problems import posed
from misstep.formats.searched import is_searched


def passages_of(row: Mapping[str, Any]) -> Sequence[str]:
    """Of a scored row or a search row, which keeps them among the fields of its input."""
    return posed(row["input"]).trace.passages if is_searched(row) else row.get("passages", ())


def equipment_of(row: Mapping[str, Any]) -> list[object]:
    """The tools, in any order, and the passages, as part of a key. Empty if there are neither."""
    tools = sorted(json.dumps(tool, sort_keys=True) for tool in row.get("tools") or ())
    passages = [passage.split() for passage in passages_of(row)]
    return [tools, passages] if tools or passages else []


def group_key(row: Mapping[str, Any], number: int) -> bytes:
    """What the scored rows of one group share. One with no problem is grouped only with its pool.

    `number` is the row's place in its file.
    """
    source = row.get("source") or {}
    key: list[object] = [" ".join(row["problem"].split()), source.get("context") or []]
    if not key[0]:
        pool = source.get("pool") and [source["row"], str(row["id"]).rpartition("/")[0]]
        key.append(pool or number)
    key += equipment_of(row)
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).digest()
