"""The outcome against the group's mean, and each step's own reward as it is.

Step rewards are neither centred nor scaled. Centring fault penalties would lift every other step
above 0, and so pay for padding; scaling would let one trace's padding change all the penalties.
Nor is the outcome divided by its std, which would drown the penalties in its noise.
"""

import numpy as np

from misstep.credit.group import Group
from misstep.credit.refuted import bearers
from misstep.credit.signals import ByToken, Floats, Rewards


def direct(group: Group, rewards: Rewards, *, focus: bool = True) -> Floats | ByToken:
    """With `focus`, what a refuted step gets for its verdict falls only on the refuted value."""
    outcomes, own = rewards.traces.centred()[group.owners], rewards.steps.values
    if (verdicts := rewards.verdicts) is None or not focus:
        return group.plus_tokens(outcomes + own, rewards)
    base = outcomes + (own - verdicts)
    return spread_verdicts(group, rewards, base, on_step=verdicts, on_value=verdicts)


def spread_verdicts(
    group: Group, rewards: Rewards, base: Floats, *, on_step: Floats, on_value: Floats
) -> Floats | ByToken:
    """`base` plus `on_value` on the tokens of a refuted value, or `on_step` on a whole step."""
    sampled = group.has_tokens and all(rollout.tokens for rollout in group.rollouts)
    if not (sampled and any(step.evidence for step in group.steps)):
        return group.plus_tokens(base + on_step, rewards)
    places, bears = group.step_of_token, bearers(group)
    is_narrowed = group.step_sums(1 - bears) > 0
    tokens = base[places] + np.where(is_narrowed, on_value, on_step)[places] * bears
    if rewards.tokens is None:
        return ByToken(tokens, base + on_step)
    return ByToken(tokens + rewards.tokens.values)
