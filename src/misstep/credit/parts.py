"""One part of a method: a kind, its options, and the updates during which it counts."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from misstep.core.errors import UsageError
from misstep.core.text.options import split_options
from misstep.credit import (
    advantages,
    default,
    default as direct,
    gates,
    policy_advantages,
    policy_rewards,
    rewards,
    roles,
    task_rewards,
)
from misstep.credit.traits import Count, Number, checked_options, parameters_of

# The parts that a method can name.


Kinds = dict[str, Callable[..., Any]]

TRACE_REWARDS: Kinds = {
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
}
STEP_REWARDS: Kinds = {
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
}
TOKEN_REWARDS: Kinds = {
    "implicit": policy_rewards.implicit,
    "directive": policy_advantages.directive,
}
REWARDS = TRACE_REWARDS | STEP_REWARDS | TOKEN_REWARDS
GATES: Kinds = {
    "variance": gates.variance,
    "accuracy": gates.accuracy,
    "rubric": gates.rubric,
    "rubric-group": gates.rubric_group,
}
ADVANTAGES: Kinds = {
    default.ADVANTAGE: default.outcome_first,
    "direct": direct.direct,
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
USUAL_REWARDS = dict.fromkeys(ADVANTAGES, ("outcome",)) | {
    default.ADVANTAGE: default.REWARDS,
    "direct": ("outcome", "faults"),
    "grpo-process": ("scores",),
    "local": ("scores",),
    "pure": ("outcome", "scores,signed=true"),
    "prime": ("outcome", "scores"),
    "toolpo": ("outcome", "tool-calls"),
    "rlvmr": ("outcome", "meta-reasoning"),
    "l2t": ("outcome", "information-gain"),
    "openclaw": ("vote", "directive"),
}
USUAL_ADVANTAGE = dict.fromkeys(TRACE_REWARDS, "grpo") | dict.fromkeys(
    ("first-error", "hindsight"), "direct"
)
"""These rewards can stand alone, so each is also the name of a method."""
VERDICT_REWARDS = frozenset({"standing-fault", "faults", "scores", "gains", "first-error"})
"""They say whether a step holds, so `direct` puts them on the value that was refuted."""
READ_NO_VERDICTS = frozenset(
    {"outcome", "attempt", "random", "format", "wrong-label", "majority", "step-cost", "token-cost"}
    | {"direct", "grpo", "monte-carlo", "leave-one-out", "negative-only", "weighted-reinforce"}
    | {"variance", "accuracy"}
)
"""A method of only these parts needs no scorer."""
READ_OUTCOMES = frozenset(
    {"outcome", "rlcr", "pcl", "wrong-label", "meta-reasoning", "implicit", "accuracy"}
)
READ_REFERENCES = frozenset({"hindsight", "information-gain"})
READ_TOKEN_REWARDS = frozenset({default.ADVANTAGE, "direct", "prime", "openclaw"})
"""Other advantages get the sum over each step's tokens."""
TELL_TOKENS_APART = frozenset({"hicra", "toolpo", "l2t", *TOKEN_REWARDS})
"""With any of these, the tokens of one step can get different advantages."""
ASK_THE_POLICY = frozenset(
    {"confidence", "r3", "hindsight", "information-gain", "l2t", *TOKEN_REWARDS}
)


def needs_more_than_one_response(reward: Mapping[str, Any]) -> bool:
    """Whether it reads a problem's other responses, or the number of the update."""
    is_scheduled = not reward.keys().isdisjoint({"start", "stop", "anneal"})
    return is_scheduled or reward["kind"] in ("random", "majority", "wrong-label")


# One part of a method: a kind, its options, and the updates during which it counts.


Spec: TypeAlias = str | Mapping[str, Any]
"""`KIND,key=value,...`, or a table with a `kind`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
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


_SCHEDULED = {"reward": tuple(parameters_of(Schedule)), "gate": ("start", "stop"), "method": ()}


@dataclass(frozen=True, slots=True)
class Part:
    kind: str
    function: Callable[..., Any]
    """With its options bound."""
    schedule: Schedule
    table: dict[str, Any]
    """What builds it again, with the defaults spelt out."""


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
    return Part(kind, function, schedule, {"kind": kind, **shown})
