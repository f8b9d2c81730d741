"""The trainers override private methods. If TRL renamed one, step credit would vanish silently."""

from importlib import metadata

from misstep.core.errors import UsageError, install_command

TESTED = "1.20"


def require_tested_trl(trainer: str) -> None:
    if not (found := metadata.version("trl")).startswith(f"{TESTED}."):
        raise UsageError(f"{trainer} needs TRL {TESTED}, not {found}: {install_command('trl')}")
