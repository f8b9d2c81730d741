"""The `evaluate` job: one scorer file by file, or several side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from misstep.core.spending import Cost
from misstep.evaluation.comparison import compare
from misstep.evaluation.comparison_table import comparison_table
from misstep.evaluation.files import evaluate_files, likely_evaluation_cost
from misstep.evaluation.pooled import Pool, read_pool
from misstep.evaluation.table import evaluation_table
from misstep.formats.reading import ReadOptions
from misstep.scorers.recipe import Recipe


@dataclass(frozen=True, slots=True)
class Measured:
    as_json: dict[str, Any]
    as_table: Callable[[], RenderableType]
    has_bad_rows: bool


@dataclass(frozen=True, slots=True)
class EvaluationJob:
    files: Sequence[Path]
    recipes: Sequence[Recipe]
    options: ReadOptions
    limit: int | None
    on_problem: Callable[[str], None]

    def likely_cost(self) -> Cost:
        if len(self.recipes) > 1:
            return self._pool().likely_cost(self.recipes)
        return likely_evaluation_cost(self.files, self._by_step(), **self._reading())

    def run(self, on_progress: Callable[[int], None]) -> Measured:
        if len(self.recipes) > 1:
            pool = self._pool()
            result = compare(pool, self.recipes, on_progress)
            table = partial(comparison_table, result)
            return Measured(result, table, pool.left_out.counts["bad"] > 0)
        one = evaluate_files(
            self.files, self._by_step(), on_progress=on_progress, **self._reading()
        )
        return Measured(one.to_json(), partial(evaluation_table, one), one.has_bad_rows)

    def _pool(self) -> Pool:
        return read_pool(self.files, self.recipes, **self._reading())

    def _by_step(self) -> Recipe:
        """Alone, no figure uses a trace's score, so a recipe's weights cannot fall short."""
        return self.recipes[0].with_settings(aggregate="mean")

    def _reading(self) -> dict[str, Any]:
        return {"options": self.options, "limit": self.limit, "on_problem": self.on_problem}
