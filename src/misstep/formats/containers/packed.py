"""Scored and searched rows as flat columns, from which they come back exactly.

A field that is always of one simple type is a column of its own. Any other is JSON text in the
column `NAME_json`. A null cannot tell a missing field from an empty one, so `absent` lists the
fields that a row lacks. All of it is in the cells, and so survives a trip through a data frame.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from misstep.core.errors import InputError

_ABSENT, _JSON = "absent", "_json"
_SIMPLE = (bool, int, float, str)


def pack(replay: Callable[[], Iterable[Mapping[str, Any]]]) -> Iterator[dict[str, Any]]:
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
