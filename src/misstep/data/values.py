"""The values in cells: the limits on their size, making them safe for JSON, and their text.

Each limit is far above real use.
"""

import ast
import base64
import datetime
import json
import math
import re
from decimal import Decimal
from typing import Any

from misstep.core import InputError

MAX_ROW_CHARS = 64_000_000
"""One JSON row, one line or cell of a table, or a plain text file."""
MAX_NESTING = 100
"""Lists and objects inside each other in one row."""
MAX_STEPS = 50_000
"""Steps in one solution."""
MAX_LEADING_BAD_ROWS = 1_000
"""A file is given up when this many rows at its start have no layout that is known."""
MAX_HEADER_ROWS = 50
"""Rows of a table in which its header is sought."""
MAX_SURVEYED_ROWS = 1_000
"""Rows of a table that are read ahead to learn its decimal mark."""
MAX_UNREAD_CHARS = 10_000
"""How much of a row that cannot be parsed is copied to its error row."""


_SURROGATE = re.compile("[\ud800-\udfff]")

TOO_DEEP = f"lists and objects are nested deeper than the limit of {MAX_NESTING}"

_FORMULA = re.compile(r"'*+(?:[\t\r]|\s*+[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_TOKEN = re.compile(
    r"""\s*+(?:(?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"|(?P<numpy>array\(|(?:,\s*+dtype=[\w'<]++)?\))"
    r"|(?P<mark>[\[\]{},:])|(?P<word>[-+.\w]++))",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""(\\[\\'"nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U[0-9a-f]{8})|\\|\n""")
_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}


def to_plain(value: Any, depth: int = 0) -> Any:
    """A copy that strict JSON in UTF-8 can hold.

    NaN and infinity become null, half a surrogate pair U+FFFD, and other types text.
    """
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | list | tuple):
        if depth >= MAX_NESTING:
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


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    # Comparing with an empty list would fail on a NumPy scalar.
    return value is None or (isinstance(value, (list, dict)) and not value)


def describe(value: Any) -> str:
    """A value in a few words, for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    shown = repr(value[:41] if isinstance(value, str) else value)
    return shown if len(shown) <= 42 else f"{shown[:40]}…"


def decode_cell(text: str) -> Any:
    """The list or object that `text` spells as JSON, Python or NumPy print it; else `text`."""
    body = text.strip()
    if body[:1] + body[-1:] not in ("[]", "{}"):
        return text
    try:
        try:
            return to_plain(json.loads(body, strict=False))
        except json.JSONDecodeError:
            return to_plain(json.loads(_python_to_json(body)))
    except (ValueError, SyntaxError, RecursionError):
        return text


def _python_to_json(text: str) -> str:
    # `ast.literal_eval` would silently join NumPy's `['a' 'b']` into one string.
    pieces: list[str] = []
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise ValueError("not a Python literal")
        position = token.end()
        if token["numpy"]:
            continue
        piece = token["mark"] or _scalar_to_json(token["text"], token["word"])
        if pieces and piece in ("]", "}") and pieces[-1] == ",":
            pieces.pop()
        elif pieces and piece not in ("]", "}", ",", ":") and pieces[-1] not in "[{,:":
            pieces.append(",")
        pieces.append(piece)
    return "".join(pieces)


def _scalar_to_json(quoted: str | None, word: str) -> str:
    if quoted is None:
        return _WORDS.get(word) or (f"{word}0" if word.endswith(".") else word)
    # A backslash that `repr` would not have written was typed, as in `\frac`.
    literal = _ESCAPE.sub(lambda found: found[1] or repr(found[0])[1:-1], quoted)
    return json.dumps(ast.literal_eval(literal))


def encode_cell(value: Any) -> str:
    """A value as a cell. Text that a spreadsheet would run gets a leading apostrophe."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def unguard_cell(text: str) -> str:
    """Take off the apostrophe that `encode_cell` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
