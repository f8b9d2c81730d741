"""The recipe of a run: its `[rl]` table, beside the scorer and the credit method."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from misstep.core.errors import UsageError
from misstep.core.text.splitting import check_rule
from misstep.credit import Method
from misstep.credit.job import load_method
from misstep.models.policies.language import SYSTEM
from misstep.scorers.config import BuildContext, read_toml, validated
from misstep.scorers.loaded import FORMAT_VERSION, KEYS, MAX_BYTES

_Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]
_Size = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
_Positive = Annotated[_Size, Field(gt=0)]
_Share = Annotated[_Size, Field(le=1)]
_Name = Annotated[str, Field(min_length=1)]

MAY_CHANGE = frozenset(
    {"updates", "goal", "eval_every", "save_every", "all_samples", "batch_size", "device"}
)
"""What a resumed run may set anew."""
_MAX_ROLLOUTS = 100_000
_CRITIC_ONLY = ("gamma", "lambda_", "value_weight")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: _Name
    problems: _Name
    held_out: _Name | None = None
    problem_column: str | None = None
    answer_column: str | None = None
    system: str = SYSTEM
    split: str = "auto"

    algorithm: Literal["grpo", "reinforce", "ppo"] = "grpo"
    updates: _Count = 100
    goal: _Share | None = None
    problems_per_update: Annotated[_Count, Field(le=10_000)] = 8
    group_size: Annotated[_Count, Field(le=10_000)] = 8
    branches: _Count | None = None
    branch_rounds: _Count | None = None
    max_tokens: _Count = 512
    temperature: Annotated[_Size, Field(ge=0.01, le=100)] = 1.0

    learning_rate: Annotated[_Positive, Field(le=1)] = 1e-6
    epochs: _Count = 1
    clip: _Positive = 0.2
    kl: _Size = 0.04
    gamma: _Share = 1.0
    lambda_: _Share = Field(0.95, alias="lambda")
    value_weight: _Size = 0.5

    eval_every: _Count = 10
    save_every: _Count = 10
    all_samples: bool = False
    batch_size: _Count = 8
    seed: Annotated[int, Field(strict=True)] = 0
    device: str = "auto"
    dtype: Literal["auto", "float32", "fp32", "bfloat16", "bf16"] = "auto"

    @property
    def sampled_at_once(self) -> int:
        """Sampling keeps no activations, so it can take more rows than training."""
        return 8 * self.batch_size

    @property
    def leaves(self) -> int:
        """The rollouts that grow from each chain, itself included."""
        return 1 + (self.branches or 0) * (self.branch_rounds or 1)


@dataclass(frozen=True, slots=True)
class Plan:
    path: Path
    settings: Settings
    method: Method
    written: dict[str, Any]
    """The recipe's tables as they were read."""

    def file(self, name: str) -> Path:
        return self.path.parent / Path(name).expanduser()

    def resuming(self, record: Path) -> "Plan":
        """With the method in a run's `record`, if the recipe leaves that to the default.

        A run goes on as it began, whatever the default has become since.
        """
        if not self.written.get("credit", {}).keys().isdisjoint({"advantage", "rewards"}):
            return self
        # The run's folder says what is wrong with a record that cannot be read.
        with suppress(OSError, ValueError, TypeError, KeyError, UsageError):
            made = json.loads(record.read_bytes())["settings"]["credit"]
            gates = self.method.table["gates"]
            method = Method(made["advantage"], rewards=made["rewards"], gates=gates)
            if method.table == Method("direct", gates=gates).table:  # the default of 0.1
                return replace(self, method=method)
        return self


def read_plan(path: Path) -> Plan:
    written = read_toml(path, "recipe", version=FORMAT_VERSION, max_bytes=MAX_BYTES)
    site = BuildContext(str(path), path.parent)
    _refuse_strays(written, KEYS, site)
    if not isinstance(written.get("rl"), dict):
        raise UsageError(f"{path}: rl: missing; add an [rl] table with a model and problems")
    site = site.inside("rl")
    keys = [field.alias or name for name, field in Settings.model_fields.items()]
    _refuse_strays(written["rl"], keys, site)
    settings = validated(Settings, written["rl"], site)
    try:
        check_rule(settings.split, 0)
    except UsageError as error:
        raise site.error("split", str(error)) from None
    method = load_method(str(path)) if "credit" in written else Method()
    _check_agreement(settings, written, site)
    return Plan(path, settings, method, written)


def _refuse_strays(table: dict[str, Any], known: Sequence[str], site: BuildContext) -> None:
    if stray := table.keys() - set(known):
        raise site.error(min(stray), f"unknown key; the keys here are {', '.join(known)}")


def _check_agreement(settings: Settings, written: dict[str, Any], site: BuildContext) -> None:
    """A setting that would do nothing is a mistake, and a long run should not hide it."""
    given, algorithm = settings.model_fields_set, settings.algorithm
    if settings.goal is not None and settings.held_out is None:
        raise site.error("goal", "is an accuracy on held-out problems, so it needs held_out")
    if settings.branch_rounds is not None and settings.branches is None:
        raise site.error("branch_rounds", "goes with branches")
    if settings.problems_per_update * settings.group_size > _MAX_ROLLOUTS:
        raise site.error("group_size", f"an update may have at most {_MAX_ROLLOUTS:,} rollouts")
    if settings.group_size % settings.leaves:
        raise site.error(
            "group_size",
            f"must be a multiple of {settings.leaves}, the leaves of a tree: "
            "1 + branches × branch_rounds",
        )
    if algorithm != "ppo" and (idle := [key for key in _CRITIC_ONLY if key in given]):
        raise site.error(idle[0].rstrip("_"), 'goes with algorithm = "ppo"')
    if algorithm == "reinforce" and (settings.epochs > 1 or "clip" in given):
        key = "clip" if "clip" in given else "epochs"
        raise site.error(key, "REINFORCE takes one unclipped step on each batch; use grpo or ppo")
    if algorithm == "ppo" and "advantage" in written.get("credit", {}):
        raise UsageError(
            f"{site.source}: credit.advantage: with ppo the value head gives the advantages; "
            "name only rewards and gates"
        )
