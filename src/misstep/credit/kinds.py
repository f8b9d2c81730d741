"""The parts that a method can name."""

from collections.abc import Callable, Mapping
from typing import Any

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
