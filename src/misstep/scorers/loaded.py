"""A scorer with the settings that go with it, and the TOML file that records one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from misstep.core.aggregation import Aggregation, choose_aggregation
from misstep.core.budget import Cost, current_meter
from misstep.core.contract import has_scores, likely_cost
from misstep.core.errors import UsageError
from misstep.core.failures import VerdictCounts
from misstep.core.scored import ScoredTrace
from misstep.core.scorer import Scorer
from misstep.core.scoring import choose_threshold, score_traces
from misstep.core.trace import Trace
from misstep.data.runner.paths import digest
from misstep.scorers.config import BuildContext, Number, Table, read_toml, validated
from misstep.scorers.kinds import FOLDER, build_part

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class LoadedScorer:
    """All that it takes to turn traces into scored traces."""

    scorer: Scorer
    aggregation: Aggregation
    threshold: float
    files: tuple[Path, ...] = ()
    """What the scorer was built from: a run must not overwrite these, nor resume if they change."""
    run_code: bool = False
    """Whether the scorer was allowed to run programs, which changes the checks' verdicts."""
    table: Table | None = field(default=None, compare=False)
    """The scorer as a recipe in the current folder would spell it, if one could."""
    in_training: VerdictCounts = field(default_factory=VerdictCounts, compare=False, repr=False)
    """What became of the steps that a trainer sent, up to the first verdict."""
    digests: Mapping[str, str | None] | None = field(default=None, compare=False, repr=False)
    """Of `files` as they were at loading, for a scorer that is kept between calls."""

    def __repr__(self) -> str:
        return (
            f"<LoadedScorer {self.scorer.info.name} aggregate={self.aggregation.name} "
            f"threshold={self.threshold:g}>"
        )

    @classmethod
    def of(
        cls, scorer: Scorer, files: Sequence[Path] = (), table: Table | None = None
    ) -> "LoadedScorer":
        """`scorer` with the defaults that follow from its meaning and range."""
        info = scorer.info
        recipe = cls(
            scorer, choose_aggregation(info), choose_threshold(info), tuple(files), table=table
        )
        return recipe.with_settings(**getattr(scorer, "served_with", {}))

    def with_settings(
        self,
        *,
        aggregate: str | None = None,
        weights: Sequence[float] | None = None,
        threshold: float | None = None,
    ) -> "LoadedScorer":
        """A copy in which the settings that are given replace the recipe's."""
        info, aggregation = self.scorer.info, self.aggregation
        if weights is not None or aggregate not in (None, aggregation.name):
            aggregation = choose_aggregation(info, aggregate, weights)
        cut = self.threshold if threshold is None else choose_threshold(info, threshold)
        return replace(self, aggregation=aggregation, threshold=cut)

    def settings(self) -> dict[str, object]:
        """All of it that decides a run's rows, for `run_settings`."""
        info = self.scorer.info
        return {
            "scorer": [info.name, str(info.meaning), str(info.range), *map(digest, self.files)],
            "aggregate": asdict(self.aggregation),
            "threshold": self.threshold,
            **({"--run-code": True} if self.run_code else {}),
        }

    def has_scores(self, trace: Trace) -> bool:
        """False for a trace that a file of stored scores lacks, however deeply that is nested."""
        return has_scores(self.scorer, trace)

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        return likely_cost(self.scorer, traces)

    def score(self, traces: Sequence[Trace]) -> list[ScoredTrace]:
        scored = score_traces(
            traces, self.scorer, aggregate=self.aggregation, threshold=self.threshold
        )
        steps = (step for one in scored for step in one.steps)
        current_meter().verdicts.add(self.scorer.info.name, steps)
        return scored


class _RecipeFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Annotated[int, Field(strict=True)]
    aggregate: str | None = None
    weights: list[Number] | None = None
    threshold: Number | None = None
    scorer: Table
    credit: Table | None = None
    """For `misstep credit`, which checks it."""
    rl: Table | None = None
    """For `misstep rl`, likewise."""
    flywheel: Table | None = None
    """For `misstep flywheel`, as are the next three."""
    search: Table | None = None
    label: Table | None = None
    train: Table | None = None


KEYS = tuple(_RecipeFile.model_fields)
"""All that a recipe may hold, whichever command reads it."""


def read_recipe(path: Path, *, run_code: bool = False) -> LoadedScorer:
    site = BuildContext(str(path), path.parent, files=[path], run_code=run_code)
    table = read_toml(path, "recipe", version=FORMAT_VERSION, max_bytes=MAX_BYTES)
    written = validated(_RecipeFile, table, site)
    recipe = LoadedScorer.of(build_part(written.scorer, site.inside("scorer")), site.files)
    folder = path.parent / Path(written.scorer.get(FOLDER, ".")).expanduser()
    recipe = replace(recipe, table={**written.scorer, FOLDER: str(folder)})
    try:
        return recipe.with_settings(
            aggregate=written.aggregate, weights=written.weights, threshold=written.threshold
        )
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
