"""Stored rows that have been through a data frame, which makes floats of a column with gaps."""

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

_Model = TypeVar("_Model", bound=BaseModel)


def validate_mended(
    model: type[_Model], row: Mapping[str, Any]
) -> tuple[_Model, Mapping[str, Any]]:
    """Also the row, with 2 for 2.0 and true for 1.0 wherever the model wants those."""
    try:
        return model.model_validate(row), row
    except ValidationError as error:
        faults = error.errors()
    mended = copy.deepcopy(dict(row))
    for fault in faults:
        value, wanted = fault["input"], fault["type"]
        if wanted == "int_type" and isinstance(value, float) and _is_exactly_whole(value):
            _put(mended, fault["loc"], int(value))
        elif wanted == "bool_type" and isinstance(value, float) and value in (0, 1):
            _put(mended, fault["loc"], bool(value))
    return model.model_validate(mended), mended


def _is_exactly_whole(value: float) -> bool:
    return value.is_integer() and abs(value) < 2**53


def _put(holder: Any, path: tuple[int | str, ...], value: object) -> None:
    """The path may go on past the value, to name a member of a union."""
    for key in path:
        if not isinstance(holder[key], dict | list):
            holder[key] = value
            return
        holder = holder[key]
