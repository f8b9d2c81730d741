"""The `evaluate` job: one scorer file by file, or several side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.budget import Cost
from misstep.core.events import Listener
from misstep.data.records import ReadOptions
from misstep.evaluation.comparison import Pool, compare, read_pool
from misstep.evaluation.files import evaluate_files, likely_evaluation_cost
from misstep.evaluation.metrics import Evaluation
from misstep.scorers.loaded import LoadedScorer


@dataclass(frozen=True, slots=True)
class Measured:
    as_json: dict[str, Any]
    bad_rows: int
    evaluation: Evaluation | None = None
    """None for a comparison of several scorers."""


@dataclass(frozen=True, slots=True)
class EvaluationJob:
    files: Sequence[Path]
    recipes: Sequence[LoadedScorer]
    options: ReadOptions
    limit: int | None
    listener: Listener

    def estimate(self) -> Cost:
        if len(self.recipes) > 1:
            return self._pool().likely_cost(self.recipes)
        return likely_evaluation_cost(self.files, self._by_step(), **self._reading())

    def run(self) -> Measured:
        on_progress = self.listener.advance
        if len(self.recipes) > 1:
            pool = self._pool()
            result = compare(pool, self.recipes, on_progress)
            return Measured(result, pool.left_out.counts["bad"])
        one = evaluate_files(
            self.files, self._by_step(), on_progress=on_progress, **self._reading()
        )
        return Measured(one.to_json(), sum(file.left_out.counts["bad"] for file in one.files), one)

    def _pool(self) -> Pool:
        return read_pool(self.files, self.recipes, **self._reading())

    def _by_step(self) -> LoadedScorer:
        """Alone, no figure uses a trace's score, so a recipe's weights cannot fall short."""
        return self.recipes[0].with_settings(aggregate="mean")

    def _reading(self) -> dict[str, Any]:
        return {"options": self.options, "limit": self.limit, "on_problem": self.listener.warn}
