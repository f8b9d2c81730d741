"""Making values safe for strict JSON and UTF-8, whichever container they came from."""

import base64
import datetime
import math
import re
from decimal import Decimal
from typing import Any

from misstep.core.errors import InputError
from misstep.formats import limits

_SURROGATE = re.compile("[\ud800-\udfff]")


def to_plain(value: Any, depth: int = 0) -> Any:
    """NaN and infinity become null, half a surrogate pair U+FFFD, and foreign types text."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | list | tuple):
        if depth >= limits.NESTING:
            raise InputError(TOO_DEEP)
        if isinstance(value, dict):
            return {to_plain(str(key)): to_plain(item, depth + 1) for key, item in value.items()}
        return [to_plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


TOO_DEEP = f"lists and objects are nested deeper than the limit of {limits.NESTING}"


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # Comparing with an empty list would fail on a NumPy scalar.
    return value is None or (isinstance(value, list | dict) and not value)


def describe(value: Any) -> str:
    """A value in a few words, for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    shown = repr(value[:41] if isinstance(value, str) else value)
    return shown if len(shown) <= 42 else f"{shown[:40]}…"
