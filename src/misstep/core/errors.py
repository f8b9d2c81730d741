"""One root exception, with subclasses named for where the failure happened."""

import os
import shlex
import sys
from importlib import util


class MisstepError(Exception):
    """A failure whose message tells the user what is wrong, where, and what to do."""


class InputError(MisstepError, ValueError):
    """A file or a row cannot be read."""


class UsageError(MisstepError, ValueError):
    """A setting is wrong, or two settings conflict."""


class ScorerError(MisstepError, RuntimeError):
    """A scorer failed or broke its contract. The message names the scorer."""


class OutputError(MisstepError, OSError):
    """A result cannot be written."""


class ModelError(MisstepError, RuntimeError):
    """A language model, its server or a policy failed. The message names it."""


class BudgetError(ModelError):
    """The next call could pass the run's budget, so it was not made."""


def install_command(extra: str) -> str:
    """The command that installs an extra into the Python that is running, from any folder.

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
    from importlib import metadata  # it would double the time of `import misstep`

    try:
        declared = metadata.requires("misstep") or []
    except metadata.PackageNotFoundError:  # run from source, without being installed
        return []
    pieces = (line.replace('"', "'").partition(";") for line in declared)
    return [name.strip() for name, _, marker in pieces if marker.strip() == f"extra == '{extra}'"]
