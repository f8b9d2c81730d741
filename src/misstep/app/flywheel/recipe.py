"""A flywheel's recipe: that of `misstep rl`, with a table for each of the other commands."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from misstep.core.errors import UsageError
from misstep.core.scorer import Meaning
from misstep.models.policies.language import Prompting
from misstep.scorers.config import BuildContext, Table, validated
from misstep.search.methods import likely_demand
from misstep.search.settings import Settings as SearchSettings
from misstep.training.labels.methods import METHODS, check_flags
from misstep.training.prm.config import Settings as TrainSettings
from misstep.training.rl.config import Plan, read_plan

MAY_CHANGE = (
    "flywheel.rounds",
    "rl.batch_size",
    "train.batch_tokens",
    "train.gradient_checkpointing",
)
"""What a resumed run may set anew: more rounds, and the cures for running out of memory."""
_STRICT = ConfigDict(extra="forbid", frozen=True, strict=True)
_FLAG = re.compile(r"(?<![\w-])(?:--([a-z][a-z-]*)|-(n)\b)")
_Count = Annotated[int, Field(ge=1, le=10**9)]


class Rounds(BaseModel):
    model_config = _STRICT

    rounds: Annotated[int, Field(ge=1, le=1_000)] = 2
    problems_per_round: _Count | None = None
    traces_per_problem: _Count = 4
    adversarial: bool = False


class _Scoring(BaseModel):
    model_config = _STRICT | {"extra": "ignore"}

    aggregate: str | None = None
    weights: list[float] | None = None
    threshold: float | None = None


class _Sampling(BaseModel):
    model_config = _STRICT

    separator: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: _Count | None = None


class Labelling(_Sampling):
    POLICY_KEYS: ClassVar = (*_Sampling.model_fields, "system")

    method: str = "rollouts"
    n: Annotated[int, Field(ge=1, le=4096)] | None = None
    labels: str | None = None
    seed: int | None = None
    faults: str | None = None
    max_steps: _Count | None = None
    min_ratio: float | None = None
    searches: Annotated[int, Field(ge=0)] | None = None
    contrast: bool = False
    threshold: float | None = None
    scorer: Any = None
    policy: Annotated[str, Field(min_length=1)] | None = None
    system: str | None = None

    @property
    def scorers(self) -> list[Any]:
        """`consensus` may have two."""
        given = [] if self.scorer is None else self.scorer
        return given if isinstance(given, list) else [given]

    @property
    def asks_a_policy(self) -> bool:
        """Without `policy`, that is the round's own."""
        is_second_source = self.method == "consensus" and len(self.scorers) < 2
        return bool(self.policy) or self.method in ("rollouts", "bisect") or is_second_source

    @property
    def gives_values(self) -> bool:
        """Whether a label says that the prefix can still succeed, not that the step is valid."""
        if self.method == "rollouts":
            return self.labels in (None, "soft", "hard")
        return self.method == "bisect" and self.labels == "soft"

    @property
    def prompting(self) -> Table:
        return self.model_dump(include=set(self.POLICY_KEYS), exclude_none=True)


def _keys_of(settings: Any, *without: str) -> dict[str, Any]:
    """A command's settings as optional keys, so that a new flag is a new key."""
    return {
        field.name: (field.type, None if field.default is MISSING else field.default)
        for field in fields(settings)
        if field.name not in without
    }


_Search = create_model(
    "_Search",
    __base__=_Sampling,
    max_step_tokens=(_Count | None, None),
    **_keys_of(SearchSettings),
)
_Train = create_model(
    "_Train", __config__=_STRICT, **_keys_of(TrainSettings, "outcome_column", "skip_bad_rows")
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FlywheelRecipe:
    rl: Plan
    flywheel: Rounds
    search: SearchSettings
    prompting: Table
    """How the policy samples in a search, apart from its system prompt."""
    label: Labelling
    train: TrainSettings
    scoring: Table
    """How every PRM's step scores are read."""

    @property
    def site(self) -> BuildContext:
        return _site(self.rl.path)

    @property
    def held_out_room(self) -> Table:
        """A search by steps has `max_tokens` for each, and must not win by length alone."""
        if not likely_demand(self.search, 1).steps:
            return {}
        how = Prompting(**self.prompting)
        step = min(how.max_step_tokens, how.max_tokens)
        whole = min(step * self.search.max_steps, Prompting().max_tokens)
        return {"max_step_tokens": step, "max_tokens": max(whole, how.max_tokens)}

    def deciding(self) -> Table:
        """All that decides the rounds, under the keys by which a refusal to resume calls it."""
        tables = {
            "flywheel": self.flywheel.model_dump(),
            "rl": self.rl.settings.model_dump(by_alias=True),
            "search": self.search.deciding() | self.prompting,
            "label": self.label.model_dump(),
            "train": asdict(self.train),
        }
        keys = {f"{name}.{key}": x for name, table in tables.items() for key, x in table.items()}
        return {
            **{key: value for key, value in keys.items() if key not in MAY_CHANGE},
            **self.scoring,
            "scorer": self.rl.written.get("scorer"),
            "credit": self.rl.method.table,
        }


def read_flywheel(path: Path) -> FlywheelRecipe:
    plan, site = read_plan(path), _site(path)
    rl, written = plan.settings, plan.written
    if rl.held_out is None:
        raise site.error("rl.held_out", "missing; every round is evaluated on these problems")
    if rl.goal is not None:
        raise site.error("rl.goal", "would let the held-out problems steer training; leave it out")

    flywheel = Rounds(**_given(Rounds, "flywheel", written, site))
    search: Table = {"method": "beam", "seed": rl.seed} | _given(_Search, "search", written, site)
    separator = "\n" if rl.split == "line" else "\n\n"
    prompting: Table = {"separator": separator, "max_tokens": rl.max_tokens}
    prompting |= {f.name: search.pop(f.name) for f in fields(Prompting) if f.name in search}
    with about("search", site):
        Prompting(**prompting)
        settings = SearchSettings.given(**search)
    if settings.method == "majority":
        raise site.error("search.method", "majority vote is the baseline; name one that scores")

    label = Labelling.model_validate({"seed": rl.seed} | _given(Labelling, "label", written, site))
    _check_labelling(label, site)
    inherited = {"base": rl.model, "seed": abs(rl.seed), "device": rl.device, "dtype": rl.dtype}
    inherited["meaning"] = Meaning.VALUE.value if label.gives_values else None
    train: Table = inherited | _given(_Train, "train", written, site)
    with about("train", site):
        training = TrainSettings(**train)
    return FlywheelRecipe(
        rl=plan,
        flywheel=flywheel,
        search=settings,
        prompting=prompting,
        label=label,
        train=training,
        scoring=validated(_Scoring, written, site).model_dump(),
    )


@contextmanager
def about(table: str, site: BuildContext) -> Iterator[None]:
    """A command's complaint about its flags, in the words of its table."""
    try:
        yield
    except UsageError as error:
        if str(error).startswith(f"{site.source}: "):
            raise

        def key(flag: re.Match[str]) -> str:
            name = flag[1] or flag[2]
            return flag[0] if name == "run-code" else name.replace("-", "_")

        raise site.error(table, _FLAG.sub(key, str(error))) from None


def _site(path: Path) -> BuildContext:
    return BuildContext(str(path), path.parent)


def _given(
    model: type[BaseModel], name: str, written: Mapping[str, Any], site: BuildContext
) -> Table:
    if not isinstance(table := written.get(name, {}), dict):
        raise site.error(name, f"must be a table, like [{name}]")
    return validated(model, table, site.inside(name)).model_dump(exclude_unset=True)


def _check_labelling(label: Labelling, site: BuildContext) -> None:
    usable = [name for name in METHODS if name != "given"]  # a search's traces have no labels
    if label.method not in usable:
        raise site.error("label.method", f"is one of {', '.join(usable)}, not {label.method!r}")
    if not all(isinstance(table, dict) for table in label.scorers):
        raise site.error("label.scorer", 'must be a table with a kind, like {kind = "checks"}')
    if len(label.scorers) > 1 and label.method != "consensus":
        raise site.error("label.scorer", 'several go with method = "consensus"')
    if not label.scorers and label.method == "consensus":
        raise site.error("label.scorer", "missing; consensus compares a scorer with rollouts")
    if label.prompting and not label.asks_a_policy:
        raise site.error(f"label.{min(label.prompting)}", "is for a policy, and none is asked")
    given = label.model_dump(exclude_defaults=True, exclude={"method", "seed", *label.prompting})
    with about("label", site):
        flags = ("-n" if key == "n" else f"--{key.replace('_', '-')}" for key in given)
        check_flags(label.method, flags)
