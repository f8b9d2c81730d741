"""Recipes: the TOML files that describe a scorer, a method of credit or a training run.

`Recipe.read` parses a file once. The scorer is read here, and each other table by the package that
it configures, through `table` or `validated`.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from misstep.core import UsageError, setting
from misstep.data import atomic_write
from misstep.scorers.config import BuildContext, Number, Table, read_toml, validated
from misstep.scorers.loaded import FOLDER, LoadedScorer, NestedScorer, ScorerTree, build

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000

_Model = TypeVar("_Model", bound=BaseModel)


class RecipeSettings(BaseModel):
    """The keys at the top of a recipe, before any table."""

    model_config = ConfigDict(defer_build=True)

    format_version: Annotated[int, Field(strict=True)]
    """Write 1. A version that is newer than Misstep knows is refused."""
    aggregate: str | None = None
    """How step scores make a trace's score. The default follows the scorer's meaning."""
    weights: list[Number] | None = None
    """Each step's weight in the `weighted` aggregate."""
    threshold: Number | None = None
    """A step that scores below this is a fault. The default follows the scorer's range."""


class RecipeFile(RecipeSettings):
    """All that a recipe may hold. The package that reads one of the tables checks its keys."""

    model_config = ConfigDict(extra="forbid")

    scorer: NestedScorer
    """The scorer's table, with its `kind`."""
    credit: Table | None = None
    """The method of credit, for `misstep credit` and for training."""
    rl: Table | None = None
    """The run of `misstep rl`."""
    flywheel: Table | None = None
    """The rounds of `misstep flywheel`."""
    search: Table | None = None
    """How a flywheel searches."""
    label: Table | None = None
    """How a flywheel labels."""
    train: Table | None = None
    """How a flywheel trains its PRM."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """A recipe file, parsed."""

    path: Path
    written: Table
    """Its keys and tables as they stand in the file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """The recipe in a file. Only its syntax and its version are checked yet."""
        return cls(path, read_toml(path, "recipe", version=FORMAT_VERSION, max_bytes=MAX_BYTES))

    @property
    def context(self) -> BuildContext:
        """The context of its top level: errors name the file, and paths start beside it."""
        return BuildContext(str(self.path), self.path.parent)

    def check_keys(self) -> None:
        """Raise UsageError for a key at the top level that no job reads."""
        known = RecipeFile.model_fields
        if stray := self.written.keys() - known.keys():
            raise self.context.error(
                min(stray), f"unknown key; the keys here are {', '.join(known)}"
            )

    def table(self, name: str) -> Table:
        """A table as it is written; empty if the file has none."""
        if not isinstance(table := self.written.get(name, {}), dict):
            raise self.context.error(name, f"must be a table, like [{name}]")
        return table

    def validated(self, name: str, model: type[_Model]) -> _Model:
        """A table as `model`, or an error that names the file and the key."""
        return validated(model, self.table(name), self.context.inside(name))

    def scoring(self) -> Table:
        """Its `aggregate`, `weights` and `threshold`, each perhaps None."""
        settings = validated(RecipeSettings, self.written, self.context)
        return settings.model_dump(exclude={"format_version"})

    def scorer_tree(self, *, run_code: bool = False) -> ScorerTree:
        """Its `[scorer]` with those settings, checked but not loaded."""
        tree = validated(RecipeFile, self.written, replace(self.context, run_code=run_code)).scorer
        assert isinstance(tree, ScorerTree)
        written = {**self.written["scorer"], FOLDER: str(tree.context.folder)}
        return replace(tree, written=written, recipe=self.path, recipe_settings=self.scoring())

    def load_scorer(self, *, run_code: bool = False) -> LoadedScorer:
        """Its `[scorer]`, loaded."""
        return build(self.scorer_tree(run_code=run_code))


def check_recipe_name(out: Path | None) -> None:
    """Raise UsageError if a recipe written to `out` could not be named as a scorer."""
    if out is not None and out.suffix.lower() != ".toml":
        raise UsageError(
            f"{setting('output', out)}: a recipe's name must end in .toml, by which "
            f"{setting('scorer')} knows it"
        )


def write_recipe(scorer: Table, settings: Table, out: Path) -> None:
    """Write a recipe. The paths in `scorer` start from the current folder, wherever `out` is."""
    import tomlkit  # only writing needs it, and scoring should start quickly

    here = Path(os.path.relpath(Path.cwd().resolve(), out.absolute().parent.resolve()))
    table = {**scorer, FOLDER: here.as_posix()} if here != Path() else scorer
    text = tomlkit.dumps({"format_version": FORMAT_VERSION, **settings, "scorer": _tidy(table)})
    with atomic_write(out) as file:
        file.write(text.encode())


def _tidy(value: Any) -> Any:
    """With `kind` first in each table, and without a folder that says nothing."""
    if isinstance(value, list):
        return list(map(_tidy, value))
    if not isinstance(value, dict):
        return value
    keys = sorted(value, key=lambda key: key != "kind")
    return {key: _tidy(value[key]) for key in keys if (key, value[key]) != (FOLDER, ".")}
