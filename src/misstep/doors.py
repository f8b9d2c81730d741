"""A package's front door: the names in its `__init__.pyi`, each imported when it is first used."""

import os
from typing import Any

import lazy_loader


def front_door(package: str, file: str) -> tuple[Any, Any, list[str]]:
    """The package's `__getattr__`, `__dir__` and `__all__`."""
    # Set for some other library, this would have every door load torch and all the other doors.
    eager = os.environ.pop("EAGER_IMPORT", None)
    try:
        door: tuple[Any, Any, list[str]] = lazy_loader.attach_stub(package, file)
        return door
    finally:
        if eager is not None:
            os.environ["EAGER_IMPORT"] = eager
