"""The settings that choose a method of credit, and the config of the `credit` job."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Union

from misstep.core import (
    Config,
    CostOptions,
    JobConfig,
    Limit,
    Listener,
    Option,
    UsageError,
    setting,
)
from misstep.data import OutcomeColumn, Resume, RowsOutput, Scored

if TYPE_CHECKING:
    from misstep.credit.job import CreditJob
    from misstep.credit.method import Method
    from misstep.credit.parts import Spec
    from misstep.scorers import Recipe

MethodSpec: TypeAlias = Union["Method", str, os.PathLike[str], Mapping[str, Any]]
"""A name with its options, a recipe file, a `[credit]` table, or a `Method`."""
_POLICY = "The policy"
_TABLE_KEYS = ("rewards", "gates", "advantage")


class CreditOptions(Config):
    """How scores become advantages. From Python, `method` may also be a `Method` or a table."""

    method: Annotated[
        Any,
        Option(
            "How scores become advantages: outcome-first (the default), direct, grpo, pure, gae "
            "and more, with options after commas; or RECIPE.toml. An unknown name lists them all.",
            "NAME",
        ),
    ] = None
    reward: Annotated[
        tuple[Any, ...],
        Option(
            "A reward in place of the method's own, such as outcome or faults,weight=2. "
            "Several are added up.",
            "KIND",
        ),
    ] = ()
    gate: Annotated[
        tuple[Any, ...],
        Option(
            "Give no credit to the traces that this gate drops: variance, accuracy, rubric or "
            "rubric-group. Several apply in order.",
            "KIND",
        ),
    ] = ()
    outcome_column: OutcomeColumn = None

    def load_method(self) -> "Method":
        return load_method(self.method, self.reward, self.gate)


class CreditConfig(JobConfig, CreditOptions, CostOptions):
    scored: Scored
    output: RowsOutput = None
    update: Annotated[
        int, Option("The number of the update, for a method's start, stop and anneal options.", "N")
    ] = 0
    policy: Annotated[
        Any,
        Option(
            "The folder or hub id of the model that wrote the traces, for hindsight, l2t, "
            "confidence, r3, openclaw and implicit; for direct, hicra and toolpo, its tokenizer.",
            "MODEL",
            _POLICY,
        ),
    ] = None
    system: Annotated[
        str | None, Option("The policy's system prompt, for rows that have none.", "TEXT", _POLICY)
    ] = None
    limit: Limit = None
    resume: Resume = False

    def check(self) -> None:
        super().check()
        if self.update < 0:
            raise UsageError(f"{setting('update')} counts from 0, so it cannot be {self.update}")

    def build(self, listener: Listener) -> "CreditJob":
        from misstep.credit.job import CreditJob

        return CreditJob(self, listener)


def recipe_path(method: MethodSpec | None) -> Path | None:
    """The recipe file that `method` names, if it names one."""
    name = os.fspath(method) if isinstance(method, str | os.PathLike) else ""
    return Path(name).expanduser() if name.lower().endswith(".toml") else None


def load_method(
    method: MethodSpec | None,
    rewards: Sequence["Spec"] = (),
    gates: Sequence["Spec"] = (),
) -> "Method":
    """The method that is named, or the default. Any `rewards` and `gates` replace its own."""
    from misstep.credit.method import Method

    if (path := recipe_path(method)) is not None:
        from misstep.scorers import Recipe

        recipe = Recipe.read(path)
        own, names_advantage = method_in(recipe), "advantage" in recipe.table("credit")
    elif method is None or isinstance(method, str | os.PathLike):
        name = None if method is None else os.fspath(method)
        return Method(name, rewards=rewards or None, gates=gates)
    elif isinstance(method, Method):
        own, names_advantage = method, True
    elif isinstance(method, Mapping) and method.keys() <= set(_TABLE_KEYS):
        own, names_advantage = Method(**method), "advantage" in method
    else:
        raise UsageError(
            "a method is a name, a recipe file, a Method, or a table of advantage, rewards and "
            f"gates, not {method!r}"
        )
    if not (rewards or gates):
        return own
    table = own.table
    advantage = table["advantage"] if names_advantage or not rewards else None
    return Method(advantage, rewards=rewards or table["rewards"], gates=gates or table["gates"])


def method_in(recipe: "Recipe") -> "Method":
    """The method of a recipe's `[credit]` table."""
    from misstep.credit.method import Method

    if not isinstance(table := recipe.written.get("credit"), dict):
        raise recipe.context.error("credit", "missing; add a [credit] table")
    if stray := table.keys() - set(_TABLE_KEYS):
        keys = ", ".join(_TABLE_KEYS)
        raise recipe.context.error(f"credit.{min(stray)}", f"unknown key; the keys here are {keys}")
    try:
        return Method(**table)
    except UsageError as error:
        raise recipe.context.error("credit", str(error)) from None
