"""Quicker construction for the frozen records that are made for every step."""

from dataclasses import MISSING, fields
from functools import update_wrapper
from inspect import signature
from typing import Any, TypeVar

_Record = TypeVar("_Record", bound=type)


def quick_init(cls: _Record) -> _Record:
    """Give a frozen dataclass with slots an `__init__` that does the same in less time.

    The one that `dataclass` writes looks each slot up by name, through `object.__setattr__`. This
    one holds the slots' own setters, which takes about 40% off.
    """
    usual = vars(cls)["__init__"]
    names: dict[str, Any] = {}
    positional, keywords, lines = [], [], []
    for field in fields(cls):
        name = value = field.name
        (keywords if field.kw_only else positional).append(name)
        names[f"set_{name}"] = getattr(cls, name).__set__
        if field.default_factory is not MISSING:
            names[f"make_{name}"] = field.default_factory
            names["unset"] = signature(usual).parameters[name].default
            value = f"make_{name}() if {name} is unset else {name}"
        lines.append(f"set_{name}(self, {value})")
    lines += ["self.__post_init__()"] if hasattr(cls, "__post_init__") else []
    parameters = ", ".join(["self", *positional, *(["*", *keywords] if keywords else [])])
    source = f"def __init__({parameters}):\n " + "\n ".join(lines)
    exec(source, names)  # noqa: S102 (as `dataclass` does, and from the fields' names alone)
    update_wrapper(quick := names["__init__"], usual)
    quick.__defaults__, quick.__kwdefaults__ = usual.__defaults__, usual.__kwdefaults__
    type.__setattr__(cls, "__init__", quick)
    return cls
