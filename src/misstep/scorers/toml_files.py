"""The TOML files that users write: recipes and rubrics."""

import codecs
import tomllib
from pathlib import Path

from misstep.core.errors import UsageError
from misstep.scorers.site import Table


def read_toml(path: Path, what: str, *, version: int, max_bytes: int) -> Table:
    """The version is checked first: a newer file's keys would only give confusing errors."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the {what}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UsageError(f"{path}: longer than the limit of {max_bytes:,} bytes for a {what}")
    try:
        table = tomllib.loads(_decoded(data))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    if (found := table.get("format_version")) != version:
        if isinstance(found, int) and found > version:
            raise UsageError(
                f"{path}: format_version: {found} is not known to this Misstep; upgrade it"
            )
        problem = "missing" if found is None else f"{found!r} is not known to this Misstep"
        raise UsageError(f"{path}: format_version: {problem}; use format_version = {version}")
    return table


def _decoded(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
