"""One part of a method: a kind, its options, and the updates during which it counts."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from misstep.core.errors import UsageError
from misstep.core.text.options import split_options
from misstep.credit import default, gates
from misstep.credit.advantages import (
    direct,
    grpo,
    hicra,
    l2t,
    openclaw,
    prime,
    pure,
    reinforce,
    returns,
    rlvmr,
    toolpo,
    tree,
)
from misstep.credit.options import Count, Number, checked_options, parameters_of
from misstep.credit.rewards import (
    confidence,
    controls,
    hindsight,
    implicit,
    judges,
    r3,
    self_assessment,
    shaping,
    srl,
    verdicts,
)

# The parts that a method can name.


Kinds = dict[str, Callable[..., Any]]

TRACE_REWARDS: Kinds = {
    "outcome": verdicts.outcome,
    "attempt": default.attempt,
    "aggregate": verdicts.aggregate,
    "srl": srl.srl,
    "rlcr": self_assessment.rlcr,
    "pcl": self_assessment.pcl,
    "stepwiser": judges.stepwiser,
    "rm-r1": judges.rm_r1,
    "confidence": confidence.confidence,
    "r3": r3.r3,
    "vote": openclaw.vote,
    "random": controls.random,
    "format": controls.boxed_format,
    "wrong-label": controls.wrong_label,
    "majority": controls.majority,
}
STEP_REWARDS: Kinds = {
    "standing-fault": default.standing_fault,
    "faults": verdicts.faults,
    "scores": verdicts.scores,
    "gains": verdicts.gains,
    "first-error": verdicts.first_error,
    "shaping": shaping.shaping,
    "step-cost": shaping.step_cost,
    "token-cost": shaping.token_cost,
    "novelty": shaping.novelty,
    "tool-calls": toolpo.tool_calls,
    "meta-reasoning": rlvmr.meta_reasoning,
    "hindsight": hindsight.hindsight,
    "information-gain": l2t.information_gain,
}
TOKEN_REWARDS: Kinds = {"implicit": implicit.implicit, "directive": openclaw.directive}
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
    "grpo": grpo.grpo,
    "grpo-process": grpo.grpo_process,
    "local": grpo.local,
    "monte-carlo": returns.monte_carlo,
    "td": returns.td,
    "gae": returns.gae,
    "leave-one-out": reinforce.leave_one_out,
    "negative-only": reinforce.negative_only,
    "weighted-reinforce": reinforce.weighted_reinforce,
    "pure": pure.pure,
    "prime": prime.prime,
    "tree-grpo": tree.tree_grpo,
    "toolpo": toolpo.toolpo,
    "rlvmr": rlvmr.rlvmr,
    "hicra": hicra.hicra,
    "l2t": l2t.l2t,
    "openclaw": openclaw.openclaw,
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
