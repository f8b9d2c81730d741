"""What a scorer's table says about it, and writing one as a recipe."""

import os
from pathlib import Path
from typing import Any

import tomlkit

from misstep.core.errors import UsageError
from misstep.data.outputs import atomic_write
from misstep.scorers.config import Table
from misstep.scorers.kinds import FOLDER
from misstep.scorers.loaded import FORMAT_VERSION, LoadedScorer


def is_stored(recipe: LoadedScorer) -> bool:
    """Whether any part looks its scores up, and so cannot score a trace that it has not seen."""
    return not {"file", "column"}.isdisjoint(kinds_in(recipe.table))


def kinds_in(value: object) -> set[str]:
    """Those of a table's scorer and of all within it."""
    if isinstance(value, dict):
        return kinds_in(list(value.values())) | ({value["kind"]} if "kind" in value else set())
    return set().union(*map(kinds_in, value)) if isinstance(value, list) else set()


def check_recipe_name(out: Path | None) -> None:
    if out is not None and out.suffix.lower() != ".toml":
        raise UsageError(f"-o {out}: a recipe's name must end in .toml, by which --scorer knows it")


def write_recipe(scorer: Table, settings: Table, out: Path) -> None:
    """The paths in `scorer` start from the current folder, and keep their meaning in `out`."""
    here = Path(os.path.relpath(Path.cwd().resolve(), out.absolute().parent.resolve()))
    table = {**scorer, FOLDER: here.as_posix()} if here != Path() else scorer
    text = tomlkit.dumps({"format_version": FORMAT_VERSION, **settings, "scorer": _tidy(table)})
    with atomic_write(out) as file:
        file.write(text.encode())


def _tidy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tidy, value))
    if not isinstance(value, dict):
        return value
    keys = sorted(value, key=lambda key: key != "kind")
    return {key: _tidy(value[key]) for key in keys if (key, value[key]) != (FOLDER, ".")}
