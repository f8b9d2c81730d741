"""A faster `__init__` for the frozen dataclasses of which every row makes several."""

import inspect
from dataclasses import MISSING, fields
from functools import update_wrapper
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type[Any])


def quick_init(cls: _Class) -> _Class:
    """Goes above `@dataclass(frozen=True, slots=True)`, and changes nothing but the speed.

    The usual `__init__` looks each field up by its name, through `object.__setattr__`. This one is
    generated in the same way, but sets the slots directly, which takes about half as long.
    """
    usual = cls.__init__
    signature = inspect.signature(usual)
    names: dict[str, Any] = {}
    body = []
    for field in fields(cls):
        value = name = field.name
        names[f"_set_{name}"] = getattr(cls, name).__set__
        if field.default_factory is not MISSING:
            names[f"_make_{name}"] = field.default_factory
            names[f"_no_{name}"] = signature.parameters[name].default
            value = f"_make_{name}() if {name} is _no_{name} else {name}"
        body.append(f"_set_{name}(self, {value})")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    bare = inspect.Signature(
        [inspect.Parameter(p.name, p.kind) for p in signature.parameters.values()]
    )
    exec(f"def __init__{bare}: {'; '.join(body)}", names)  # noqa: S102
    quick = names["__init__"]
    quick.__defaults__, quick.__kwdefaults__ = usual.__defaults__, usual.__kwdefaults__
    cls.__init__ = update_wrapper(quick, usual)
    return cls
