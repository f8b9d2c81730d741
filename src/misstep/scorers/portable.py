"""A recipe as plain data, from which another process builds the same scorer."""

from dataclasses import dataclass
from pathlib import Path

from misstep.core.aggregation import Aggregation
from misstep.core.errors import UsageError
from misstep.scorers.config import BuildContext, Table
from misstep.scorers.kinds import build_part
from misstep.scorers.recipe import LoadedScorer
from misstep.scorers.tables import kinds_in

_PROGRAMS = frozenset(
    {"calibrated", "checks", "column", "efficiency", "ensemble", "escalate", "gold", "results"}
    | {"rules", "veto"}
)


def is_plain_program(recipe: LoadedScorer) -> bool:
    """Whether it keeps one core busy and holds no model, so that copies of it run side by side."""
    is_program = recipe.table is not None and kinds_in(recipe.table) <= _PROGRAMS
    return is_program and all(map(_can_be_read_again, recipe.files))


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
