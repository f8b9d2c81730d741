"""From a scorer's table to a scorer that is ready to use.

Every way of naming a scorer ends in a `ScorerTree`: its checked config, with a tree for each scorer
inside it. `build` turns that into a `LoadedScorer`. A loaded scorer remembers its tree, from which
a worker process builds it again and `calibrate` writes a recipe.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BaseModel, BeforeValidator, GetPydanticSchema, ValidationInfo

from misstep.core import (
    Aggregation,
    BaseScorer,
    Cost,
    Example,
    ScoredTrace,
    Scorer,
    ScorerInfo,
    Trace,
    UsageError,
    VerdictCounts,
    adapted,
    checked_verdicts,
    choose_aggregation,
    choose_threshold,
    current_meter,
    scored_trace,
)
from misstep.data.runner import digest, small_digests, stored_key
from misstep.scorers.config import BuildContext, ScorerConfig, Table, validated
from misstep.scorers.kinds import KINDS, ScorerKind, config_class

MAX_NESTING = 32
FOLDER = "folder"
"""The key by which any scorer's table may say where its paths and modules are sought."""
OBJECT = "object"
"""The kind of a scorer that was given as a Python object. No spec or recipe can name it."""
_OBJECT_TRAITS = ScorerKind("")


@dataclass(frozen=True, slots=True)
class LoadedScorer:
    """A scorer that is ready to use, with its aggregate and its threshold.

    Pickling copies its description, and unpickling loads it again, so no model is ever copied.
    """

    scorer: BaseScorer
    aggregation: Aggregation
    threshold: float
    files: tuple[Path, ...] = ()
    """What the scorer was built from: a run must not overwrite these, nor resume if they change."""
    run_code: bool = False
    """Whether the scorer was allowed to run programs, which changes the checks' verdicts."""
    tree: "ScorerTree | None" = field(default=None, compare=False)
    """What it was built from, unless it was made by `of`."""
    in_training: VerdictCounts = field(default_factory=VerdictCounts, compare=False)
    """What became of the steps that a trainer sent, up to the first verdict."""
    digests: Mapping[str, str | None] | None = field(default=None, compare=False)
    """The hashes of `files` at loading, for a scorer that is kept between calls."""

    @classmethod
    def of(cls, scorer: Scorer, files: Sequence[Path] = ()) -> Self:
        """`scorer` with the aggregate and threshold that follow from its meaning and range."""
        own = adapted(scorer)
        return cls(own, choose_aggregation(own.info), choose_threshold(own.info), tuple(files))

    def with_settings(
        self,
        *,
        aggregate: str | None = None,
        weights: Sequence[float] | None = None,
        threshold: float | None = None,
    ) -> Self:
        """A copy with the settings that are given."""
        if aggregate is None and weights is None and threshold is None:
            return self
        aggregation = self.aggregation
        if weights is not None or aggregate not in (None, aggregation.name):
            aggregation = choose_aggregation(self.info, aggregate, weights)
        cut = self.threshold if threshold is None else choose_threshold(self.info, threshold)
        return replace(self, aggregation=aggregation, threshold=cut)

    def trace_of(self, example: Example) -> Trace:
        """The trace to score: with the reference or a cell of its row, if the scorer reads it."""
        trace = example.trace_for(reads_references=self.scorer.info.reads_references)
        return self.scorer.with_cells(trace, example.fields)

    def score(self, traces: Sequence[Trace]) -> list[ScoredTrace]:
        """Score one batch, and count its verdicts in the job's meter."""
        info = self.scorer.info
        verdicts = checked_verdicts(self.scorer, traces, info)
        settings = repeat(self.aggregation), repeat(self.threshold)
        scored = list(map(scored_trace, traces, verdicts, *settings))
        current_meter().verdicts.add(info.name, [step for one in scored for step in one.steps])
        return scored

    def why_no_scores(self, trace: Trace) -> str | None:
        """Why the scorer, or any inside it, cannot score `trace` at all; or None."""
        return self.scorer.why_no_scores(trace)

    def has_scores(self, trace: Trace) -> bool:
        return self.why_no_scores(trace) is None

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        return self.scorer.likely_cost(traces)

    def settings(self) -> dict[str, object]:
        """All of it that decides a run's rows, as the record for resuming stores it."""
        info = self.info
        return {
            "scorer": [info.name, str(info.meaning), str(info.range), *map(digest, self.files)],
            "aggregate": asdict(self.aggregation),
            "threshold": self.threshold,
            **({stored_key("run_code"): True} if self.run_code else {}),
        }

    @property
    def info(self) -> ScorerInfo:
        return self.scorer.info

    @property
    def takes_batches(self) -> bool:
        return self.scorer.takes_batches

    @property
    def may_refuse(self) -> bool:
        """Whether `why_no_scores` ever gives a reason."""
        return self.scorer.may_refuse

    @property
    def kind(self) -> str:
        return OBJECT if self.tree is None else self.tree.kind

    @property
    def table(self) -> Table | None:
        """The scorer as a recipe in the current folder would spell it, if one could."""
        return None if self.tree is None else self.tree.table

    @property
    def holds_objects(self) -> bool:
        """Whether any part was given as a Python object."""
        return any(one.kind == OBJECT for one in _walk(self))

    @property
    def is_stored(self) -> bool:
        """Whether any part looks its scores up, and so cannot score a trace that is new."""
        return any(traits_of(one).is_stored for one in _walk(self))

    @property
    def is_plain_program(self) -> bool:
        """Whether it keeps one core busy and holds no model, so copies may run side by side."""
        return (
            all(traits_of(one).is_plain_program for one in _walk(self))
            and all(map(_can_be_read_again, self.files))
            and not self._has_changed()
        )

    def _has_changed(self) -> bool:
        loaded = (one for one in _walk(self) if isinstance(one, LoadedScorer))
        return any(one.digests and one.digests != small_digests(one.files) for one in loaded)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.tree is None:
            kept = self.scorer, self.aggregation, self.threshold, self.files, self.run_code
            return LoadedScorer, kept
        if self._has_changed():
            raise UsageError(
                "cannot use workers: the scorer's files have changed since it was loaded; "
                "load it again"
            )
        return _built_again, (self.tree, self.aggregation, self.threshold, self.digests)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self  # or a copied config would load every model again

    def __repr__(self) -> str:
        return (
            f"<LoadedScorer {self.info.name} aggregate={self.aggregation.name} "
            f"threshold={self.threshold:g}>"
        )


@dataclass(frozen=True, slots=True)
class ScorerTree:
    """A scorer's checked config, with the place where it was written. Nothing is loaded yet."""

    config: ScorerConfig
    context: BuildContext
    written: Table | None = None
    """The table that `config` was read from, if a recipe could hold it."""
    recipe: Path | None = None
    """The file whose `[scorer]` this is."""
    recipe_settings: Mapping[str, Any] = field(default_factory=dict)
    """That file's `aggregate`, `weights` and `threshold`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The same three as the caller gave them, which win."""

    @classmethod
    def parse(cls, table: Mapping[str, Any], context: BuildContext) -> Self:
        """The tree of a table. Raises UsageError, with the key, for a mistake at any depth."""
        if sum("[" not in key for key in context.keys) > MAX_NESTING:
            raise UsageError(
                f"{context.source}: scorers nest deeper than the limit of {MAX_NESTING}"
            )
        kind = table.get("kind")
        if not isinstance(kind, str) or kind not in KINDS:
            problem = "missing" if kind is None else f"unknown kind {kind!r}"
            raise context.error("kind", f"{problem}; use one of {', '.join(sorted(KINDS))}")
        keys = dict(table)
        if FOLDER in keys:
            if not isinstance(folder := keys.pop(FOLDER), str):
                raise context.error(FOLDER, "must be a path")
            context = replace(context, folder=context.path(folder))
        config = validated(config_class(kind), keys, context)
        config.check(context)
        return cls(config, context, dict(table))

    def with_settings(self, **settings: Any) -> Self:
        """A copy whose loaded scorer will have these settings."""
        given = {name: value for name, value in settings.items() if value is not None}
        return replace(self, settings=given) if given else self

    @property
    def kind(self) -> str:
        return self.config.kind

    @property
    def nested(self) -> "list[ScorerSource]":
        """The scorers directly inside it."""
        return list(_sources_in(self.config))

    @property
    def run_code(self) -> bool:
        return self.context.run_code or any(one.run_code for one in self.nested)

    @property
    def table(self) -> Table | None:
        """It as a recipe in the current folder would spell it, if one could."""
        if self.written is None or any(one.table is None for one in self.nested):
            return None
        return {key: _as_written(value) for key, value in self.written.items()}


ScorerSource: TypeAlias = ScorerTree | LoadedScorer


def _parse_nested(given: Any, info: ValidationInfo) -> ScorerSource:
    if isinstance(given, ScorerSource):
        return given
    if not isinstance(given, dict):
        raise ValueError('must be a table with a kind, like {kind = "checks"}')
    context = info.context or BuildContext("the scorer", Path())
    return ScorerTree.parse(given, context.inside(info.field_name or "scorer"))


NestedScorer = Annotated[
    ScorerSource, GetPydanticSchema(lambda _, handler: handler(Any)), BeforeValidator(_parse_nested)
]
"""The type of a config's key that holds another scorer. Load it with `build_nested`."""


def build(source: ScorerSource) -> LoadedScorer:
    """The scorer that a tree describes, with its models loaded and its files read."""
    if isinstance(source, LoadedScorer):
        return source
    context = replace(source.context, files=[source.recipe] if source.recipe else [])
    built = source.config.build(context)
    loaded = built if isinstance(built, LoadedScorer) else LoadedScorer.of(built)
    run_code = loaded.run_code or source.run_code
    loaded = replace(
        loaded, files=tuple(context.files), run_code=run_code, tree=source, digests=None
    )
    try:
        loaded = loaded.with_settings(**source.recipe_settings)
    except UsageError as error:
        raise UsageError(f"{source.recipe}: {error}") from None
    return loaded.with_settings(**source.settings)


def build_nested(source: ScorerSource, context: BuildContext) -> LoadedScorer:
    """`build` for a scorer inside another, whose `context` gains its files."""
    loaded = build(source)
    context.files.extend(loaded.files)
    return loaded


def traits_of(source: ScorerSource) -> ScorerKind:
    """The traits of its outermost kind."""
    return KINDS.get(source.kind, _OBJECT_TRAITS)


def _built_again(
    tree: ScorerTree,
    aggregation: Aggregation,
    threshold: float,
    digests: Mapping[str, str | None] | None,
) -> LoadedScorer:
    loaded = replace(build(tree), aggregation=aggregation, threshold=threshold, digests=digests)
    if loaded._has_changed():
        raise UsageError("the scorer's files have changed since it was copied; load it again")
    return loaded


def _walk(source: ScorerSource) -> Iterator[ScorerSource]:
    yield source
    tree = source.tree if isinstance(source, LoadedScorer) else source
    for one in () if tree is None else tree.nested:
        yield from _walk(one)


def _sources_in(config: BaseModel) -> Iterator[ScorerSource]:
    for value in vars(config).values():
        if isinstance(value, ScorerSource):
            yield value
        elif type(value) is list:
            for item in value:
                if isinstance(item, BaseModel):
                    yield from _sources_in(item)


def _as_written(value: Any) -> Any:
    if isinstance(value, ScorerSource):
        return value.table
    if isinstance(value, dict):
        return {key: _as_written(item) for key, item in value.items()}
    return list(map(_as_written, value)) if isinstance(value, list) else value


def _can_be_read_again(file: Path) -> bool:
    """By another process, which has neither this one's pipes nor its standard input."""
    return file.is_file() and not str(file).startswith(("/dev/fd/", "/dev/stdin", "/proc/"))
