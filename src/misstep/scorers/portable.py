"""A recipe as plain data, from which another process builds the same scorer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.aggregation import Aggregation
from misstep.core.errors import UsageError
from misstep.data.runner.paths import small_digests
from misstep.scorers.config import BuildContext, Table
from misstep.scorers.kinds import build_part
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.recipe import kinds_in

_PROGRAMS = frozenset(
    {"calibrated", "checks", "column", "efficiency", "ensemble", "escalate", "gold", "results"}
    | {"rules", "veto"}
)


def is_plain_program(recipe: LoadedScorer) -> bool:
    """Whether it keeps one core busy and holds no model, so that copies of it run side by side."""
    is_program = recipe.table is not None and kinds_in(recipe.table) <= _PROGRAMS
    return is_program and all(map(_can_be_read_again, recipe.files)) and not _has_changed(recipe)


def portable(spec: object) -> object:
    """`spec`, or if it is a loaded scorer with a table, what becomes one when it is unpickled."""
    if not isinstance(spec, LoadedScorer) or spec.table is None:
        return spec
    if _has_changed(spec):
        raise UsageError(
            "cannot use workers: the scorer's files have changed since it was loaded; load it again"
        )
    return _Rebuilt(Portable.of(spec))


@dataclass(frozen=True, slots=True)
class _Rebuilt:
    scorer: "Portable"

    def __reduce__(self) -> tuple[Any, ...]:
        return Portable.build, (self.scorer,)


def _has_changed(recipe: LoadedScorer) -> bool:
    return bool(recipe.digests) and recipe.digests != small_digests(recipe.files)


def _can_be_read_again(file: Path) -> bool:
    """By another process, which has neither this one's pipes nor its standard input."""
    return file.is_file() and not str(file).startswith(("/dev/fd/", "/dev/stdin", "/proc/"))


@dataclass(frozen=True, slots=True)
class Portable:
    table: Table
    aggregation: Aggregation
    threshold: float
    files: tuple[Path, ...]
    run_code: bool

    @classmethod
    def of(cls, recipe: LoadedScorer) -> "Portable":
        if recipe.table is None:
            raise UsageError("this scorer cannot be copied to workers; write it as a recipe")
        return cls(
            recipe.table, recipe.aggregation, recipe.threshold, recipe.files, recipe.run_code
        )

    def build(self) -> LoadedScorer:
        scorer = build_part(self.table, BuildContext("the scorer", Path(), run_code=self.run_code))
        return LoadedScorer(scorer, self.aggregation, self.threshold, self.files, self.run_code)
