"""A flywheel's recipe, and the policy, scorer and labelling method that it gives each round."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from misstep.app.flywheel.config import (
    MAY_CHANGE,
    FlywheelTable,
    LabelTable,
    SearchTable,
    TrainTable,
    sampling_of,
)
from misstep.app.flywheel.round_data import DataFiles, FlywheelFolder, ProblemSplit, WithAnswers
from misstep.core import (
    Config,
    InputError,
    Meaning,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    refuse_references,
    setting,
    settings_of,
    split_options,
)
from misstep.models import Checkpoint, locate
from misstep.models.live import ChatTokenizer, causal_checkpoint
from misstep.models.policies import OpenPolicy, Prompting, open_named
from misstep.scorers import BuildContext, LoadedScorer, Recipe, ScorerTree, Table, build
from misstep.search import Searcher, SearchOptions, likely_demand
from misstep.training.labels import Labeller
from misstep.training.rl import RLRecipe, spelt_as_keys

_Table = TypeVar("_Table", bound=Config)
_MAX_AT_ONCE = 65_536
# fmt: off
_STORED_LABEL_ORDER = (
    "separator", "temperature", "top_p", "max_tokens", "method", "n", "labels", "seed", "faults",
    "max_steps", "min_ratio", "searches", "contrast", "threshold", "scorer", "policy", "system",
)
# fmt: on


@dataclass(frozen=True, slots=True, kw_only=True)
class FlywheelRecipe:
    """A recipe with all its tables checked, and with the defaults that `[rl]` gives the others."""

    rl: RLRecipe
    flywheel: FlywheelTable
    search: SearchTable
    sampling: Table
    """How the policy samples in a search, apart from its system prompt."""
    label: LabelTable
    train: TrainTable
    scoring: Table
    """The aggregate, weights and threshold of every PRM."""

    @classmethod
    def read(cls, path: Path) -> Self:
        recipe = RLRecipe.read(path)
        source, rl, error = recipe.source, recipe.table, recipe.source.context.error
        if rl.held_out is None:
            raise error("rl.held_out", "missing; every round is evaluated on these problems")
        if rl.goal is not None:
            raise error("rl.goal", "would let the held-out problems steer training; leave it out")
        flywheel = _table(source, "flywheel", FlywheelTable)

        search = _table(source, "search", SearchTable, seed=rl.seed)
        separator = "\n" if rl.split == "line" else "\n\n"
        sampling: Table = {"separator": separator, "max_tokens": rl.max_tokens}
        sampling |= sampling_of(search)
        with _about(source, "search"):
            Prompting(**sampling)
        if search.method == "majority":
            raise error("search.method", "majority vote is the baseline; name one that scores")

        label = _table(source, "label", LabelTable, seed=rl.seed)
        _check_labelling(label, source.context.inside("label"))
        inherited = {"base": rl.model, "seed": abs(rl.seed), "device": rl.device, "dtype": rl.dtype}
        meaning = Meaning.VALUE.value if label.gives_values else None
        return cls(
            rl=recipe,
            flywheel=flywheel,
            search=search,
            sampling=sampling,
            label=label,
            train=_table(source, "train", TrainTable, **inherited, meaning=meaning),
            scoring=source.scoring(),
        )

    @property
    def held_out_room(self) -> Table:
        """The token limits that give a whole solution as much room as a search by steps has."""
        if not likely_demand(self.search, 1).steps:
            return {}
        how = Prompting(**self.sampling)
        step = min(how.max_step_tokens, how.max_tokens)
        whole = min(step * self.search.max_steps, Prompting().max_tokens)
        return {"max_step_tokens": step, "max_tokens": max(whole, how.max_tokens)}

    def fingerprint(self) -> Table:
        """All that decides the rounds, under the keys that `flywheel.json` has."""
        source = self.rl.source
        label = {name: getattr(self.label, name) for name in settings_of(LabelTable)}
        as_written = {name: source.table("label").get(name) for name in ("faults", "scorer")}
        tables = {
            "flywheel": self.flywheel.model_dump(),
            "rl": self.rl.table.stored(),
            "search": self.search.fingerprint() | self.sampling,
            "label": dict.fromkeys(_STORED_LABEL_ORDER) | label | as_written,
            "train": self.train.stored(),
        }
        keys = {f"{name}.{key}": x for name, table in tables.items() for key, x in table.items()}
        return {
            **{key: value for key, value in keys.items() if key not in MAY_CHANGE},
            **self.scoring,
            "scorer": source.written.get("scorer"),
            "credit": self.rl.method.table,
        }


def _table(source: Recipe, name: str, kind: type[_Table], **defaults: Any) -> _Table:
    table = source.table(name)
    with _about(source, name):
        return kind(**defaults | table)


@contextmanager
def _about(source: Recipe, table: str) -> Iterator[None]:
    """Report a wrong setting as a key of this table."""
    try:
        with spelt_as_keys():
            yield
    except UsageError as error:
        if str(error).startswith(f"{source.path}: "):
            raise
        raise source.context.error(table, str(error)) from None


def _check_labelling(label: LabelTable, context: BuildContext) -> None:
    if not all(isinstance(table, dict) for table in label.scorer):
        raise context.error("scorer", 'must be a table with a kind, like {kind = "checks"}')
    if len(label.scorer) > 1 and label.method != "consensus":
        raise context.error("scorer", 'several go with method = "consensus"')
    if not label.scorer and label.method == "consensus":
        raise context.error("scorer", "missing; consensus compares a scorer with rollouts")
    if not (label.policy is None or (isinstance(label.policy, str) and label.policy)):
        raise context.error("policy", "must name a model, or be py:MODULE:NAME")
    if (sampling := sampling_of(label)) and not label.asks_a_policy:
        raise context.error(min(sampling), "is for a policy, and none is asked")


@dataclass(frozen=True, slots=True)
class _Untrained:
    """A scorer with the meaning and range of the PRMs to come, on which settings can be tried."""

    info: ScorerInfo

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        raise AssertionError("an untrained PRM is never asked")


@dataclass(frozen=True)
class RoundModels:
    """The models as they stand after each round.

    Round 0 has the starting model, and the recipe's `[scorer]` if there is one.
    """

    recipe: FlywheelRecipe
    problems: ProblemSplit
    folder: FlywheelFolder
    run_code: bool = False

    @cached_property
    def first_scorer(self) -> LoadedScorer | None:
        if "scorer" not in (source := self.recipe.rl.source).written:
            return None
        scorer = source.load_scorer(run_code=self.run_code)
        refuse_references(scorer.scorer, "a search")
        return scorer

    @property
    def validation(self) -> DataFiles:
        """The data that decides what a round keeps: the held-out, if there is none to spare."""
        return self.folder.validation if self.problems.validation else self.folder.held_out

    def scorer(self, number: int) -> LoadedScorer | None:
        if number == 0:
            return self.first_scorer
        train, context = self.recipe.train, BuildContext(f"round {number}", self.folder.path)
        path = self._inside(self.folder.prm(number))
        table = {"kind": "prm", "path": path, "device": train.device, "dtype": train.dtype}
        return build(ScorerTree.parse(table, context)).with_settings(**self.recipe.scoring)

    def policy(self, which: int | Path, **sampling: Any) -> OpenPolicy:
        """The policy of a round, or the model in a folder of the run."""
        rl = self.recipe.rl.table
        name, beside = rl.model, self.recipe.rl.folder
        if which:
            path = which if isinstance(which, Path) else self.folder.policy(which)
            name, beside = self._inside(path), self.folder.path
        size = min(rl.sampled_at_once, _MAX_AT_ONCE)
        options = {"device": rl.device, "dtype": rl.dtype, "batch_size": size}
        return open_named(name, options, self._sampling | sampling, folder=beside)

    def searcher(self, number: int, seed: int) -> Searcher:
        """The search with a round's models. With no scorer yet, it is majority vote."""
        scorer = self.scorer(number)
        method = "majority" if scorer is None else self.recipe.search.method
        options = self.recipe.search.model_copy(update={"seed": seed, "method": method})
        return Searcher(policy=self.policy(number), scorer=scorer, options=options)

    def held_out_searcher(self, number: int, scorer: LoadedScorer | None) -> Searcher:
        policy = self.policy(number, **self.recipe.held_out_room)
        return Searcher(policy=policy, scorer=scorer, options=self.recipe.search, vs_majority=True)

    def held_out_sampler(self) -> Searcher:
        policy = self.policy(0, **self.recipe.held_out_room)
        options = self.recipe.search.model_copy(update={"method": "majority"})
        return Searcher(policy=policy, scorer=None, options=options)

    def greedy_searcher(self, which: int | Path) -> Searcher:
        policy = self.policy(which, **self.recipe.held_out_room, temperature=0.0)
        options = SearchOptions(method="majority", n=1, max_steps=self.recipe.search.max_steps)
        return Searcher(policy=policy, scorer=None, options=options)

    def labeller(self, number: int, seed: int) -> Labeller:
        """The labelling method, which rolls out with the round's policy unless it names one."""
        label, policy = self.recipe.label, None
        if label.policy:
            name, options = split_options(label.policy, "policy ")
            sampling = self._sampling | sampling_of(label)
            policy = open_named(name, options, sampling, folder=self.recipe.rl.folder)
        elif label.asks_a_policy:
            policy = self.policy(number, **sampling_of(label))
        scorers = tuple(map(self._labelling_scorer, label.scorer))
        changes = {"seed": seed, "scorer": scorers, "run_code": self.run_code}
        method = label.model_copy(update=changes).build_method(policy)
        return Labeller(label.method, WithAnswers(method))

    def check(self) -> list[Path]:
        """Refuse now what a later stage would, and return the files that the scorers read."""
        recipe, source = self.recipe, self.recipe.rl.source
        with _about(source, "rl"):
            self._check_policy()
        with _about(source, "scorer"):
            first = self.first_scorer
        with _about(source, "label"):
            method = self.labeller(0, 0).method
        with _about(source, "train"):
            prm = self._untrained_prm()
        if method.soft and recipe.train.objective == "hard":
            why = 'cannot learn soft labels; set label.labels = "hard"'
            raise source.context.error("train.objective", why)
        try:
            with spelt_as_keys():
                prm = prm.with_settings(**recipe.scoring)
        except UsageError as error:
            raise UsageError(f"{source.path}: {error}") from None
        with _about(source, "search"):
            for scorer in first, prm:
                Searcher(policy=self.policy(0), scorer=scorer, options=recipe.search)
        files = (*(first.files if first else ()), *method.files)
        return [file for file in files if file != source.path]

    def _check_policy(self) -> None:
        from misstep.models import choose_device, choose_dtype

        rl, problems = self.recipe.rl.table, self.problems
        choose_dtype(choose_device(rl.device), rl.dtype)
        checkpoint = causal_checkpoint(rl.model, self.recipe.rl.folder)
        tokenizer = ChatTokenizer(checkpoint, rl.system)
        for example in (*problems.training, *problems.validation, *problems.held_out):
            length = len(tokenizer.prompt_ids(example.trace))
            if length + rl.max_tokens > checkpoint.context:
                raise InputError(
                    f"problem {example.trace.id}: its {length:,} tokens and rl.max_tokens = "
                    f"{rl.max_tokens:,} do not fit in the model's {checkpoint.context:,}"
                )

    def _untrained_prm(self) -> LoadedScorer:
        from misstep.models import choose_device, choose_dtype
        from misstep.training.prm import declaration_for

        train = self.recipe.train
        choose_dtype(choose_device(train.device), train.dtype)
        base = Checkpoint(locate(train.base, self.recipe.rl.folder), train.base)
        if (train.freeze_layers or 0) > (depth := base.config.get_text_config().num_hidden_layers):
            raise UsageError(f"{setting('freeze_layers')} can be at most {depth} for this base")
        if train.objective == "auto":  # on step labels it is hard or soft, which declare the same
            train = train.model_copy(update={"objective": "soft"})
        declared = declaration_for(base, train)
        info = ScorerInfo("prm", meaning=declared.meaning, range=declared.range)
        return LoadedScorer.of(_Untrained(info))

    def _labelling_scorer(self, table: Table) -> LoadedScorer:
        path, keys = self.recipe.rl.source.path, ("label", "scorer")
        context = BuildContext(str(path), path.parent, keys, run_code=self.run_code)
        return build(ScorerTree.parse(table, context))

    @property
    def _sampling(self) -> Table:
        return {**self.recipe.sampling, "system": self.problems.system}

    def _inside(self, path: Path) -> str:
        """A path relative to the run's folder. Rows record it, and it stays true if that moves."""
        return path.relative_to(self.folder.path).as_posix()
