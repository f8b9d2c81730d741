"""The parts that a method can name, and one part as it is built from its options.

To add a reward, an advantage or a gate, write its function with `@Traits` and list it here.
"""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from misstep.core import UsageError, split_options
from misstep.credit import (
    advantages,
    default,
    gates,
    policy_advantages,
    policy_rewards,
    rewards,
    roles,
    task_rewards,
)
from misstep.credit.traits import Count, Number, Traits, checked_options, parameters_of, traits_of

Kinds = dict[str, Callable[..., Any]]

REWARDS: Kinds = {
    "outcome": rewards.outcome,
    "attempt": default.attempt,
    "aggregate": rewards.aggregate,
    "srl": task_rewards.srl,
    "rlcr": task_rewards.rlcr,
    "pcl": task_rewards.pcl,
    "stepwiser": task_rewards.stepwiser,
    "rm-r1": task_rewards.rm_r1,
    "confidence": policy_rewards.confidence,
    "r3": policy_rewards.r3,
    "vote": policy_advantages.vote,
    "random": rewards.random,
    "format": rewards.boxed_format,
    "wrong-label": rewards.wrong_label,
    "majority": rewards.majority,
    "standing-fault": default.standing_fault,
    "faults": rewards.faults,
    "scores": rewards.scores,
    "gains": rewards.gains,
    "first-error": rewards.first_error,
    "shaping": rewards.shaping,
    "step-cost": rewards.step_cost,
    "token-cost": rewards.token_cost,
    "novelty": rewards.novelty,
    "tool-calls": roles.tool_calls,
    "meta-reasoning": roles.meta_reasoning,
    "hindsight": policy_rewards.hindsight,
    "information-gain": policy_advantages.information_gain,
    "implicit": policy_rewards.implicit,
    "directive": policy_advantages.directive,
}
GATES: Kinds = {
    "variance": gates.variance,
    "accuracy": gates.accuracy,
    "rubric": gates.rubric,
    "rubric-group": gates.rubric_group,
}
ADVANTAGES: Kinds = {
    default.ADVANTAGE: default.outcome_first,
    "direct": default.direct,
    "grpo": advantages.grpo,
    "grpo-process": advantages.grpo_process,
    "local": advantages.local,
    "monte-carlo": advantages.monte_carlo,
    "td": advantages.td,
    "gae": advantages.gae,
    "leave-one-out": advantages.leave_one_out,
    "negative-only": advantages.negative_only,
    "weighted-reinforce": advantages.weighted_reinforce,
    "pure": advantages.pure,
    "prime": advantages.prime,
    "tree-grpo": advantages.tree_grpo,
    "toolpo": roles.toolpo,
    "rlvmr": roles.rlvmr,
    "hicra": roles.hicra,
    "l2t": policy_advantages.l2t,
    "openclaw": policy_advantages.openclaw,
}
USUAL_ADVANTAGE = {
    kind: traits.usual_advantage or "grpo"
    for kind, traits in zip(REWARDS, map(traits_of, REWARDS.values()), strict=True)
    if traits.usual_advantage or traits.per == "trace"
}
"""The rewards that can stand alone, so that each is also the name of a method."""


Spec: TypeAlias = str | Mapping[str, Any]
"""`KIND,key=value,...`, or a table with a `kind`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """A part's weight, and the updates during which it counts."""

    weight: Number = 1.0
    start: Count = 0
    stop: Count | None = None
    """The first update at which the part no longer counts."""
    anneal: Annotated[Count, Field(gt=0)] | None = None
    """The number of updates after `start` over which the weight falls to 0."""

    def weight_at(self, update: int) -> float:
        if update < self.start or (self.stop is not None and update >= self.stop):
            return 0.0
        left = 1.0 if self.anneal is None else max(1 - (update - self.start) / self.anneal, 0.0)
        return self.weight * left


_BY_UPDATE = ("start", "stop", "anneal")
_SCHEDULED = {"reward": tuple(parameters_of(Schedule)), "gate": ("start", "stop"), "method": ()}


@dataclass(frozen=True, slots=True)
class Part:
    """One reward, gate or advantage of a method."""

    kind: str
    function: Callable[..., Any]
    """With its options bound."""
    traits: Traits
    schedule: Schedule
    table: dict[str, Any]
    """What builds it again, with the defaults spelt out."""

    @property
    def asks_policy(self) -> bool:
        return self.traits.asks_policy or self.traits.asks_policy_with in self.table

    @property
    def needs_group_or_update(self) -> bool:
        """Whether it reads a problem's other responses, or the number of the update."""
        return self.traits.needs_group or not self.table.keys().isdisjoint(_BY_UPDATE)


def as_table(spec: Spec, role: str) -> dict[str, Any]:
    if isinstance(spec, Mapping):
        return dict(spec)
    if not isinstance(spec, str):
        raise UsageError(f"a {role} is a name or a table with a kind, not {reprlib.repr(spec)}")
    kind, options = split_options(spec, f"{role} ")
    if "kind" in options:
        raise UsageError(f"{role} {kind}: kind is not an option")
    return {"kind": kind, **options}


def build_part(spec: Spec, role: str, kinds: Kinds) -> Part:
    given = as_table(spec, role)
    kind = given.pop("kind", None)
    if not isinstance(kind, str) or kind not in kinds:
        problem = f"a {role} needs a kind" if kind is None else f"unknown {role} {kind!r}"
        raise UsageError(f"{problem}; use one of {', '.join(kinds)}")
    own = parameters_of(kinds[kind])
    timing = {key: parameters_of(Schedule)[key] for key in _SCHEDULED[role]}
    options = checked_options(own | timing, given, f"{role} {kind}")
    schedule = Schedule(**{key: options[key] for key in timing})
    if schedule.stop is not None and schedule.stop <= schedule.start:
        raise UsageError(f"{role} {kind}: stop must be after start")
    function = partial(kinds[kind], **{one.name: options[key] for key, one in own.items()})
    shown = {k: v for k, v in options.items() if v is not None and (k in own or k in given)}
    return Part(kind, function, traits_of(kinds[kind]), schedule, {"kind": kind, **shown})
