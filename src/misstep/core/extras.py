"""What to type when an optional part is not installed."""

import os
import shlex
import sys
from importlib import metadata, util


def install_command(extra: str) -> str:
    """A command that works from any folder, and installs into the Python that is running.

    It names the extra's packages, as an index may not have Misstep and the clone may be gone.
    """
    wanted = _requirements(extra)
    if util.find_spec("pip") is None:  # as in the environments that uv makes
        words = ["uv", "pip", "install", "--python", sys.executable]
    else:
        words = [sys.executable, "-m", "pip", "install"]
    words += wanted or [f".[{extra}]"]
    if os.name == "nt":
        command = " ".join(f'"{word}"' if set(word) & set("<> ") else word for word in words)
    else:
        command = shlex.join(words)
    return command if wanted else f"{command} in a clone of Misstep"


def _requirements(extra: str) -> list[str]:
    try:
        declared = metadata.requires("misstep") or []
    except metadata.PackageNotFoundError:  # run from source, without being installed
        return []
    pieces = (line.replace('"', "'").partition(";") for line in declared)
    return [name.strip() for name, _, marker in pieces if marker.strip() == f"extra == '{extra}'"]
