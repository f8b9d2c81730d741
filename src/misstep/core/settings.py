"""How users write settings: their names in messages, and options such as `MODEL,top-p=0.9`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from misstep.core.errors import UsageError

Spelling: TypeAlias = Callable[[str, object], str]
"""From a setting's keyword, and its value or None, to the text for a message."""


def as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"{name}={value!r}"


_spelling: Spelling = as_keyword


def setting(name: str, value: object = None) -> str:
    """The setting with this keyword, and with `value` if there is one, for a message.

    Call it when the message is made, never at import.
    """
    return _spelling(name, os.fspath(value) if isinstance(value, os.PathLike) else value)


def current_spelling() -> Spelling:
    return _spelling


@contextmanager
def spelling(spell: Spelling) -> Iterator[None]:
    """Spell settings this way in the whole process, whose threads all serve one user."""
    global _spelling
    before, _spelling = _spelling, spell
    try:
        yield
    finally:
        _spelling = before


ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}
# A model's options hold paths and addresses, so any `,key=` starts one.
NEXT_OPTION = re.compile(r",(?=[\w-]+=)")
_UNESCAPED = {written: character for character, written in ESCAPES.items()}
_ESCAPE = re.compile("|".join(map(re.escape, _UNESCAPED)))


def split_options(text: str, prefix: str) -> tuple[str, dict[str, str]]:
    """The name and its options. An error names `prefix` and the name, but no option's value."""
    pieces = NEXT_OPTION.split(text)
    # A path that exists keeps its commas, as training runs are often named like `lr=1,seed=2`.
    ends = range(len(pieces), 1, -1)
    paths = ((n, os.path.expanduser(",".join(pieces[:n]))) for n in ends)  # noqa: PTH111
    end = next((n for n, path in paths if os.path.exists(path)), 1)  # noqa: PTH110
    name, options = ",".join(pieces[:end]), {}
    for option in pieces[end:]:
        written, _, value = option.partition("=")
        if (key := written.replace("-", "_")) in options:
            raise UsageError(f"{prefix}{name}: {key} is given twice")
        options[key] = value
    return name, options


def unescape(value: str) -> str:
    return _ESCAPE.sub(lambda match: _UNESCAPED[match[0]], value)
