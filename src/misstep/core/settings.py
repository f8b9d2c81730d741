"""Naming a job's setting in a message, as the user would write it: keyword, flag or TOML key."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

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
