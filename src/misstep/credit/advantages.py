"""Advantages that compare rewards: GRPO, REINFORCE, returns, PURE, PRIME and Tree-GRPO.

An advantage is a function of a group and its rewards that gives a number to every step. Where z
stands below, it is the z-score within the group, by the sample's std and with no epsilon.
"""

from collections.abc import Hashable
from typing import Literal

import numpy as np

from misstep.credit.group import RIGHT, Group, cell, prefix_values, steps_of
from misstep.credit.signals import ByToken, Floats, Rewards, Signal
from misstep.credit.traits import Number, Positive, Share, Text, Traits

TREE_COLUMN = "tree_id"


@Traits(reads_verdicts=False)
def grpo(group: Group, rewards: Rewards, *, scale: bool = True) -> Floats:
    """GRPO (DeepSeekMath, arXiv 2402.03300): z of each trace's total reward.

    Without `scale` there is no division by the std.
    """
    totals = group.totals(rewards)
    return (totals.z() if scale else totals.centred())[group.owners]


@Traits(usual_rewards=("scores",))
def grpo_process(group: Group, rewards: Rewards) -> Floats:
    """GRPO with process supervision: z of the step rewards, summed from each step to the end.

    The paper has step rewards or an outcome. Given both, we add z of the outcome to every step.
    """
    return group.sums_to_end(rewards.steps.weighted_z()) + rewards.traces.weighted_z()[group.owners]


@Traits(usual_rewards=("scores",))
def local(group: Group, rewards: Rewards) -> Floats:
    """As `grpo_process`, but nothing is summed. It is our own variant."""
    return rewards.steps.weighted_z() + rewards.traces.weighted_z()[group.owners]


@Traits(reads_verdicts=False)
def leave_one_out(group: Group, rewards: Rewards) -> Floats:
    """REINFORCE with the mean of the other traces' rewards as its baseline."""
    return group.totals(rewards).less_others()[group.owners]


@Traits(reads_verdicts=False)
def weighted_reinforce(
    group: Group, rewards: Rewards, *, right: Number = 0.1, wrong: Number = -1.0
) -> Floats:
    """Weighted REINFORCE (arXiv 2506.01347): no baseline, but a weight for each sign.

    It must not be normalised afterwards: on a mixed group, z makes all weights the same.
    """
    totals = group.totals(rewards)
    signed: Floats = np.where(totals.values >= RIGHT, right, wrong) * totals.given
    return signed[group.owners]


@Traits(reads_verdicts=False)
def negative_only(group: Group, rewards: Rewards) -> Floats:
    """Weighted REINFORCE in which a right trace gets 0, from the same paper."""
    return weighted_reinforce(group, rewards, right=0.0)


@Traits(reads_verdicts=False)
def monte_carlo(group: Group, rewards: Rewards, *, gamma: Share = 1.0) -> Floats:
    """The textbook's discounted return from each step, with no baseline.

    Here and in `td` and `gae`, a time step is a step of the trace, and a trace's own reward falls
    on its last one. A trace that was cut off ends there too, with a value of 0.
    """
    return group.sums_to_end(_by_step(group, rewards), gamma)


@Traits()
def td(
    group: Group,
    rewards: Rewards,
    *,
    gamma: Share = 1.0,
    values: Text | None = None,
    initial: Number = 0.5,
) -> Floats:
    """The one-step temporal difference, r + γ·V(after) − V(before)."""
    before = prefix_values(group, values, initial)
    return _by_step(group, rewards) + gamma * group.following(before) - before


@Traits()
def gae(
    group: Group,
    rewards: Rewards,
    *,
    gamma: Share = 1.0,
    lambda_: Share = 0.95,
    values: Text | None = None,
    initial: Number = 0.5,
) -> Floats:
    """Generalised advantage estimation: the forward view of eligibility traces."""
    errors = td(group, rewards, gamma=gamma, values=values, initial=initial)
    return group.sums_to_end(errors, gamma * lambda_)


def _by_step(group: Group, rewards: Rewards) -> Floats:
    return rewards.steps.values + group.on_last_steps(rewards.traces.values)


@Traits(usual_rewards=("outcome", "scores,signed=true"))
def pure(group: Group, rewards: Rewards, *, temperature: Positive = 0.1) -> Floats:
    """PURE's min-form credit (arXiv 2504.15275): a trace is worth its worst step, not the sum.

    Each reward is weighted by softmax(−r/T), so piling up easy steps earns nothing. The baseline is
    the other traces' reward per token, as one per step would favour a few huge steps. A step's
    advantage is that of its first token. A step with no reward is left out of the softmax.
    """
    weighted = np.zeros(group.owners.size)
    for span in group.spans:
        given = rewards.steps.given[span]
        if (own := rewards.steps.values[span][given]).size:
            shares = np.exp((own.min() - own) / temperature)
            weighted[span][given] = own * shares / shares.sum()
    # A trace with no step reward at all neither enters the baseline nor is held to it.
    counted = group.tokens * (group.sums(rewards.steps.given) > 0)[group.owners]
    earned, tokens = group.sums(weighted), group.sums(counted)
    per_token = (earned.sum() - earned) / np.maximum(tokens.sum() - tokens, 1)
    returns = group.sums_to_end(weighted - counted * per_token[group.owners])
    return returns + rewards.traces.less_others()[group.owners]


@Traits(takes_token_rewards=True, usual_rewards=("outcome", "scores"))
def prime(
    group: Group, rewards: Rewards, *, gamma: Share = 1.0, form: Literal["paper", "code"] = "paper"
) -> Floats | ByToken:
    """PRIME (arXiv 2502.01456): leave-one-out returns of dense rewards, and of the outcome.

    The unit is the token if any reward is given by token, as the implicit reward model's is, and
    otherwise the step. The released code centres differently from the paper, and both are offered;
    its scaling and whitening, which span a whole batch, are not.
    """
    if rewards.tokens is None:
        return _prime_returns(group, rewards, gamma, form)
    # A step's own reward falls on its last token.
    places = group.step_of_token
    is_last = np.diff(places, append=-1) != 0
    on_last = Signal(rewards.steps.values[places], rewards.steps.given[places]).among(is_last)
    dense = Rewards(rewards.traces, rewards.tokens.plus(on_last, 1.0))
    return ByToken(_prime_returns(group.by_token, dense, gamma, form))


def _prime_returns(group: Group, rewards: Rewards, gamma: float, form: str) -> Floats:
    steps, owners = rewards.steps, group.owners
    counts = group.sums(steps.given)
    each = group.sums(steps.values) / np.maximum(counts, 1)
    means = Signal(each, counts > 0, problems=rewards.traces.problems)
    traces = means.counts()[owners]
    if form == "paper":
        centred = steps.values - (each - means.less_others())[owners]
    else:
        mean = (each - means.centred())[owners]
        centred = (steps.values - mean) * traces / np.maximum(traces - 1, 1)
    returns = group.sums_to_end(centred * (steps.given & (traces > 1)), gamma)
    return returns + rewards.traces.less_others()[group.owners]


@Traits()
def tree_grpo(group: Group, rewards: Rewards, *, column: Text | None = None) -> Floats:
    """Tree-GRPO (arXiv 2509.21240): z within a leaf's tree plus z over all the leaves.

    A tree is the traces with the same value in `column`, or else with the same first step. Each
    trace is a leaf, and its advantage covers its whole path. Step credit comes about in the loss,
    where opposite advantages offset each other on a shared prefix. A tree with one leaf adds 0,
    where the released code keeps its raw reward. `training/rl` samples the trees.
    """
    if column is None and any(TREE_COLUMN in rollout.fields for rollout in group.rollouts):
        column = TREE_COLUMN
    numbers: dict[Hashable, int] = {}
    names = (
        steps_of(rollout)[0].text if column is None else cell(rollout, column, str | int | float)
        for rollout in group.rollouts
    )
    trees = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    totals = group.totals(rewards)
    leaves = totals.z()
    for tree in numbers.values():
        leaves += totals.among(trees == tree).z()
    return leaves[group.owners]
