"""The config of the `rl` job, and the `[rl]` table of its recipe."""

import json
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from misstep.core import (
    CostOptions,
    JobConfig,
    Listener,
    Option,
    Spelling,
    current_spelling,
    spelling,
)
from misstep.data import output_option
from misstep.scorers import RunCode

if TYPE_CHECKING:
    from misstep.training.rl.job import RLJob

MAY_CHANGE = frozenset(
    {"updates", "goal", "eval_every", "save_every", "all_samples", "batch_size", "device"}
)
"""The keys that a resumed run may set anew."""
_NOT_IN_RECIPES = ("output", "resume", "limit", "run_code", "dry_run", "budget")

_Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]
_Size = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
_Positive = Annotated[_Size, Field(gt=0)]
_Share = Annotated[_Size, Field(le=1)]
_Name = Annotated[str, Field(min_length=1)]


class RecipeConfig(JobConfig, CostOptions):
    """The settings of a job that runs a recipe into a folder."""

    recipe: Annotated[
        Path, Option("The recipe, which has an [rl] table.", "RECIPE.toml", positional=True)
    ]
    output: Annotated[
        Path | None, output_option("DIR", "The run's folder. By default RECIPE-run.")
    ] = None
    resume: Annotated[
        bool, Option("Go on from where the folder's run stopped, or start if there is none.")
    ] = False
    run_code: RunCode = False

    @property
    def folder(self) -> Path:
        return self.output or Path(f"{self.recipe.stem}-run")

    def outputs(self) -> list[Path]:
        return [self.folder]


class RLConfig(RecipeConfig):
    """The settings of the `rl` job."""

    def build(self, listener: Listener) -> "RLJob":
        from misstep.training.rl.job import build_job

        return build_job(self, listener)


def spelt_as_keys(prefix: str = "") -> AbstractContextManager[None]:
    """Within it, messages name a setting as a recipe's key, unless no recipe can hold it."""
    return spelling(partial(_as_key, prefix, current_spelling()))


def _as_key(prefix: str, otherwise: Spelling, name: str, value: object) -> str:
    if name in _NOT_IN_RECIPES:
        return otherwise(name, value)
    if value is None:
        return prefix + name
    return f"{prefix}{name} = {json.dumps(value, ensure_ascii=False, default=str)}"


def _default_system() -> str:
    from misstep.models.policies import SYSTEM

    return SYSTEM


class RLTable(BaseModel):
    """A recipe's `[rl]` table. The fields are stored in this order."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    model: _Name
    """The model to start from: a folder or a hub id."""
    problems: _Name
    """A file of up to 1,000,000 problems, which are shuffled anew for each pass."""
    held_out: _Name | None = None
    """A file of problems with answers. Each evaluation gives each of them one greedy completion."""
    problem_column: str | None = None
    """The column with the problem in both files, if it has no usual name."""
    answer_column: str | None = None
    """The column with the reference answer in both files, if it has no usual name."""
    encoding: str | None = None
    """The encoding of both files. UTF-8, UTF-16 and Windows-1252 are found without it."""
    system: str = Field(default_factory=_default_system)
    """The system prompt for rows that have none, or `""` for none. The default asks for steps and
    a boxed answer."""
    split: str = "auto"
    """The rule that splits a completion into steps."""

    algorithm: Literal["grpo", "reinforce", "ppo"] = "grpo"
    """`grpo`, `reinforce` or `ppo`."""
    updates: _Count = 100
    """How many times to sample a batch and learn from it."""
    goal: _Share | None = None
    """Stop at this held-out accuracy, from 0 to 1."""
    problems_per_update: Annotated[_Count, Field(le=10_000)] = 8
    """The problems in an update, at most 10,000."""
    group_size: Annotated[_Count, Field(le=10_000)] = 8
    """The rollouts of each problem, at most 10,000. An update may have 100,000 in all."""
    branches: _Count | None = None
    """Sample trees, with this many new branches in each round."""
    branch_rounds: _Count | None = None
    """The rounds of branching (1)."""
    max_tokens: _Count = 512
    """The longest completion. One that is cut off there counts as wrong."""
    temperature: Annotated[_Size, Field(ge=0.01, le=100)] = 1.0
    """From 0.01 to 100, for sampling and for the loss alike. There is no top-p or top-k."""

    learning_rate: Annotated[_Positive, Field(le=1)] = 1e-6
    """Adam's learning rate, which is constant and at most 1."""
    epochs: _Count = 1
    """Gradient steps on each update's rollouts. Not for REINFORCE."""
    clip: _Positive = 0.2
    """The ε of the clipped loss, which matters from the second epoch. Not for REINFORCE."""
    kl: _Size = 0.04
    """The weight of the KL penalty. With 0, no copy of the starting model is kept."""
    gamma: _Share = 1.0
    """For PPO: the discount for each token."""
    lambda_: _Share = Field(0.95, alias="lambda")
    """For PPO: the λ of GAE, for each token."""
    value_weight: _Size = 0.5
    """For PPO: the weight of the value loss."""

    eval_every: _Count = 10
    """Updates between held-out evaluations and saved samples. The last update has them too."""
    save_every: _Count = 10
    """Updates between checkpoints. One is also written at the end."""
    all_samples: bool = False
    """Keep every rollout in `samples.jsonl`, as `misstep watch` needs."""
    batch_size: _Count = 8
    """Rollouts in one training pass, whose gradients are accumulated. Sampling takes 8 times as
    many."""
    seed: Annotated[int, Field(strict=True)] = 0
    """Decides the order of the problems and the sampling."""
    device: str = "auto"
    """`cuda`, `mps` or `cpu`. `auto` takes the fastest."""
    dtype: Literal["auto", "float32", "fp32", "bfloat16", "bf16"] = "auto"
    """`float32` or `bfloat16` (also `fp32`, `bf16`) for the passes. Weights stay in fp32."""

    @property
    def sampled_at_once(self) -> int:
        """Rollouts in one sampling pass, which keeps no activations and so has room for more."""
        return 8 * self.batch_size

    @property
    def leaves(self) -> int:
        """The rollouts that grow from each chain, itself included."""
        return 1 + (self.branches or 0) * (self.branch_rounds or 1)

    def stored(self) -> dict[str, Any]:
        """The table as a run's record has it. Earlier records lack `encoding`."""
        return self.model_dump(by_alias=True, exclude=None if self.encoding else {"encoding"})
