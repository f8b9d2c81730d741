"""DRO's R3 (arXiv 2506.13351): how likely a chain of thought makes the reference answer.

r = Σ w(σ)·ℓ over the reference's tokens, where ℓ is a token's log-probability after this chain and
σ is the std of ℓ across the group's chains: tokens that no chain affects count for nothing. The
paper leaves w open, and we take σ to a power. Its first version's factor for the tokens after a
telling one is left out. The chain is the closed thinking, or else all steps but the last.
"""

import numpy as np

from misstep.core.text.thinking import ends_in_thinking, thinking_spans
from misstep.core.token_model import Ids
from misstep.credit.group import Group, Rollout, refusal, steps_of, tokens_of
from misstep.credit.options import Size, Text
from misstep.credit.policy_prompts import CUE, answer_after, prompt_of, reference_of
from misstep.credit.signals import Signal

_ROUNDING = 1e-4
"""A std this small comes from the order in which a batch was summed, and z would blow it up."""


def r3(group: Group, *, column: Text | None = None, cue: str = CUE, power: Size = 1.0) -> Signal:
    policy = group.policy
    reference = reference_of(group.rollouts[0], column)
    for rollout in group.rollouts:
        if reference_of(rollout, column) != reference:
            raise refusal(rollout, "its reference differs from that of its problem's first trace")
    passages = [
        answer_after(policy, prompt_of(policy, one), _chain(one), cue, reference)
        for one in group.rollouts
    ]
    logs_GT = np.array([reading.chosen for reading in policy.read(passages)])
    stds_T = logs_GT.std(axis=0, ddof=1) if group.size > 1 else np.zeros(logs_GT.shape[1])
    return Signal.of(logs_GT @ np.where(stds_T > _ROUNDING, stds_T, 0) ** power + 0.0)


def _chain(rollout: Rollout) -> Ids:
    tokens = tokens_of(rollout)
    thoughts = thinking_spans(tokens.text)
    if not thoughts or ends_in_thinking(tokens.text):
        return tokens.before(len(steps_of(rollout)) - 1)
    return tokens.ids[: np.searchsorted(tokens.starts, thoughts[-1][1])]
